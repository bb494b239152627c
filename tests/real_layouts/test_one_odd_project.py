"""One build and one run of a project that has much of what real ones have."""

import pytest
from projects_support import Project


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("odd"), "odd").test()


def test_a_crash_in_a_suite_names_its_case_and_the_rest_go_on(outcome):
    assert outcome.counts == {"passed": 3, "crashed": 1}, outcome
    assert outcome.finding("call")["tests"] == ["tests.py::test_suite::crashing"]


def test_raw_memory_that_cpython_loses_is_set_aside_and_the_projects_is_not(outcome):
    assert {finding["function"] for finding in outcome.findings} == {"call", "lose_raw"}, outcome
    (own,) = (
        finding for finding in outcome.json["set_aside"] if finding["reason"].startswith("CPython's own")
    )
    assert own["tests"] == ["tests.py::test_suite::cpython_leaks"]


def test_the_summary_tells_what_was_added_and_what_was_left_out(outcome):
    assert "installed unasked: pytest-mock, for the fixture `mocker` in test_plugin.py" in outcome.notes
    assert "could not be installed beside the rest: ./absent\n" in f"{outcome.notes}\n"
    assert "needs pytest 7 or later: pytest<7" in outcome.notes
