"""One run of the deeper checks on a suite that does all that a dying trial could make dangerous."""

import json
import socket
from pathlib import Path

import pytest
from projects_support import Project

CONFTEST = """
    import os, pathlib, socket, subprocess, sys, time, pytest
    OUTSIDE = pathlib.Path({outside!r})

    def pytest_sessionstart():
        os.replace("local.cfg", "local.cfg.saved")
        pathlib.Path("local.cfg").write_text("for tests")
        (OUTSIDE / f"session-{{os.getpid()}}").touch()

    def pytest_sessionfinish():
        os.replace("local.cfg.saved", "local.cfg")
        (OUTSIDE / f"session-{{os.getpid()}}").unlink()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(item):
        report = (yield).get_result()
        setattr(item, "report_" + report.when, report)

    @pytest.fixture(scope="session")
    def server():
        with socket.create_server(("127.0.0.1", {port})) as listener:
            child = subprocess.Popen(["sleep", "600"], pass_fds=[listener.fileno()])
        yield
        child.kill()
        child.wait()

    @pytest.fixture
    def store(request, tmp_path):
        os.mkdir("store")
        linked = pathlib.Path("linked.cfg")
        before = linked.read_text()
        linked.write_text("for tests")
        yield
        assert request.node.report_call
        linked.write_text(before)
        os.rmdir("store")
    """
TESTS = """
    import pairs
    ITEM = object()
    def test_twice(server, store): pairs.twice(1000)
    def test_pair(server, store): pairs.pair(1)
    def test_touch(server, store): pairs.touch(ITEM)
    def test_python(): pass
    """


@pytest.mark.parametrize("pytest_version", ["", "==7.0.*"], ids=["newest-pytest", "oldest-pytest"])
def test_trials_that_die_lose_nothing_and_hide_nothing(tmp_path, pytest_version):
    project = Project(tmp_path / "project", "tests/compatibility/fixtures/e152ea5/project")
    (outside := tmp_path / "outside").mkdir()
    (outside / "common.cfg").write_text("ours")
    (project.folder / "linked.cfg").symlink_to(outside / "common.cfg")
    project.write("local.cfg", "mine")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.write("tests/conftest.py", CONFTEST.format(outside=str(outside), port=port))
    project.write("tests/test_pairs.py", TESTS)
    run = project.test("--deep", env={"SANENV_TEST_REQUIRES": f"pytest{pytest_version}"})
    checks = {finding["function"]: finding["check"] for finding in run.findings}
    assert (run.status, checks) == (1, {"pair": "error-paths", "touch": "references"}), run
    assert run.json["runs"][0]["packages"]["pytest"].startswith("7.0.") == bool(pytest_version)
    assert run.json["error_paths"]["failed"] == run.json["error_paths"]["reached"] > 1
    assert (project.folder / "local.cfg").read_text() == "mine"
    assert not (project.folder / "store").exists()
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"common.cfg": "ours"}
    socket.create_server(("127.0.0.1", port)).close()
    assert "  tests/test_pairs.py::test_python" in project.sanenv("report", "--left").stdout
    copies = json.loads((project.folder / ".sanenv/last/passes/error-paths/session.json").read_text())[
        "copies"
    ]
    assert copies not in json.dumps(run.findings)
    assert not list(Path(copies).glob("*"))
