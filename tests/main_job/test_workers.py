"""`-n`: xdist's workers are followed, resumed and ended."""

import signal
import xml.etree.ElementTree as ElementTree

import pytest
from projects_support import processes_with, wait_for


def test_pytests_reporters_see_the_whole_run(planted, tmp_path):
    planted.write("tests/test_absent.py", "import pytest; pytest.importorskip('absent_module')")
    code = """
        import warnings
        def test_fails(): print("said before failing"); assert planted.fine(1) == [1, 9]
        def test_crashes(): planted.overflow()
        def test_skips(): pytest.skip("not today")
        @pytest.mark.xfail
        def test_xfails(): assert False
        def test_warns(): warnings.warn("old ways", DeprecationWarning)
        def test_notes(record_property): record_property("range", "0 to 3")
        def test_hangs(): planted.wait_forever()
        """
    report = tmp_path / "junit.xml"
    arguments = ["tests/test_absent.py", "-ra", f"--junitxml={report}"]
    run = planted.test_code(code, "-n", 2, "--timeout", 5, pytest_args=arguments)
    assert (run.status, run.counts) == (1, {"passed": 2, "failed": 2, "crashed": 1, "skipped": 3}), run
    for words in ("3 failed, 2 passed, 2 skipped, 1 xfailed, 1 warning", "said before failing", "not today"):
        assert words in run.stdout
    assert "DeprecationWarning: old ways" in run.stdout
    suite = ElementTree.parse(report).getroot()[0]
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("8", "1", "2")
    assert suite.find(".//property").get("value") == "0 to 3"


@pytest.mark.parametrize(
    ("first", "flags", "arguments", "status"),
    [
        ("assert False", (), ("-x",), 4),
        ("planted.overflow()", ("--max-crashes", 1), (), 1),
    ],
)
def test_a_stop_ends_every_worker_and_is_never_green(planted, first, flags, arguments, status):
    code = f"""
        def test_first(): {first}
        @pytest.mark.parametrize("number", range(100))
        def test_rest(number): time.sleep(0.2)
        """
    run = planted.test_code(code, "-n", 2, *flags, pytest_args=arguments)
    assert (run.status, run.counts["not_run"] > 25) == (status, True), run


def test_a_worker_that_is_told_to_exit_is_never_green(planted):
    run = planted.test_code("def test_a(): pytest.exit('enough')\ndef test_b(): pass", "-n", 2)
    assert run.status == 3, run


def test_workers_that_collect_different_tests_say_so(planted):
    run = planted.test_code("@pytest.mark.parametrize('n', [os.getpid()])\ndef test_a(n): pass", "-n", 2)
    assert (run.status, "Different tests were collected" in run.stdout) == (3, True), run


def test_ctrl_c_leaves_no_worker(planted, tmp_path):
    began = tmp_path / "began"
    planted.write(
        "tests/test_case.py", f"import time\ndef test_a(): open({str(began)!r}, 'w'); time.sleep(600)"
    )
    with planted.start("test", "-n", 2, "--", "tests/test_case.py", env={"MARK": str(began)}) as process:
        wait_for(began.exists)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    wait_for(lambda: not processes_with(str(began)), 10)
