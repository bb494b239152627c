"""Further passes work in a copy, from which no path leads back to the user's files."""

import os
import shutil
import subprocess

import pytest

from toolchain.probe.trials.snapshot import Snapshot
from toolchain.run import tree_copy as module
from toolchain.run.tree_copy import tree_copy

pytestmark = pytest.mark.quick


def write(folder, **files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def contents(folder):
    def read(path):
        return os.readlink(path) if path.is_symlink() else path.read_text() if path.is_file() else None

    return {str(path.relative_to(folder)): read(path) for path in folder.rglob("*")}


@pytest.fixture
def project(tmp_path):
    write(
        tmp_path / "home", **{"project/a.txt": "a", "project/data/b.txt": "b", "out/c.txt": "c", "d.txt": "d"}
    )
    return tmp_path / "home/project"


@pytest.mark.parametrize(
    ("target", "below"),
    [
        ("../d.txt", ""),
        ("{home}/d.txt", ""),
        ("{home}/out", "c.txt"),
        ("{home}/project/a.txt", ""),
        ("..", "d.txt"),
        ("../new.txt", ""),
    ],
)
def test_no_link_leads_to_a_real_file(project, tmp_path, target, below):
    (project / "link").symlink_to(target.format(home=project.parent))
    before = contents(project.parent)
    with tree_copy(tmp_path / "copy", project) as copy:
        path = copy.of(project) / "link" / below
        if target not in ("..", "../new.txt"):
            assert path.read_text() == (project / "link" / below).read_text()
        path.write_text("changed")
    assert contents(project.parent) == before
    assert not (tmp_path / "copy").exists()


def test_what_pytest_and_the_repository_have_above_the_project_comes_along(project, tmp_path):
    write(project.parent, **{"pytest.ini": "[pytest]", "project/.venv/pyvenv.cfg": ""})
    subprocess.run("git init -q . && git add out", shell=True, cwd=project.parent, check=True)
    with tree_copy(tmp_path / "copy", project) as copy:
        there = [
            copy.of(project.parent / name).exists()
            for name in ("pytest.ini", "out/c.txt", "d.txt", "project/.venv")
        ]
    assert there == [True, True, False, False]


def test_arguments_and_variables_lead_into_the_copy(project, tmp_path):
    write(project, **{".venv/pyvenv.cfg": "", ".venv/bin/tool": ""})
    log = project.parent / "d.txt"
    with tree_copy(tmp_path / "copy", project, [f"--log={log}"]) as copy:
        inside = copy.of(project)
        for given, wanted in {
            f"--log={log}": f"--log={copy.of(log)}",
            f"{project}/data/b.txt::test": f"{inside}/data/b.txt::test",
            f"--html={project}/new.html": f"--html={inside}/new.html",
            f"{project}/.venv/bin:{project}:/bin": f"{project}/.venv/bin:{inside}:/bin",
            f"{project}-other": f"{project}-other",
        }.items():
            assert copy.redirected(given) == wanted


def test_what_is_too_large_is_named_and_not_reached(project, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_MOST_FROM_OUTSIDE", 1)
    (project / "link").symlink_to("../out")
    with tree_copy(tmp_path / "copy", project) as copy:
        assert (copy.too_large, (copy.of(project) / "link").exists()) == (
            [str(project.parent / "out")],
            False,
        )


def test_a_snapshot_undoes_whatever_a_trial_did(project, tmp_path, monkeypatch):
    (project / "link").symlink_to("a.txt")
    with tree_copy(tmp_path / "copy", project) as copy:
        monkeypatch.chdir(inside := copy.of(project))
        write(inside, **{"a.txt": "as the session began"})
        write(copy.temporary, socket="")
        before, snapshot = (contents(inside), contents(copy.temporary)), Snapshot(str(copy.folder))
        for damage in (
            lambda: write(inside, **{"a.txt": "AS THE SESSION BEGAN", "new/deep/file": ""}),
            lambda: (shutil.rmtree(inside / "data"), write(inside, data="now a file")),
            lambda: (
                (inside / "link").unlink(),
                (inside / "link").symlink_to("data"),
                write(copy.temporary, lock=""),
            ),
            lambda: (shutil.rmtree(inside), shutil.rmtree(copy.temporary)),
        ):
            damage()
            snapshot.restore()
            assert (contents(inside), contents(copy.temporary)) == before
        assert os.listdir(".")
