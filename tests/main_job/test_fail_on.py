"""`--fail-on`, on a project with a use after free and a leak."""

from projects_support import Project
from support import sanenv


def test_a_lesser_finding_is_counted_and_the_stored_result_agrees(tmp_path):
    project = Project(tmp_path / "buggy", "examples/buggy")
    run = project.test("--fail-on", "high", "--", "-k", "count")
    assert run.status == 0 and "1 finding, none of them high (exit 0)" in run.stdout, run.stdout
    reports = [sanenv("report", *flags, cwd=project.folder) for flags in ((), ("--fail-on", "medium"))]
    assert [done.returncode for done in reports] == [0, 1]

    script = "import words; words.first('one two')"
    done = sanenv("run", "--fail-on", "high", "--", "python", "-c", script, cwd=project.folder)
    assert done.returncode == 1 and "heap-use-after-free in first" in done.stdout, done.stdout
