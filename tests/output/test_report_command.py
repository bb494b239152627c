"""`sanenv report`, and what it prints."""

import gzip
import json
import os
import subprocess

import pexpect
import pytest
from msgspec.structs import replace
from output_samples import MIXED, MIXED_LOG, RING_SOURCE, many
from support import ROOT, SANENV, sanenv

from toolchain import api
from toolchain.findings import model
from toolchain.output.terminal import finding_text

pytestmark = pytest.mark.quick


@pytest.fixture
def project(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/ring.c").write_text(RING_SOURCE)
    return tmp_path


def test_a_finding_fits_a_screen_with_its_sources_test_and_hint(project):
    text = finding_text(
        replace(MIXED.findings[0], reproduce="sanenv test -- -k peek"), [project], color=False, width=100
    )
    for words in (
        MIXED.findings[0].id,
        "a read of 8 bytes at offset 8 of the 32-byte block",
        "ring_peek  src/ring.c:4",
        "4 | return Py_SIZE(item)",
        "3 | Py_DECREF(item);",
        "2 | item = ring_fill();",
        "2 interpreter frames",
        "tests/test_ring.py::test_peek[2]",
        "sanenv test -- -k peek",
        "borrowed reference",
    ):
        assert words in " ".join(text.split("\n   "))
    assert len(text.splitlines()) <= 28


def test_frames_unfold_and_leaks_get_their_hint():
    assert "_PyEval_EvalFrameDefault" not in api.render(MIXED)
    assert "_PyEval_EvalFrameDefault" in api.render(MIXED, all_frames=True)
    assert api.render(MIXED).count("missing Py_DECREF") == 1


def test_the_summary_counts_what_does_not_fail_and_what_was_not_checked():
    result = api.Result(
        suppressed=(replace(MIXED.findings[0], rule="leak:ring", reason="upstream"),),
        set_aside=(replace(MIXED.findings[1], reason="import-time leak"),),
        tests=model.TestCounts(passed=3, not_run=1),
        modules=(
            model.Module(path="/x/ring.so", instrumented=True),
            model.Module(path="np.so", instrumented=False),
        ),
        runs=(model.RunInfo(sanitizers=("address",), python="3.13.5"),),
    )
    assert [" ".join(line.split()) for line in api.render(result).splitlines()] == [
        "tests 3 passed, 1 not run",
        "suppressed 1 finding: leak:ring - upstream",
        "set aside 1 finding: import-time leak",
        "checked address (Python 3.13.5)",
        "not checked leaks",
        "modules ring (instrumented)",
        "not checked np (not instrumented)",
        "not checked error paths (--error-paths makes each native call fail once)",
        "No findings, apart from those suppressed or set aside (exit 0)",
    ]


def test_a_log_cannot_make_the_report_quote_other_files(project, monkeypatch):
    (project / ".env").write_text("PRIVATE=1\n")
    monkeypatch.chdir(project)
    result = api.analyze(f"==1==ERROR: AddressSanitizer: SEGV on 0x0\n#0 0x1 in f {project}/.env:1")
    assert "PRIVATE" not in api.render(result) + api.render(result, "html")


def test_standard_input_then_a_baseline_then_the_last_run(project):
    last = project / ".sanenv/last/findings.json"
    first = sanenv("report", "-", "-o", last, input=gzip.compress(MIXED_LOG.read_bytes()), text=False)
    assert (first.returncode, first.stdout) == (1, b"")
    again = sanenv("report", MIXED_LOG, "--baseline", last, "--format", "json")
    assert (again.returncode, len(json.loads(again.stdout)["suppressed"])) == (0, 6)
    shown = sanenv("report", cwd=project, env={"PYTHONPATH": str(ROOT), "FORCE_COLOR": ""})
    assert shown.stdout.endswith("6 findings (exit 1)\n")
    assert "\x1b" not in shown.stdout


def test_suppressions(project):
    (project / "leaks.supp").write_text("# known\nleak:table_grow\n")
    document = json.loads(
        sanenv("report", MIXED_LOG, "--suppressions", project / "leaks.supp", "--format=json").stdout
    )
    assert [finding["function"] for finding in document["suppressed"]] == ["table_grow"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["gone.log"], "gone.log: No such file"),
        ([], "no INPUT"),
        ([MIXED_LOG, "-o", "src/ring.c/x"], "src/ring.c/x"),
    ],
)
def test_wrong_usage(project, args, words):
    done = sanenv("report", *args, cwd=project, env={"PYTHONPATH": str(ROOT)})
    assert (done.returncode, words in done.stderr) == (2, True)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured):
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    terminal = pexpect.spawn(SANENV[0], [*SANENV[1:], "report", str(MIXED_LOG)], env=environment, timeout=120)
    output = terminal.read()
    terminal.close()
    assert (b"\x1b[" in output, terminal.exitstatus) == (coloured, 1)


def test_a_reader_that_leaves_early_changes_nothing(tmp_path):
    (tmp_path / "findings.json").write_text(api.render(many(200), "json"), "utf-8")
    command = [*SANENV, "report", tmp_path, "--all-frames"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
