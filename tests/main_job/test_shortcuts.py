"""What a run is spared for speed must hide no fault."""

import pytest

IS_ASANS = """
    import ctypes, gc
    def is_asans(text):
        return bool(ctypes.CDLL(None)["__sanitizer_get_ownership"](ctypes.c_void_p(id(text))))
    """


@pytest.mark.parametrize(("profile", "is_whole"), [("default", False), ("strict", True)])
def test_only_pytests_and_the_librarys_modules_are_pooled(planted, profile, is_whole):
    planted.write("tests/helper_module.py", "import colorsys\nTEXT = str(123456)")
    code = f"""{IS_ASANS}
    import helper_module
    def test_where():
        assert is_asans(helper_module.TEXT) and is_asans(helper_module.colorsys.rgb_to_hls(1, 0, 0.5)[0])
        assert is_asans(helper_module.colorsys.ONE_THIRD) is is_asans(pytest.__doc__) is {is_whole}
        assert gc.isenabled() and (gc.get_freeze_count() < 2000) is {is_whole}
    """
    run = planted.test_code(code, "--profile", profile)
    assert (run.status, run.counts) == (0, {"passed": 1}), run


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("planted.borrow(text); del text, pytest.__doc__; planted.use_borrowed()", "heap-use-after-free"),
        ("ctypes.string_at(id(text) + sys.getsizeof(text) - 1, 2)", "heap-buffer-overflow"),
    ],
)
def test_faults_on_pooled_objects_are_found(planted, code, kind):
    run = planted.test_code(f"""{IS_ASANS}
    def test_fault():
        text = pytest.__doc__
        assert not is_asans(text)
        {code}
    """)
    assert (run.status, [finding["kind"] for finding in run.findings]) == (1, [kind]), run


@pytest.mark.parametrize("then", ["gc.freeze()", "gc.unfreeze(); gc.collect(); gc.freeze()"])
def test_a_leak_is_found_though_a_test_froze_it(planted, then):
    run = planted.test_code(f"import gc\ndef test_leaks(): planted.lose_cycle(); {then}")
    assert run.tests_by_function() == {"lose_cycle": {"test_leaks"}}, run


def test_a_child_leaves_no_trace_of_the_check_in_its_copy(planted):
    run = planted.test_code("""
        @pytest.mark.parametrize("call", ["fine(1)", "lose_buffer()"])
        def test_child(call):
            watch = "import signal, os; signal.signal(signal.SIGCHLD, lambda *_: os._exit(9))"
            subprocess.run([sys.executable, "-c", f"{watch}; import planted; planted.{call}"], check=True)
        """)
    assert (run.counts, run.tests_by_function()) == (
        {"passed": 2},
        {"lose_buffer": {"test_child[lose_buffer()]"}},
    )
    assert run.finding("lose_buffer")["count"] == 1
    logs = "".join(path.read_text() for path in (planted.folder / ".sanenv/last/logs").iterdir())
    assert (logs.count("Direct leak of 100 byte"), "plant_canaries" in logs) == (1, False)
