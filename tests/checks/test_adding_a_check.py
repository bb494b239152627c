"""A new check is one folder and one line, and every command then knows it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from projects_support import Project
from support import ROOT

from toolchain.output import FORMATS

FAULTY = "import os, words\ndef test_a(): pass\ndef test_b(): os.environ['TOY_FAULT'] = 'shout'\n"


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    tool = tmp_path_factory.mktemp("tool")
    for name in ("toolchain", "recipes", "suppressions"):
        shutil.copytree(ROOT / name, tool / name)
    shutil.copytree(Path(__file__).parent / "fixtures/toy", tool / "toolchain/checks/toy")
    registry = tool / "toolchain/checks/registry.py"
    registry.write_text(registry.read_text().replace("_FOLDERS = (\n", '_FOLDERS = (\n    "toy",\n'))
    project = Project(tmp_path_factory.mktemp("project"), "examples/correct")
    project.write("tests/test_words.py", FAULTY)

    def sanenv(*words):
        start = f"import sys; sys.path[0] = {str(tool)!r}; import toolchain.__main__"
        command = [sys.executable, "-c", start, *words]
        return subprocess.run(command, cwd=project.folder, capture_output=True, text=True)

    run = sanenv("test", "--toy")
    assert run.returncode == 1, run.stdout + run.stderr
    return project, sanenv, run


def test_its_finding_has_its_name_and_words(toy):
    project, _, run = toy
    (finding,) = json.loads((project.folder / ".sanenv/last/findings.json").read_text())["findings"]
    assert (finding["check"], finding["tests"]) == ("toy", ["tests/test_words.py::test_b"])
    for words in ("A test set TOY_FAULT.", "Leave that variable alone.", "a row of the toy's"):
        assert words in run.stdout


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_has_it(toy, name):
    assert "toy-fault" in toy[1]("report", "--format", name).stdout


def test_it_is_suppressed_by_id_or_by_name(toy, tmp_path):
    sanenv, by_id, by_name = toy[1], tmp_path / "id.supp", tmp_path / "name.supp"
    assert sanenv("suppress", "add", "--all", "--reason", "a toy", "--file", by_id).returncode == 0
    assert "with --toy" in by_id.read_text()
    by_name.write_text("python:^shout$\n")
    assert [sanenv("report", "--suppressions", one).returncode for one in (by_id, by_name)] == [0, 0]


def test_rerun_runs_its_pass(toy):
    project, sanenv, _ = toy
    assert sanenv("rerun", "1").returncode == 1
    project.edit("tests/test_words.py", "TOY_FAULT", "OTHER")
    mended = sanenv("rerun", "1")
    assert (mended.returncode, "gone" in mended.stdout) == (0, True), mended.stdout
