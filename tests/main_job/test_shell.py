"""Under `sanenv env` nobody watches pytest, and still it must not pass unchecked."""

import json
import subprocess

import pytest
from support import SANENV, in_namespace

LEAKS = "import planted\ndef test_it(): planted.lose_buffer()"
PYTEST = "pytest tests/test_case.py"
# As in a container, the session's leader is outside it, and so has the id 0.
CONTAINER = "--pid --fork --mount-proc"


def in_shell(project, command):
    script = f'eval "$("$@" env)" && {command}'
    return subprocess.run(
        ["sh", "-c", script, "sh", *SANENV], cwd=project.folder, capture_output=True, text=True
    )


def containers(project):
    """A function that runs a command in a new container; all of them share one `sanenv env`."""
    variables = project.sanenv("env").stdout
    return lambda command: in_namespace(CONTAINER, f"{variables}\n{command}", cwd=project.folder)


def report(project):
    return json.loads(project.sanenv("report", ".sanenv/env", "--format", "json").stdout)


@pytest.mark.parametrize(("call", "status"), [("fine(1)", 0), ("lose_buffer()", 1), ("overflow()", 86)])
def test_pytest_in_a_shell_is_judged_too(planted, call, status):
    planted.write("tests/test_case.py", f"import planted\ndef test_it(): planted.{call}")
    done = in_shell(planted, PYTEST)
    assert done.returncode == status, done
    assert f" in {call[:-2]}" in done.stdout + done.stderr if status else "(exit 0)" in done.stdout, done
    assert planted.sanenv("report", ".sanenv/env").status == min(status, 1)


@pytest.mark.parametrize(
    ("ending", "said"),
    [("os._exit(0)", "no report says why"), ("ctypes.CDLL(None).exit(0)", "native code ended pytest")],
)
def test_a_test_that_ends_pytest_with_status_0(planted, ending, said):
    planted.write("tests/test_case.py", f"import ctypes, os, planted\ndef test_it(): {ending}")
    done = in_shell(planted, PYTEST)
    assert (done.returncode, said in done.stdout + done.stderr) == (3, True), done


def test_a_forked_child_may_end_as_it_likes(planted):
    code = """
        import ctypes, os, planted, pytest
        @pytest.mark.parametrize("end", [os._exit, ctypes.CDLL(None).exit])
        def test_it(end):
            assert os.waitstatus_to_exitcode(os.waitpid(os.fork() or end(7), 0)[1]) == 7
        """
    planted.write("tests/test_case.py", code)
    done = in_shell(planted, f"pytest --help && python -c 'import pytest' && {PYTEST}")
    assert (done.returncode, done.stdout.count("(exit 0)"), "sanenv: " in done.stdout) == (0, 1, False), done


def test_pytest_without_the_plugin_does_not_pass(planted):
    planted.write("tests/test_case.py", LEAKS)
    done = in_shell(planted, f"{PYTEST} -p no:sanenv")
    assert (done.returncode, "remove `-p no:sanenv`" in done.stderr) == (3, True), done
    done = in_shell(planted, f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST}")
    assert (done.returncode, "leak in lose_buffer" in done.stdout) == (1, True), done


def test_a_container_may_have_pytest_as_its_first_process(planted):
    code = """
        import os, subprocess, sys
        def test_it():
            assert os.getpid() == 1
            subprocess.run([sys.executable, "-c", "import planted; planted.lose_buffer()"], check=True)
        """
    planted.write("tests/test_case.py", code)
    done = containers(planted)(f"exec {PYTEST}")
    assert (done.returncode, "leak in lose_buffer" in done.stdout) == (1, True), done
    assert [finding["tests"] for finding in report(planted)["findings"]] == [["tests/test_case.py::test_it"]]


def test_a_shell_with_the_id_of_an_earlier_pytest_is_not_taken_for_it(planted):
    run = containers(planted)
    planted.write("tests/test_case.py", "import planted\ndef test_fine(): pass")
    assert run(f"exec {PYTEST}").returncode == 0
    planted.write("tests/test_case.py", LEAKS)
    done = run(f"{PYTEST}; exit")
    assert (done.returncode, "leak in lose_buffer" in done.stdout) == (1, True), done


@pytest.mark.parametrize(
    ("ending", "status", "problems"),
    [("os.kill(os.getpid(), 9)", 137, ["unexplained-death"]), ("planted.overflow()", 86, [])],
)
def test_a_pytest_does_not_answer_for_a_later_one_with_its_id(planted, ending, status, problems):
    code = f"import os, planted\ndef test_it():\n    assert os.getpid() == 2\n    if 'END' in os.environ: {ending}"
    planted.write("tests/test_case.py", code)
    run = containers(planted)
    assert [run(f"{variable} {PYTEST}; exit").returncode for variable in ("", "END=1")] == [0, status]
    assert [problem["code"] for problem in report(planted)["problems"]] == problems
