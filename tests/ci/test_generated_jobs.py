"""The generated jobs' own shell steps, run for real."""

import json
import os
import re
import shutil

import pytest
import yaml
from ci_support import faults_in, serving, write_project
from stand_in_runner import Service, entries, jobs_of, run_gitlab_job
from support import ROOT, sanenv
from uv import find_uv_bin

FAULT = [("heap-buffer-overflow", "shelf_item")]


@pytest.fixture
def api():
    """A service with no release yet."""
    with serving(lambda _: 404) as (address, _):
        yield address


@pytest.fixture
def fast_path(tmp_path):
    """PATH with uv on it, as many runners have."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "uv").symlink_to(find_uv_bin())
    return f"{tmp_path / 'bin'}:{os.environ['PATH']}"


def initialised(tmp_path, wheel, *flags, inside="."):
    repository = tmp_path / "repository"
    project = write_project(repository / inside, repository=repository)
    shutil.copy(wheel, project)
    done = sanenv("ci", "init", "--install", wheel.name, *flags, cwd=project)
    assert done.returncode == 0, done.stderr
    return repository


def test_github_job_builds_when_cold_and_then_compiles_no_cpython(tmp_path, prefix, wheel, api, fast_path):
    repository = initialised(tmp_path, wheel, "--shards", "2", "--architecture", os.uname().machine)
    # The user's own sources and compiler cache only shorten the cold build.
    own = prefix.parent.parent
    env = {"PATH": fast_path, "CCACHE_DIR": os.environ.get("CCACHE_DIR") or str(own / "ccache")}
    service = Service(tmp_path, repository, env, {"api_url": api, "repository": "owner/shelf"})
    jobs = jobs_of(repository, "sanenv.yml")

    def lend_sources():
        for name in ("sources", "configure"):
            if (own / name).is_dir():
                shutil.copytree(own / name, service.store / "v1" / name)

    cold = service.run(jobs["test"], entries(jobs["test"])[1], lend_sources)
    assert "does not have toolchain" in cold.log and "building CPython" in cold.log, cold.log
    assert "dependencies were downloaded meanwhile" in cold.log
    assert cold.statuses == [0, 0, 1], cold.log
    assert cold.saved == ["interpreter", "dependencies", "ccache"]  # in spite of the finding

    lacking = service.run(jobs["report"], entries(jobs["report"])[0])
    assert lacking.statuses[-1] == 3 and "Shard 1 of 2" in lacking.log and lacking.sarif is None

    warm = service.run(jobs["test"], entries(jobs["test"])[0])
    assert warm.passed, warm.log
    assert "CPython 3.13.5 with" not in warm.log and "shared store" not in warm.log and warm.saved == []
    assert not list(service.store.glob("v1/logs/*")) and not (service.store / "v1/sources").exists()
    assert warm.log.count("::group::") == warm.log.count("::endgroup::") > 0

    report = service.run(jobs["report"], entries(jobs["report"])[0])
    assert report.statuses[-1] == 1
    assert "::error file=shelf.c,line=5" in report.log and "shelf_item" in report.summary.read_text()
    assert len(json.loads(report.sarif)["runs"][0]["results"]) == 1


def test_the_manuals_job_leaves_later_steps_inside_the_environment(tmp_path, archive, wheel, fast_path):
    repository = initialised(tmp_path, wheel)
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
    assert len(text.splitlines()) <= 15
    (job,) = yaml.safe_load(text)["jobs"].values()
    job["steps"][1]["with"]["install"] = wheel.name
    job["steps"].append({"if": "!cancelled()", "run": "pytest tests/test_shelf.py::test_inside"})
    job["steps"].append({"if": "!cancelled()", "run": "python -c 'import shelf; shelf.item(4)'"})

    ran = Service(tmp_path, repository, {"PATH": fast_path, "SANENV_STORES": str(archive.parent)}, {}).run(
        job
    )

    assert ran.statuses[:4] == [0, 0, 1, 0] and ran.statuses[4] != 0, ran.log
    assert ran.log.count("building the project: done") == 1
    assert faults_in(ran.workspace / ".sanenv/last") == FAULT


def test_release_workflow_attaches_what_it_packed(tmp_path, archive, wheel, fast_path):
    repository = initialised(tmp_path, wheel, "--architecture", os.uname().machine)
    calls = stand_in(tmp_path, "gh", '[ "$2" != view ]')
    env = {"PATH": fast_path, "SANENV_STORES": str(archive.parent)}
    github = {"event_name": "release", "run_id": 7, "event": {"release": {"tag_name": "v1$(false) x"}}}
    service, jobs = Service(tmp_path, repository, env, github), jobs_of(repository, "*-toolchains.yml")

    packed = service.run(jobs["pack"], entries(jobs["pack"])[0])
    assert packed.passed and packed.saved == [] and "building the project" not in packed.log, packed.log
    assert service.run(jobs["publish"]).passed

    files = f"./{archive.name}|./{archive.name}.sha256|"
    _, created, standing, published = calls.read_text().splitlines()
    assert created.startswith("release|create|sanenv-toolchains|--prerelease|")
    assert standing == f"release|upload|--clobber|sanenv-toolchains|{files}"
    assert published == f"release|upload|--clobber|--|v1$(false) x|{files}"


def test_gitlab_jobs_work_with_the_store_inside_the_checkout(tmp_path, archive, wheel, fast_path):
    flags = "--service", "gitlab", "--architecture", os.uname().machine
    repository = initialised(tmp_path, wheel, *flags, inside="py $HOME's")
    pipeline = yaml.safe_load(next(repository.glob(".gitlab/*.yml")).read_text())
    calls = stand_in(tmp_path, "curl")
    stand_in(tmp_path, "dpkg-query", "echo installed")

    with serving(lambda path: archive.read_bytes() if path.endswith(archive.name) else 404) as (api, seen):
        env = {
            "PATH": fast_path,
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "CI_PROJECT_DIR": str(repository),
        }
        env |= {"GITLAB_CI": "true", "CI_API_V4_URL": api, "CI_PROJECT_ID": "5", "CI_JOB_TOKEN": "job-secret"}
        env |= {"CI_PIPELINE_SOURCE": "merge_request_event"}
        test = run_gitlab_job(pipeline, "test", env)
        # The other jobs use the sanenv that this one installed.
        env |= {"SANENV_INSTALL": "", "PATH": f"{tmp_path}/cache/sanenv-tool/bin:{fast_path}"}
        report, pack = (run_gitlab_job(pipeline, kind, env) for kind in ("report", "pack"))
        assert pack.returncode == 0 and not calls.exists(), pack.stderr
        tagged = run_gitlab_job(
            pipeline, "pack", env | {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_TAG": "v/1"}
        )

    assert (test.returncode, report.returncode, tagged.returncode) == (1, 1, 0), test.stderr + report.stderr
    assert "section_start" in test.stderr and "job-secret" not in test.stderr
    assert [headers["Authorization"][:6] for _, headers in seen] == ["Basic "]
    (problem,) = json.loads((repository / "sanenv-results/code-quality.json").read_text())
    assert problem["location"]["path"] == "py $HOME's/shelf.c"
    upload, _, link = calls.read_text().splitlines()
    assert upload.endswith(f"{seen[0][0]}|") and link.endswith("/releases/%76%2f%31/assets/links|")


def stand_in(tmp_path, name, ending="true"):
    """A program on `fast_path` that records its arguments."""
    calls, program = tmp_path / f"{name}.calls", tmp_path / "bin" / name
    program.write_text(f"#!/bin/sh\n{{ printf '%s|' \"$@\"; echo; }} >> '{calls}'\n{ending}\n")
    program.chmod(0o755)
    return calls
