"""`--fuzz` on real builds. Each search ends by its count of calls, with a fixed seed, and never by the clock."""

import hashlib
import signal

import pytest
from projects_support import Project, processes_with, wait_for
from support import need, need_clang

FUZZ = "--fuzz", "900"
CORPUS = ".sanenv/corpus/v1"
PLANTED = {
    "pairs": "heap-buffer-overflow",
    "lost_name": "leak",
    "freed_name": "heap-use-after-free",
    "depth_at": "stack-overflow",
    "from_file": "system-error",
    "from_path": "shift-exponent",
    "shallow": "segv",
    "behind": "segv",
    "reader_peek": "global-buffer-overflow",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    need_clang()
    return Project(tmp_path_factory.mktemp("wire"), "tests/projects/fuzz/c")


@pytest.fixture(scope="module")
def faults(project):
    return project.test(*FUZZ, "--coverage", "--", "test_faults.py")


@pytest.fixture(scope="module")
def correct(project, tmp_path_factory):
    kept = tmp_path_factory.mktemp("kept")
    (kept / "b").write_text("the user's")
    project.write(f"{CORPUS}/wire.fine-1/inputs/{'0' * 40}", "damaged")
    project.write(f"{CORPUS}/wire.slow-1/inputs/{hashlib.sha1(b'for ever').hexdigest()}", "for ever")
    project.write(".sanenv/corpus/notes.txt", "the user's")
    run = project.test(*FUZZ, "--coverage", "-n", "2", "--", "test_correct.py", env={"KEPT": str(kept)})
    return run, kept


def script_of(run, function):
    return run.finding(function)["details"]["script"]


def test_each_planted_fault_is_one_finding_with_a_script(project, faults):
    assert sorted((one["function"], one["kind"]) for one in faults.findings) == sorted(PLANTED.items()), (
        faults
    )
    assert faults.status == 1 and faults.counts == {"passed": 8}
    for one in faults.findings:
        assert one["check"] == "fuzz" and one["reproducer"] and len(one["tests"]) == 1
        assert len(one["details"]["script"]) < 300
        if one["function"] not in ("depth_at", "from_file"):
            assert "the fault" in (project.folder / "wire.c").read_text().splitlines()[one["line"] - 1]
    assert faults.json["fuzz"]["tried"] == faults.json["fuzz"]["callables"] == 8
    assert "calls a second" in faults.stderr


def test_scripts_are_shrunk_and_readable(faults):
    assert "array.array('B', " in script_of(faults, "pairs")
    assert "array" not in script_of(faults, "lost_name")
    assert " * " in script_of(faults, "depth_at")
    assert "with open('input.bits', 'wb')" in script_of(faults, "from_path")


def test_a_reader_that_no_test_called_is_called_after_an_error(faults):
    script = script_of(faults, "reader_peek")
    assert "suppress(Exception):\n    reader.feed(" in script and script.endswith("reader.peek()\n")


def test_correct_code_is_clean_and_contained(correct):
    run, kept = correct
    assert (run.status, run.findings) == (0, []), run
    assert (kept / "b").read_text() == "the user's"
    assert run.json["fuzz"]["tried"] == 3 and "wire.slow" in run.notes


def test_lines_beyond_the_tests_are_named(project, correct):
    run, _ = correct
    other, file = sorted(run.json["coverage"]["files"], key=lambda one: one["file"])
    assert (other["file"], file["file"]) == ("nest.c", "wire.c")
    source = (project.folder / "wire.c").read_text().splitlines()
    beyond = "\n".join(source[line - 1] for line in file["beyond_tests"])
    assert "no test gets here" in beyond and "PyList_Append(seen" not in beyond
    assert "only beyond the tests" in run.stdout


def test_the_corpus_is_minimised_and_other_files_are_left_alone(project, correct):
    run, _ = correct
    assert "notes.txt" in run.notes and "0" * 40 in run.notes
    assert (project.folder / ".sanenv/corpus/notes.txt").read_text() == "the user's"
    inputs = {
        path.name: path.read_bytes() for path in (project.folder / CORPUS / "wire.fine-1/inputs").iterdir()
    }
    assert inputs.pop("0" * 40) == b"damaged"
    assert 2 <= len(inputs) <= 8 and all(
        hashlib.sha1(data).hexdigest() == name for name, data in inputs.items()
    )


def test_comparisons_guide_the_search_and_its_crashes_come_first_next_time(project):
    words = *FUZZ, "--coverage", "--", "test_tags.py"
    first = project.test(*words, env={"SANENV_FUZZ_CALLS": "150000"})  # each takes a few thousand
    kinds = {one["function"]: one["kind"] for one in first.findings}
    assert kinds == {"number_tag": "segv", "word_tag": "abrt"}, first
    assert script_of(first, "word_tag") == "import wire\n\nwire.word_tag('%include')\n"
    second = project.test("--fuzz-only", "number_*", *words, env={"SANENV_FUZZ_CALLS": "1"})
    assert [one["id"] for one in second.findings] == [first.finding("number_tag")["id"]], second
    assert second.json["fuzz"]["left"] == [{"callable": "wire.word_tag", "reason": "not named by fuzz-only"}]
    assert project.sanenv("rerun", second.findings[0]["id"]).status == 1


@pytest.mark.parametrize(
    ("planted", "findings"),
    [
        pytest.param(1, 1, id="the result is lost after trailing data"),
        pytest.param(2, 1, id="each item of a list is lost"),
        pytest.param(4 | 8, 2, id="two containers are lost after the same error"),
    ],
)
def test_one_missing_decref_is_one_finding(project, tmp_path, planted, findings):
    words = *FUZZ, "--coverage", "--fuzz-corpus", tmp_path, "--", "test_nest.py"
    run = project.test(*words, env={"FAULTS": str(planted)})
    assert [one["kind"] for one in run.findings] == ["leak"] * findings, run
    places = {
        line
        for line in ("nest.c:13", "nest.c:28", "nest.c:40", "nest.c:41", "nest.c:42")
        if line in run.stdout
    }
    assert len(places) == (5 if findings == 1 else 2), run
    if findings == 1:  # of the objects in the test's first input, the last
        assert run.findings[0]["function"] == "list"


def test_an_interrupted_run_keeps_its_inputs(project, tmp_path):
    words = *FUZZ, "--coverage", "--fuzz-corpus", tmp_path, "--", "test_correct.py::test_fine"
    process = project.start("test", *words, env={"SANENV_FUZZ_CALLS": "0", "MARK": str(tmp_path)})
    wait_for(lambda: process.poll() is not None or len(list(tmp_path.glob("v1/*/inputs/[0-9a-f]*"))) > 1)
    process.send_signal(signal.SIGINT)
    output = process.communicate()
    assert process.returncode == 130, output
    assert len(list(tmp_path.glob("v1/*/inputs/[0-9a-f]*"))) > 1
    wait_for(lambda: not processes_with(f"MARK={tmp_path}"), 30)


def test_with_no_call_that_takes_data_the_tests_decide(project):
    run = project.test(*FUZZ, "--coverage", "--", "test_correct.py::test_add")
    assert run.status == 0 and "nothing to try" in run.notes, run
    assert "fuzz" not in run.json["runs"][0]["checks"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--fuzz", "-1"), "above 0"),
        (("--fuzz", "5", "--recipe", "tsan-3.14"), "--recipe asan-clang"),
        (("--fuzz", "5", "--fuzz-corpus", "wire.c"), "the corpus cannot be kept"),
    ],
)
def test_wrong_usage(project, words, message):
    run = project.test(*words)
    assert run.status == 2 and message in run.stderr, run


def test_a_rust_decoder(tmp_path):
    need("cargo")
    need_clang()
    run = Project(tmp_path, "tests/projects/fuzz/rust").test(*FUZZ)
    assert {one["function"]: one["kind"] for one in run.findings} == {
        "frames::payload": "heap-buffer-overflow",
        "frames::directive": "panic",
    }, run
    for one in run.findings:
        assert "the fault" in (tmp_path / one["file"]).read_text().splitlines()[one["line"] - 1]
        assert (tmp_path / ".sanenv/last" / one["reproducer"]).is_file()
    assert run.json["fuzz"]["tried"] == 3
