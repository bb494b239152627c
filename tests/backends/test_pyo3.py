"""One build of a PyO3 project that strips, uses LTO, has flags of its own, and has a crate that compiles C."""

import pytest
from projects_support import Project
from support import need


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    need("cargo")
    return Project(tmp_path_factory.mktemp("pyo3"), "tests/projects/backends/pyo3")


def test_each_fault_is_found_and_no_twin(project):
    run = project.test()
    assert {each["function"]: (each["kind"], *each["tests"]) for each in run.findings} == {
        "sample::item": ("heap-buffer-overflow", "test_faults.py::test_item"),
        "sample::first_byte": ("heap-use-after-free", "test_faults.py::test_first_byte"),
        "sample::make_list": ("leak", "test_faults.py::test_make_list"),
        "sample::Buffer::new": ("leak", "test_faults.py::test_new"),
        "c_add": ("signed-integer-overflow", "test_faults.py::test_c_add"),
        "c_item": ("heap-buffer-overflow", "test_faults.py::test_c_item"),
    }, run
    for finding in run.findings:
        assert "the fault" in (project.folder / finding["file"]).read_text().splitlines()[finding["line"] - 1]
    assert run.counts == {"passed": 7, "crashed": 3} and "not instrumented" not in run.notes, run


def test_only_the_projects_own_panic_over_an_exception_is_a_finding(project):
    run = project.test("--error-paths", "--", "test_twins.py")
    (panic,) = (finding for finding in run.findings if finding["kind"] == "panic")
    assert (panic["function"], panic["injected"]["cause"]) == ("sample::answer", "exception"), run
    assert "panics if" in (project.folder / panic["file"]).read_text().splitlines()[panic["line"] - 1]
    assert "neither true nor false" in panic["message"]
    assert any(one["reason"].startswith("a fault of PyO3: it panics") for one in run.json["set_aside"]), run
