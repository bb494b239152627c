"""The deeper findings of e152ea5 still open, and can be run again. It made the fixtures; their paths were changed."""

import json
import shutil
from pathlib import Path

import pytest
from projects_support import Project
from support import sanenv
from test_release_0_1_0 import ids, is_within, report

OLD = Path(__file__).parent / "fixtures" / "e152ea5"
STORED = {
    finding["id"]: finding for finding in json.loads((OLD / "results/findings.json").read_text())["findings"]
}
KNOWN = [("--baseline", OLD / "results/findings.json"), ("--suppressions", OLD / "known.supp")]


@pytest.mark.quick
def test_stored_results_open_whole():
    status, result = report(OLD / "results")
    assert (status, {one["function"] for one in STORED.values()}) == (1, {"pair", "touch", "twice"})
    assert [is_within(STORED[one["id"]], one) for one in result["findings"]] == [True] * 3


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("pairs"), "tests/compatibility/fixtures/e152ea5/project")


def test_a_new_run_gives_the_same_ids_which_the_old_files_cover(project):
    assert set(ids(project.test("--deep").findings)) == set(STORED)
    for known in KNOWN:
        status, result = report(project.folder / ".sanenv/last", *known)
        assert (status, set(ids(result["suppressed"]))) == (0, set(STORED))


def test_rerun_tells_whether_each_old_finding_is_mended(project):
    shutil.rmtree(project.folder / ".sanenv", ignore_errors=True)
    shutil.copytree(OLD / "results", project.folder / ".sanenv/last")
    deeper = [id_ for id_, one in STORED.items() if one["function"] != "twice"]
    assert [sanenv("rerun", id_, cwd=project.folder).returncode for id_ in STORED] == [1, 1, 1]
    project.edit("pairs.c", "    Py_INCREF(item);\n", "")
    project.edit("pairs.c", "PyList_New(2);\n", "PyList_New(2);\n    if (!both) return NULL;\n")
    assert [sanenv("rerun", id_, cwd=project.folder).returncode for id_ in deeper] == [0, 0]
