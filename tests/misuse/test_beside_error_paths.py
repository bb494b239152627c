"""One bug that two checks meet is one finding, which has the script."""

import pytest

from toolchain import api
from toolchain.checks.calls.findings import with_findings
from toolchain.findings.model import Injected
from toolchain.record.model import Record


def crash(line, **more):
    stack = api.Stack(role="access", frames=(api.Frame(function="name", file="a.c", line=line),))
    return api.group([api.Report(sanitizer="address", kind="segv", stacks=(stack,), **more)])


@pytest.mark.quick
@pytest.mark.parametrize(
    ("cause", "line", "count"), [("surrogate", 5, 1), ("surrogate", 6, 2), ("memory", 5, 2)]
)
def test_a_failed_call_that_a_script_explains_joins_its_finding(cause, line, count):
    injected = Injected(call="PyUnicode_AsUTF8", function="name", file="a.c", line=4, cause=cause)
    (failed,) = crash(line, injected=injected, details={"blamed": "name a.c"})
    result = with_findings(Record(), api.Result(findings=(failed,)), crash(5, reproducer="name.py"))
    assert (len(result.findings), result.findings[0].reproducer) == (count, "name.py")
    assert (failed.id in result.findings[0].aliases) == (count == 1)
