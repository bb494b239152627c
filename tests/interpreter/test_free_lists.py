"""CPython 3.14 cannot be built without free lists, and keeps a spare chunk of frames. Neither may hide a fault."""

import pytest
from projects_support import Project

KINDS = {"float": "n + 0.5", "int": "n + 1000", "tuple": "(n, n)", "list": "[n]", "dict": "{'n': n}"}
TESTS = f"""
    @pytest.mark.parametrize("kind", {list(KINDS)})
    def test_freed(kind):
        import gc; gc.collect()
        planted.borrow(eval({KINDS}[kind], {{"n": 1}}))
        planted.use_borrowed()

    def descend(depth):
        block = bytes(1000)
        planted.keep_reference(block)
        if depth > 1:
            descend(depth - 1)

    def test_leaks_at_every_depth():
        descend(400)
    """


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("planted")).test_code(TESTS, "--python", "3.14")


def test_use_after_free_is_seen_for_each_type_with_a_free_list(run):
    assert run.tests_by_function()["use_borrowed"] == {f"test_freed[{kind}]" for kind in KINDS}, run
    assert run.json["runs"][0]["python"] == "3.14.4" and "free lists" not in run.notes


def test_finished_frames_keep_no_leaked_object_alive(run):
    (leak,) = (finding for finding in run.findings if finding["kind"] == "leak")
    assert leak["bytes"] // 1033 == 400, run
