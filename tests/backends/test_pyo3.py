"""One run of a PyO3 project that strips, uses LTO, has flags of its own, and has a crate that compiles C."""

from projects_support import Project
from support import need


def test_each_fault_is_found_and_no_twin(tmp_path):
    need("cargo")
    project = Project(tmp_path, "tests/projects/backends/pyo3")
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
        assert "the fault" in (tmp_path / finding["file"]).read_text().splitlines()[finding["line"] - 1]
    assert run.counts == {"passed": 7, "crashed": 3} and "not instrumented" not in run.notes, run
