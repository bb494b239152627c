"""A call with an exception pending is the binding library's fault only if the project had no turn in between."""

import pytest

from toolchain.checks.references.judge import with_reports
from toolchain.findings.model import Frame, Injected, Report, Result, Stack

pytestmark = pytest.mark.quick

GLUE = Frame(function="pybind11::detail::object_api::operator()", origin="dependency", glue=True)
OWN = Frame(function="update", file="wrapper.cpp", line=52)


@pytest.mark.parametrize(
    ("frames", "failed_line", "is_set_aside"),
    [((GLUE, OWN), 52, True), ((GLUE, OWN), 50, False), ((OWN,), 52, False)],
)
def test_whose_fault_it_is(frames, failed_line, is_set_aside):
    report = Report(
        sanitizer="python",
        kind="call-with-exception",
        stacks=(Stack(role="access", frames=frames),),
        injected=Injected(call="PyList_AsTuple", file="wrapper.cpp", line=failed_line),
    )
    result = with_reports(Result(), [report])
    assert (len(result.set_aside), len(result.findings)) == (is_set_aside, not is_set_aside)
