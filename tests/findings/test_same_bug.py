"""One line is one finding, and so is undefined behaviour with the crash that follows it."""

from datetime import date

import pytest

from toolchain import api
from toolchain.findings.identity import identify
from toolchain.suppressions import adding, hiding
from toolchain.suppressions.comments import annotate
from toolchain.suppressions.grammar import parse

pytestmark = pytest.mark.quick

TODAY = date(2026, 1, 1)
ARGUMENT = "null pointer passed as argument {}, which is declared to never be null"
NULL = "member access within null pointer of type 'struct node'"
WILD = "load of misaligned address 0xbebebebebebebebe for type 'int', which requires 4 byte alignment"
BOUNDS = "index 9 out of bounds for type 'char [1]'"


def frames(*calls):
    return (
        "".join(f"    #{n} 0x1 in {call.replace(' ', ' /p/src/')}\n" for n, call in enumerate(calls)) + "\n"
    )


def undefined(message, *calls):
    function, position = calls[0].split()
    return f"../src/{position}:5: runtime error: {message}\n" + (frames(*calls) if function != "-" else "")


def crash(*calls, kind="SEGV", hint="address points to the zero page"):
    return (
        f"==1==ERROR: AddressSanitizer: {kind} on unknown address 0x8\n==1==Hint: {hint}.\n{frames(*calls)}"
    )


BOTH_ARGUMENTS = [undefined(ARGUMENT.format(n), "copy a.c:7") for n in (1, 2)]
OVERFLOW = crash("put a.c:7", kind="heap-buffer-overflow", hint="")


@pytest.mark.parametrize(
    "logs",
    [
        BOTH_ARGUMENTS,
        [undefined(ARGUMENT.format(n), "- a.c:7") for n in (1, 2)],
        [undefined(BOUNDS, "ucs1_find find.h:7"), undefined(BOUNDS, "ucs2_find find.h:7")],
        [undefined(BOUNDS, "put a.c:7"), undefined("shift exponent 40 is too large", "put a.c:7")],
        [undefined(BOUNDS, "put a.c:7"), OVERFLOW],
        [undefined(BOUNDS, "- a.c:7"), OVERFLOW],
        [undefined(NULL, "depth a.c:7"), crash("depth a.c:7")],
        [undefined(NULL, "depth a.c:7"), crash("depth a.c:12")],
        [undefined(NULL, "- a.c:7"), crash("depth a.c:9")],
        [undefined(NULL, "depth a.c:7"), crash("use b.c:30", "depth a.c:7")],
        [undefined(NULL, "field a.h:3", "depth a.c:7"), crash("depth a.c:8")],
        [undefined("division by zero", "mean a.c:7"), crash("mean a.c:8", kind="FPE", hint="")],
        [undefined(WILD, "sum a.c:7"), crash("sum a.c:9", hint="a dereference of a high value address")],
    ],
    ids=lambda _: "",
)
def test_one_bug_is_one_finding_that_keeps_each_id(logs):
    alone = [api.analyze(log) for log in logs]
    for whole in (api.analyze("".join(logs)), api.analyze("".join(logs[::-1])), api.merge(alone)):
        (finding,) = whole.findings
        assert {finding.id, *finding.aliases} == {result.findings[0].id for result in alone}
        assert finding.id == api.analyze("".join(logs)).findings[0].id
        assert ("ERROR" in logs[1]) == (finding.sanitizer == "address")
        assert all(api.apply_baseline(result, whole).exit_code == 0 for result in alone)
    released = api.Result(findings=tuple(result.findings[0] for result in alone))
    assert len(api.merge([released]).findings) == 2
    assert api.apply_baseline(whole, released).exit_code == 0


@pytest.mark.parametrize(
    "logs",
    [
        [undefined(BOUNDS, "get x/a.c:7"), undefined(BOUNDS, "put y/a.c:7")],
        [undefined(ARGUMENT.format(1), "copy a.c:7"), crash("copy a.c:20")],
        [undefined(NULL, "depth a.c:7"), crash("other a.c:30")],
        [undefined(NULL, "depth a.c:7"), crash("depth a.c:30", hint="")],
        [undefined(BOUNDS, "put a.c:7"), f"Direct leak of 8 byte(s) in 1 object(s)\n{frames('put a.c:7')}"],
    ],
    ids=lambda _: "",
)
def test_two_bugs_stay_two(logs):
    assert len(api.analyze("".join(logs)).findings) == 2


def test_the_report_still_says_what_else_was_seen():
    text = " ".join(
        api.render(api.analyze(undefined(WILD, "sum a.c:7") + crash("sum a.c:7", hint=""))).split()
    )
    assert "also Undefined behaviour: load of misaligned" in text and "Uninitialised memory was used" in text


def test_accepting_undefined_behaviour_does_not_accept_a_later_overflow_there():
    before, after = (
        api.analyze(undefined(BOUNDS, "put a.c:7")),
        api.analyze(undefined(BOUNDS, "put a.c:7") + OVERFLOW),
    )
    assert api.apply_baseline(after, before).exit_code == 1
    for rule in (f"# sanenv-accept: {before.findings[0].id}", "bounds:put"):
        assert [f.kind for f in hiding.apply(after, [parse(rule, "a")], TODAY).findings] == [
            "heap-buffer-overflow"
        ]


def test_an_accepted_line_stays_accepted_in_a_shard_that_meets_half_of_it():
    whole = api.analyze("".join(BOTH_ARGUMENTS))
    rules = [adding.plan_all(parse("", "a"), whole, annotate("old"), TODAY).document]
    assert len(rules[0].rules) == 1
    assert all(not hiding.apply(api.analyze(log), rules, TODAY).findings for log in BOTH_ARGUMENTS)
    for report in whole.findings[0].variants:
        assert not hiding.apply(whole, [parse(f"# sanenv-accept: {identify(report)}", "a")], TODAY).findings
