"""Builds that fail, hang, or cannot be instrumented throughout."""

import subprocess

import pytest
from projects_support import Project
from support import need


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """One run of a build with every kind of file that cannot be fully instrumented."""
    project = Project(tmp_path_factory.mktemp("uneven"), "tests/projects/backends/uneven")
    script = f"{need('cc')} -fPIC -c core.c loose.c && ar rcs libcore.a core.o && mv loose.o loose.bin && rm core.o"
    subprocess.run(script, shell=True, cwd=project.folder / "vendor", check=True)
    return project.test()


def note_with(run, words):
    (note,) = (line for line in run.notes.splitlines() if words in line)
    return note


def test_what_was_not_instrumented_is_named(uneven):
    assert note_with(uneven, "linked in, but not instrumented").endswith(": vendor/libcore.a, vendor/loose.o")
    assert "libyajl-dev (Debian, Ubuntu) or yajl-devel (Fedora)" in note_with(
        uneven, "speedups.c did not build"
    )
    assert note_with(uneven, "without assertions").endswith(": rotten.c")
    assert "switch.h" in note_with(uneven, "overflows of local variables")
    assert note_with(uneven, "(light-files)").endswith(": heavy.c")


def test_assertions_and_filled_locals_and_light_files(uneven):
    failed = {finding["tests"][0].partition("::")[2] for finding in uneven.findings}
    assert failed == {"test_own_assertion", "test_assertion_of_python", "test_overflow_in_a_light_file"}, (
        uneven
    )
    assert uneven.counts == {"crashed": 3, "passed": 2}, uneven


def test_a_missing_header_names_its_package(tmp_path):
    project = Project(tmp_path / "project", "tests/projects/backends/uneven")
    project.write("part/kept", "")
    script = "test -e {package}/kept && cc -c {project}/speedups.c"
    project.write("sanenv.toml", f"package-dir = 'part'\nbuild-command = '{script}'")
    run = project.test()
    assert run.status == 3 and "yajl/absent.h comes with libyajl-dev" in run.stderr, run


def test_a_build_that_hangs_is_ended(tmp_path):
    project = Project(tmp_path, "tests/projects/backends/common")
    project.write("sanenv.toml", "build-command = 'sleep 600'\nbuild-timeout = 1")
    run = project.test()
    assert run.status == 3 and "printed nothing for 1 s" in run.stderr and "build-timeout" in run.stderr, run
