"""What the probe writes is what the reader gets."""

import struct

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolchain.base.errors import ConfigError
from toolchain.inputs.loading import load_inputs
from toolchain.probe import protocol as p
from toolchain.record.description import Description
from toolchain.record.journal import Journal
from toolchain.record.messages import parse_line, typed
from toolchain.run.claiming import claim_folder

pytestmark = pytest.mark.quick

# With the bytes of a file name that is not UTF-8.
TEXTS = st.text(
    st.characters(codec="utf-8")
    | st.characters(min_codepoint=0xDC80, max_codepoint=0xDCFF, categories=["Cs"])
)


def read(folder, *lines, **description):
    data = b"".join(line if isinstance(line, bytes) else p.encode(line) for line in lines)
    (folder / p.JOURNAL).write_bytes(data)
    return Journal(folder, Description(**description)).record()


@given(TEXTS, TEXTS, st.floats(0, 1e9), st.booleans())
def test_an_event_comes_back_as_it_was_sent(test, failure, seconds, ran):
    sent = p.TestEnded(
        test=test, outcome="passed", failure=failure, seconds=seconds, ran=ran, reports=({test: [None]},)
    )
    line = p.encode(sent)
    assert line.count(b"\n") == 1
    assert vars(typed(p.TestEnded, parse_line(line))) == vars(sent)


@given(st.binary(max_size=60), st.integers(0, 60))
def test_a_damaged_line_is_counted_and_spares_the_others(tmp_path_factory, noise, cut):
    whole = p.encode(p.Selected(tests=("a",), pid=1, serial=1, root="/some/where/else"))
    record = read(tmp_path_factory.mktemp("run"), whole[: cut + 1] + b"\0" + noise + b"\n", whole)
    assert [problem.code for problem in record.damage] == ["damaged-log"]
    assert record.selections[-1].tests == ("a",)


@pytest.mark.parametrize(
    "line", [b'{"event":"result"}', b'{"event":"exited","process":"x","status":0}', b"[]"]
)
def test_a_line_of_the_wrong_shape_is_damage(tmp_path, line):
    assert read(tmp_path, line).damage


def test_what_could_not_be_written_is_counted(tmp_path):
    (tmp_path / p.RUN_TABLE).write_bytes(struct.pack(p.RUN_TABLE_HEADER, 2, 0))
    assert "2 parts of sanitizer reports" in read(tmp_path).damage[0].message


def test_processes_that_share_an_id_stay_apart(tmp_path):
    record = read(
        tmp_path,
        *(p.Started(pid=2, serial=1, birth=100), p.Proof(pid=2, serial=1, sanitizer="leak")),
        *(p.Started(pid=2, serial=2, birth=200), p.Exited(process=2, status=-9)),
        *(
            p.Started(pid=3, serial=3, ancestors=((2, 200),)),
            p.Started(pid=4, serial=4, ancestors=((2, 300),)),
        ),
    )
    found = [(set(one.proved), one.status, one.parent) for one in record.processes.values()]
    assert found == [({"leak"}, None, None), (set(), -9, None), (set(), None, 2), (set(), None, None)]


def test_a_program_s_own_options_are_told_from_sanenv_s(tmp_path):
    (tmp_path / "old.supp").touch()
    given = {"ASAN_OPTIONS": "exitcode=86:detect_leaks=0", "LSAN_OPTIONS": "suppressions=old.supp"}
    program = p.Program(pid=5, path="/check", options=given, folder=str(tmp_path))
    (process,) = read(tmp_path, program, options={"ASAN_OPTIONS": "exitcode=86"}).processes.values()
    assert (process.options.detects_leaks, process.options.overruled, len(process.options.notes)) == (
        False,
        False,
        1,
    )
    assert process.options.suppressions == (str(tmp_path / "old.supp"),)


def test_a_claimed_folder_loses_sanenv_s_files_alone_and_is_no_success(tmp_path):
    ours = [
        "findings.json",
        "logs/python.12.log",
        "logs/runtime.12",
        "passes/x/session.json",
        "passes/x/logs/runtime.1",
    ]
    theirs = ["notes.txt", "plan.json", "logs/mine.log", "passes/x/logs/mine.txt"]
    with claim_folder(tmp_path, is_default=False):
        for name in ours + theirs:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("{}")
    with claim_folder(tmp_path, is_default=False):
        assert [name for name in ours + theirs if (tmp_path / name).exists()] == theirs
    assert load_inputs([str(tmp_path)]).exit_code == 3


@pytest.mark.parametrize("name", ["findings.json", "session.json", "logs"])
def test_a_folder_with_the_user_s_file_of_such_a_name_is_refused(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(ConfigError, match=name), claim_folder(tmp_path, is_default=False):
        pass
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_a_run_that_was_stopped_between_two_steps_is_no_success(tmp_path):
    """Only under `sanenv env` is a folder without a result not a sign of that."""
    library = tmp_path / "ring.so"
    events = (
        *(p.Started(pid=2, serial=1), p.ProjectLoaded(pid=2, serial=1)),
        *(p.Proof(pid=2, serial=1, sanitizer="address"), p.ModuleLoaded(path=str(library))),
    )
    read(tmp_path, *events)
    codes = {}
    for is_shell in (True, False):
        description = Description(is_shell=is_shell, expects_tests=False, sanitizers=("address",))
        (tmp_path / "session.json").write_bytes(msgspec.json.encode(description))
        codes[is_shell] = {problem.code for problem in load_inputs([str(tmp_path)]).problems}
    assert codes[False] - codes[True] == {"unfinished-run"}
