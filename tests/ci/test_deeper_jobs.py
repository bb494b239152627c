"""The jobs for pull requests and the night, run for real."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ci_support import faults_in, write_project
from stand_in_runner import Service, entries, jobs_of, run_gitlab_job
from support import sanenv

SETTINGS = f"""
[tool.sanenv.ci]
architectures = ["{os.uname().machine}"]
fuzz-seconds = 2
races = true
release = false
"""
# The tests call it as they should, so that only the deeper checks see its faults.
ADDED = """\
static PyObject *shelf_label(PyObject *self, PyObject *label) {
    return PyLong_FromLong(PyBytes_AS_STRING(label)[2 * PyBytes_GET_SIZE(label) - 1]);
}

static PyMethodDef methods[] = {{"label", shelf_label, METH_O}, """
ADDED_TEST = "import shelf\n\n\ndef test_label():\n    assert shelf.label(b'a' * 1) == 0\n"


@pytest.fixture(scope="module")
def branch(tmp_path_factory):
    """It adds a fault to a trunk that has one already."""
    folder = write_project(tmp_path_factory.mktemp("branch") / "shelf", SETTINGS)

    def git(*words):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@t.invalid", *words], cwd=folder, check=True
        )

    assert sanenv("ci", "init", "--service=github", "--service=gitlab", cwd=folder).returncode == 0
    git("add", ".")
    git("commit", "-qm", "base")
    git("update-ref", "refs/remotes/origin/trunk", "HEAD")
    source = folder / "shelf.c"
    source.write_text(source.read_text().replace("static PyMethodDef methods[] = {", ADDED))
    (folder / "tests/test_label.py").write_text(ADDED_TEST)
    git("add", ".")
    git("commit", "-qm", "label")
    return folder


@pytest.fixture
def path(tmp_path):
    """With this sanenv as the installed one. These jobs use the user's own store, and must not prune it."""
    program = tmp_path / "bin" / "sanenv"
    program.parent.mkdir()
    real = Path(sys.executable).with_name("sanenv")
    program.write_text(f"#!/bin/sh\n[ \"$1 $2\" = 'cache prune' ] || exec '{real}' \"$@\"\n")
    program.chmod(0o755)
    return f"{program.parent}:{os.environ['PATH']}"


def run_both(service, jobs, test, report):
    return [service.run(jobs[name], entries(jobs[name])[0]) for name in (test, report)]


def test_a_pull_request_fails_on_what_it_adds_and_caches_the_base(tmp_path, branch, archive, path):
    github = {"event_name": "pull_request", "base_ref": "trunk", "run_id": 1}
    service = Service(tmp_path, branch, {"PATH": path, "SANENV_STORES": str(archive.parent)}, github)
    test, report = run_both(service, jobs_of(branch, "sanenv.yml"), "test", "report")

    assert (test.statuses[-1], report.statuses[-1]) == (1, 1), test.log
    assert {function for _, function in faults_in(report.workspace / "sanenv-results")} == {"shelf_label"}
    assert "shelf_label" in next(service.artifacts.glob("report-*/report.html")).read_text()
    assert list(service.caches.glob("sanenv-bases-*/store/*/bases/*.json"))


def test_a_merge_request_passes_with_the_findings_of_its_base(tmp_path, branch, prefix, path):
    checkout = shutil.copytree(branch, tmp_path / "checkout")
    env = gitlab(checkout, prefix, path, "merge_request_event") | {"CI_MERGE_REQUEST_DIFF_BASE_SHA": "HEAD^"}
    pipeline = yaml.safe_load((checkout / ".gitlab/sanenv.yml").read_text())
    done = run_gitlab_job(pipeline, "test", env | {"SANENV_JOB_CHECKS": "--references"})  # the quickest
    assert done.returncode == 0, done.stdout + done.stderr
    assert "already in" in done.stdout and "references" in done.stdout


def gitlab(checkout, prefix, path, source):
    env = {"PATH": path, "SANENV_HOME": str(prefix.parents[2]), "CI_PROJECT_DIR": str(checkout)}
    return env | {"GITLAB_CI": "true", "CI_PIPELINE_SOURCE": source}


def test_the_nightly_job_reports_all_and_keeps_its_corpus(tmp_path, branch, prefix, path):
    service = Service(tmp_path, branch, {"PATH": path}, {"run_id": 1}, store=prefix.parents[2])
    test, report = run_both(service, jobs_of(branch, "*-nightly.yml"), "nightly-deep", "report-deep")

    assert (test.statuses[-1], report.statuses[-1]) == (1, 1), test.log
    result = json.loads((report.workspace / "sanenv-results/findings.json").read_text())
    assert {finding["function"] for finding in result["findings"]} == {"shelf_item", "shelf_label"}
    assert result["error_paths"] and result["misuse"]["tried"] and result["fuzz"]["tried"]
    assert any(file.is_file() for file in service.caches.glob("sanenv-corpus-*/*/.sanenv/corpus/*/**/*"))
    assert "import shelf" in report.summary.read_text() and "shelf_label" in report.sarif


def test_the_scheduled_pipeline_looks_for_races(tmp_path, branch, prefix, path):
    checkout = shutil.copytree(branch, tmp_path / "checkout")
    (checkout / "tests/test_shelf.py").unlink()
    pipeline = yaml.safe_load((checkout / ".gitlab/sanenv.yml").read_text())
    done = run_gitlab_job(pipeline, "nightly-races", gitlab(checkout, prefix, path, "schedule"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads((checkout / "sanenv-results/races/findings.json").read_text())["races"]["tried"]
    assert json.loads((checkout / "sanenv-results/code-quality.json").read_text()) == []
