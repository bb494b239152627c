"""From a report to a green run: `rerun`, `debug` and `suppress add --all`, on one real project."""

import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from projects_support import Project
from support import SANENV, need

GDB = ("--", "-batch", "-nx", "-ex", "bt 3", "-ex", "py-bt", "-ex", "info source")


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mending") / "a project", "mending")
    first = project.test("--deep")
    assert first.status == 1, first
    shutil.copytree(project.folder / ".sanenv/last", project.folder.with_name("first"))
    return project, first, (project.folder / "ring.c").read_text()


@pytest.fixture
def project(tested):
    project, _, source = tested
    yield project
    project.write("ring.c", source)
    (project.folder / "sanenv.supp").unlink(missing_ok=True)
    shutil.copytree(project.folder.with_name("first"), project.folder / ".sanenv/last", dirs_exist_ok=True)


@pytest.fixture
def id_of(tested):
    return lambda function: tested[1].finding(function)["id"]


def verdict(outcome):
    return outcome.status, outcome.stdout.splitlines()[-1].partition("]: ")[2]


def test_rerun_says_whether_a_fix_worked_and_keeps_the_full_result(project, tested, id_of):
    number = 1 + [finding["function"] for finding in tested[1].findings].index("scale")
    still = project.sanenv("rerun", number)
    assert verdict(still) == (1, "still there (exit 1)"), still
    assert "1 passed" in still.stdout
    project.edit(
        "ring.c",
        "int scaled = factor * 1000;",
        "long scaled = factor * 1000L; last_label = malloc(8); last_label = 0;",
    )
    worse = project.sanenv("rerun", id_of("scale")[:5])
    assert verdict(worse) == (1, "gone, with 1 new finding (exit 1)"), worse
    assert "New: leak in scale" in worse.stdout
    project.edit("ring.c", " last_label = malloc(8); last_label = 0;", "")
    gone = project.sanenv("rerun", re.search(r"New: .*\[(\w+)", worse.stdout)[1])
    assert verdict(gone) == (0, "gone (exit 0)"), gone
    assert gone.json == tested[1].json


def test_rerun_checks_the_fix_of_an_error_path_and_of_a_count(project, id_of):
    project.edit("ring.c", "    room[0] = 1;", "    if (!room) return PyErr_NoMemory();\n    room[0] = 1;")
    project.edit("ring.c", "    Py_INCREF(item);\n", "")
    for function in ("grow", "keep"):
        assert verdict(project.sanenv("rerun", id_of(function))) == (0, "gone (exit 0)")


@pytest.mark.parametrize(
    ("function", "line", "expression", "value"),
    [
        ("scale", "int scaled = factor * 1000;", "factor", "2000000000"),
        ("label", "char *text = malloc(size);", "size", "64"),
        ("grow", "room[0] = 1;", "room", "0x0"),
        ("keep", "Py_INCREF(item);", "", ""),
    ],
)
def test_debug_stops_at_the_fault_in_the_users_source(project, id_of, function, line, expression, value):
    need("gdb")
    project.edit("ring.c", "#include <Python.h>", "\n\n\n#include <Python.h>")  # since the report
    done = project.sanenv(
        "debug", id_of(function), *GDB, *(["-ex", f"print {expression}"] if expression else [])
    )
    stopped = done.stdout.partition("sanenv: stopped at")[2]
    assert done.status == 0, done
    assert re.search(rf"{function} \(.*ring\.c:\d+\n\d+\s+{re.escape(line)}", stopped), done
    assert re.search(rf'test_ring.py", line \d+, in test_{function}\n +ring.{function}\(', stopped), done
    assert f"Located in {project.folder}/ring.c" in stopped
    assert not expression or stopped.rstrip().endswith(value), done


def test_adopting_leaves_only_new_findings_to_fail_and_names_the_mended(project, id_of):
    assert project.sanenv("suppress", "add", "--all", "--reason", "Old").status == 0
    project.edit("ring.c", "int scaled = factor * 1000;", "long scaled = factor * 1000L;")
    green = project.test()
    assert green.status == 0 and "rules from  sanenv.supp" in green.stdout, green
    assert [id_of("scale") in rule for rule in green.json["mended_rules"]] == [True]
    project.edit("ring.c", "factor * 1000L;", "factor << 40;")
    assert [finding["kind"] for finding in project.test().findings] == ["shift-exponent"]


def test_the_debug_profile_names_the_process_that_waits(project):
    command = [*SANENV, "test", "--profile", "debug", "--", "-k", "test_peek"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=project.folder, **streams) as run:
        named = next(filter(None, (re.search(r"`gdb -p (\d+)`", line) for line in run.stdout)))[1]
        loaded = Path("/proc", named, "maps").read_text()  # Yama may forbid attaching
        os.kill(int(named), signal.SIGTERM)
        rest = run.stdout.read()
    assert "/ring." in loaded
    assert run.returncode == 1, rest
    assert "in peek" in rest
    assert "gdb -p" not in rest


def test_debug_follows_a_child_and_leaves_a_prompt_on_a_terminal(project):
    need("gdb")
    child = "subprocess.run([sys.executable, '-c', 'import ring; ring.peek()'])"
    project.write("in_child.py", f"import subprocess, sys\ndef test_child(): {child}\n")
    assert project.test("--", "in_child.py").status == 1
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = ["setsid", "--ctty", "--wait", *SANENV, "debug", "1", "--", "-nx"]
    with subprocess.Popen(
        command, cwd=project.folder, env={**os.environ, "TERM": "dumb"}, **streams
    ) as process:
        os.close(terminal)
        shown = b""
        for keys in (b"py-bt\n", b"quit\n"):
            shown += os.read(screen, 1 << 16)
            while not shown.endswith(b"(gdb) "):
                shown += os.read(screen, 1 << 16)
            os.write(screen, keys)
        assert process.wait(60) == 0
    os.close(screen)
    assert re.search(rb'stopped at the fault.*slots\[1\].*File "<string>", line 1', shown, re.S), shown


@pytest.mark.parametrize(
    ("source", "selection", "shown"),
    [
        (
            "tests/projects/backends/cython",
            "sum",
            "In Cython, sample.pyx:8: total += numbers[index]  # the fault\n",
        ),
        ("planted", "index_spare_capacity", "return PyFloat_FromDouble(values[eight]);"),
    ],
)
def test_debug_in_cython_and_in_cxx(tmp_path, source, selection, shown):
    need("gdb")
    project = Project(tmp_path, source)
    assert project.test("--", "-k", selection).status == 1
    done = project.sanenv("debug", 1, *GDB)
    stopped = done.stdout.partition("sanenv: stopped at")[2]
    assert done.status == 0 and shown in stopped, done
    assert re.search(r'File ".*test_\w+\.py", line \d+, in test_', stopped), done
