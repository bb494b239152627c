"""Findings are small and portable, and rules still hide exactly the same reports."""

import json
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from toolchain import api
from toolchain.findings import codec
from toolchain.findings.model import RunInfo
from toolchain.findings.remarks import with_remarks
from toolchain.suppressions import hiding
from toolchain.suppressions.grammar import parse
from toolchain.suppressions.matching import Matcher

pytestmark = pytest.mark.quick

STORE = "/home/a b/.cache/sanenv/v1"
PYTHON, VENV = f"{STORE}/interpreters/{'a' * 16}", f"{STORE}/environments/{'b' * 16}/venv"


def interpreter(name, line=1):
    module = {"module": "python3.13", "raw_module": f"{PYTHON}/bin/python3.13"}
    return api.Frame(
        function=name, file="Objects/call.c", line=line, origin="interpreter", offset=line, **module
    )


def own(name, line=1):
    module = {"module": "ring.so", "raw_module": f"{VENV}/lib/python3.13/site-packages/ring.so"}
    return api.Frame(function=name, file="src/ring.c", line=line, **module)


def report(*stacks, sanitizer="address", kind="heap-use-after-free", **more):
    roles = ("access", "previous-access" if sanitizer == "thread" else "free", "allocation")
    made = tuple(
        api.Stack(role=role, frames=tuple(frames)) for role, frames in zip(roles, stacks, strict=False)
    )
    return api.Report(sanitizer=sanitizer, kind=kind, stacks=made, **more)


NAMES = ["a", "b", "c", "d"]
KINDS = [
    ("leak", "leak"),
    ("undefined", "null"),
    ("address", "heap-buffer-overflow"),
    ("thread", "data-race"),
]
TYPES = ["leak", "null", "interceptor_via_fun", "interceptor_name", "race", "race_top", "called_from_lib"]
MEMCPY = api.Frame(function="memcpy", module="libasan.so.8", origin="sanitizer")
frames = st.builds(
    lambda make, *args: make(*args),
    st.sampled_from([own, interpreter, interpreter]),
    st.sampled_from(NAMES),
    st.integers(1, 2),
)
stacks = st.builds(
    lambda top, padding, rest: [*top, *[interpreter("x")] * padding, *rest],
    st.sampled_from([[], [MEMCPY], [MEMCPY, own("a")], [own("a")]]),
    st.sampled_from([0, 20]),
    st.lists(frames, max_size=4),
)


@settings(max_examples=100)
@given(st.sampled_from(KINDS), st.lists(st.tuples(stacks, stacks), min_size=1, max_size=6))
def test_any_rule_hides_as_many_reports_after_as_before(kind, pairs):
    reports = [report(*pair, sanitizer=kind[0], kind=kind[1]) for pair in pairs]
    stored = codec.decode(codec.encode(api.Result(findings=api.group(reports))), "x")
    for text in (f"{type_}:^{name}" for type_ in TYPES for name in (*NAMES, "memcpy", "Objects")):
        rules = parse(text, "a")
        hidden = hiding.apply(stored, [rules], date.today()).suppressed
        assert sum(f.count for f in hidden) == sum(
            bool(Matcher(rules.rules).first(one)) for one in reports
        ), text


def test_twenty_findings_reached_in_many_ways_fit_in_a_megabyte():
    def stack(function, way):
        return [
            own(function, 10 * int(function[1:]) + 1),
            *(interpreter(f"call_{n % 25}", n + way) for n in range(90)),
        ]

    reports = [report(*[stack(f"f{n}", way)] * 3) for n in range(20) for way in range(30)]
    result = api.Result(findings=api.group(reports))
    assert len(result.findings) == 20 and len(codec.encode(result)) < 1_000_000
    assert "90 interpreter frames" in api.render(result)
    assert "65 frames in the raw log" in api.render(result, all_frames=True)
    (frame, *_) = json.loads(codec.encode(result))["findings"][0]["stacks"][0]["frames"]
    assert set(frame) == set(api.Frame.__struct_fields__)


def test_no_frame_has_a_path_into_the_store():
    header = api.Frame(
        function="Py_DECREF", file=f"{PYTHON}/include/python3.13/object.h", origin="interpreter"
    )
    callers = [
        api.Frame(function="f", file=file, line=1, origin="python")
        for file in (
            f"{VENV}/lib/python3.13/site-packages/dep/a.py",
            f"{PYTHON}/lib/python3.13/unittest/case.py",
        )
    ]
    result = api.Result(
        findings=api.group([report([header, own("f"), *callers], sanitizer="leak", kind="leak")])
    )
    assert [frame.file for frame in result.findings[0].stacks[0].frames] == [
        "include/python3.13/object.h", "src/ring.c", "site-packages/dep/a.py", "lib/python3.13/unittest/case.py",
    ]  # fmt: skip
    assert b".cache" not in codec.encode(result)
    assert not hiding.apply(result, [parse("leak:/site-packages/ring.so", "a")], date.today()).findings


def test_the_report_ends_with_an_index_in_which_one_cause_stands_together():
    reports = [
        report([own(name, line)], [own("drop", at)])
        for name, line, at in (("a", 1, 50), ("b", 2, 60), ("c", 3, 50))
    ]
    result = api.Result(findings=api.group([report([own("a", 9)], sanitizer="leak", kind="leak"), *reports]))
    text, ids = api.render(result), [finding.id for finding in result.findings]
    assert [" ".join(line.split()) for line in text.splitlines()[-5:]] == [
        f"1 {ids[0]} high heap-use-after-free in a src/ring.c:1",
        f"2 + {ids[1]} high heap-use-after-free in c src/ring.c:3",
        f"3 {ids[2]} high heap-use-after-free in b src/ring.c:2",
        f"4 {ids[3]} medium leak in a src/ring.c:9",
        "4 findings (exit 1)",
    ]
    assert "to 1: freed at the same line" in text


@pytest.mark.parametrize(
    ("message", "wraps_usually", "remarked"),
    [
        ("signed integer overflow: 2147483647 + 1 cannot be represented in type 'int'", True, True),
        ("signed integer overflow: 2147483647 + 1 cannot be represented in type 'int'", False, False),
        ("left shift of negative value -1", True, True),
        ("shift exponent 40 is too large for 32-bit type 'int'", True, False),
        ("division of -2147483648 by -1 cannot be represented in type 'int'", True, False),
    ],
)
def test_the_remark_on_fwrapv(message, wraps_usually, remarked):
    result = replace(
        api.analyze(f"a.c:1:2: runtime error: {message}"), runs=(RunInfo(wraps_usually=wraps_usually),)
    )
    assert ("-fwrapv" in api.render(with_remarks(result))) == remarked
