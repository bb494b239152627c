"""Where a wild index lands is luck, and must not change the findings."""

import pytest

from toolchain import api
from toolchain.checks.calls.causes import one_per_cause
from toolchain.checks.calls.findings import Shown
from toolchain.findings import severity
from toolchain.record.model import Record

OWN = api.Frame(function="byte_at", file="a.c", line=5)
CPYTHONS = api.Frame(function="tupledealloc", origin="interpreter")


def script(kind, cause, text, *freed_by):
    stacks = api.Stack(role="access", frames=(OWN,)), api.Stack(role="free", frames=freed_by)
    details = {"cause": f"byte_at argument 2 {cause}", "script": text}
    return Shown(None, None, [api.Report(sanitizer="address", kind=kind, stacks=stacks, details=details)])


@pytest.mark.quick
@pytest.mark.parametrize(
    ("cause", "freed_by", "kinds"),
    [
        ("number", CPYTHONS, {"segv"}),
        ("number", OWN, {"segv", "heap-use-after-free"}),
        ("type", CPYTHONS, {"segv", "heap-use-after-free"}),
    ],
)
def test_an_index_that_lands_in_a_freed_block_is_no_second_bug(cause, freed_by, kinds):
    scripts = [script("segv", "huge", "f(-2**31)"), script("heap-use-after-free", cause, "f(-9)", freed_by)]
    assert {finding.kind for finding in one_per_cause(scripts, Record())} == kinds


@pytest.mark.quick
@pytest.mark.parametrize(
    ("function", "cause", "kind"),
    [
        ("reserve", "huge", "signed-integer-overflow"),
        ("byte_at", "huge", "segv"),
        ("reserve", "type", "segv"),
    ],
)
def test_a_number_that_overflows_names_the_harm_that_it_does_elsewhere(function, cause, kind):
    (harm,) = script("segv", cause, "f(2**30)").reports
    stack = api.Stack(role="access", frames=(api.Frame(function=function, file="a.c", line=2),))
    overflow = api.Report(
        sanitizer="undefined", kind="signed-integer-overflow", stacks=(stack,), details=harm.details
    )
    (finding,) = one_per_cause([Shown(None, None, [overflow, harm])], Record())
    (alone,) = one_per_cause([Shown(None, None, [harm])], Record())
    assert (finding.kind, severity.of(finding).severity) == (kind, "high")
    assert alone.id in (finding.id, *finding.aliases)
