"""Ids, variants, merging and baselines."""

import itertools
import json

import pytest
from msgspec.structs import replace

from toolchain import api
from toolchain.api import Frame, Report, Result, Stack
from toolchain.findings import model
from toolchain.findings.codec import decode, encode
from toolchain.findings.grouping.group import parts

pytestmark = pytest.mark.quick


def stack(*calls, role="access"):
    """Calls as "function:line", or "function@origin"."""
    frames = []
    for call in calls:
        rest, _, origin = call.partition("@")
        function, _, line = rest.partition(":")
        frames.append(Frame(function=function, file="a.c", line=int(line or 1), origin=origin or "project"))
    return Stack(role=role, frames=tuple(frames))


def error(*calls, **more):
    return Report(sanitizer="address", kind="heap-buffer-overflow", stacks=(stack(*calls),), **more)


def leak(*calls, **more):
    return Report(
        sanitizer="leak", kind="leak", stacks=(stack(*calls, role="allocation"),), **{"bytes": 8, **more}
    )


def result(*reports, **more):
    return Result(findings=api.group(reports), **more)


def test_one_bug_from_many_tests_is_one_finding_with_every_location():
    reports = [
        error("fill:3", "one", "test_a@python", tests=("a",), phases=("import",)),
        error("fill:3", "one", "test_b@python", tests=("b",), reproduce="first"),
        error("memcpy@sanitizer", "fill:8", "two", tests=("a",), reproduce="second"),
    ]
    (finding,) = api.group(reports)
    assert (finding.count, finding.tests, finding.phases, finding.reproduce) == (
        3,
        ("a", "b"),
        ("import",),
        "first",
    )
    assert [part.count for part in parts(finding)] == [2, 1]
    assert "a.c:8 (1 report)" in api.render([finding])
    for size in (1, 2):
        for some in itertools.combinations(parts(finding), size):
            assert [again.id for again in api.group(some)] == [finding.id]


def test_bugs_that_end_in_the_same_library_call_stay_apart():
    calls = ("memcpy@sanitizer", "PyObject_Malloc@interpreter")
    assert len(api.group([make(*calls, name) for make in (error, leak) for name in ("one", "two")])) == 4


def test_the_project_comes_before_a_dependency_and_the_free_stack_before_nothing():
    (finding,) = api.group([error("inflate@dependency", "unzip")])
    assert finding.function == "unzip"
    stacks = (stack("PyObject_Repr@interpreter"), stack("drop", role="free"))
    (finding,) = api.group([replace(error(), stacks=stacks)])
    assert finding.function == "drop"


def test_a_leak_that_ends_in_a_stripped_library_names_it():
    frame = Frame(module="libfont.so.1", offset=9, origin="dependency")
    text = api.render(result(replace(leak(), stacks=(Stack(role="allocation", frames=(frame,)),))))
    assert "leak in libfont.so.1" in text and "A library allocated this" in text


def test_the_sides_of_a_race_may_come_in_either_order():
    def race(first, second):
        return Report(
            sanitizer="thread", kind="data-race", stacks=(stack(first), stack(second, role="previous-access"))
        )

    assert [f.count for f in api.group([race("get", "put"), race("put", "get")])] == [2]


def test_surplus_references_are_told_apart_by_type_and_site():
    def surplus(callee, object_type, site):
        return leak(f"{callee}@interpreter", object_type=object_type, details={"site": site})

    reports = [
        surplus("a", "str", "f"),
        surplus("b", "str", "f"),
        surplus("a", "list", "f"),
        surplus("a", "str", "g"),
    ]
    assert sorted(finding.count for finding in api.group(reports)) == [1, 1, 2]


def test_indirect_leaks_fold_under_their_root_and_cycles_stay():
    reports = [
        leak("make_list", bytes=100),
        leak("make_item", "make_list", indirect=True, bytes=30),
        leak("PyLong_New@interpreter", indirect=True, bytes=5),
        leak("make_cycle", indirect=True, bytes=7),
    ]
    findings = api.group(reports)
    assert [(f.function, f.bytes, f.count, f.indirect) for f in findings] == [
        ("make_list", 135, 3, False),
        ("make_cycle", 7, 1, False),
    ]


def test_stackless_faults_in_one_file_are_apart_and_survive_line_shifts():
    def ids(shift):
        message = "runtime error: shift exponent 40 is too large for 32-bit type"
        lines = [
            f"/x{shift}/a.c:{10 + shift}:5: {message} 'int'",
            f"/x{shift}/a.c:{30 + shift}:9: {message} 'int'",
        ]
        findings = api.analyze("\n".join([*lines, lines[0].replace("'int'", "'unsigned'")])).findings
        assert [again.id for again in api.group(parts(findings[1]))] == [findings[1].id]
        return [(finding.id, finding.count) for finding in findings]

    assert ids(0) == ids(7)
    assert [count for _, count in ids(0)] == [2, 1]


def test_a_cython_function_keeps_its_id_when_others_are_added_above_it():
    log = "==1==ERROR: AddressSanitizer: SEGV on 0x0\n#0 0x1 in __pyx_pf_3pkg_{}load_rows pkg.c:9"
    assert len({api.analyze(log.format(place)).findings[0].id for place in ("", 2, 4, 16)}) == 1


def test_worst_first():
    reports = [
        leak("small"),
        leak("big", bytes=99),
        error("read"),
        error("write", details={"access": "write"}),
    ]
    assert [finding.function for finding in api.group(reports)] == ["write", "read", "big", "small"]


def shard(index, total=2, suite="s", **more):
    return Result(
        runs=(model.RunInfo(shard=(index, total), suite=suite, **more),), tests=model.TestCounts(passed=2)
    )


def test_merging_adds_up():
    one = replace(shard(1), findings=api.group([leak("f:1", tests=("a",))]))
    two = replace(shard(2), findings=api.group([leak("f:2", tests=("b",))]))
    merged = api.merge([one, two])
    (finding,) = merged.findings
    assert (finding.count, finding.bytes, finding.tests, len(finding.variants)) == (2, 16, ("a", "b"), 2)
    assert (merged.tests.passed, merged.exit_code) == (4, 1)


@pytest.mark.parametrize(
    ("shards", "words"),
    [
        ([shard(1)], "Shard 2 of 2 is missing"),
        ([shard(1), shard(2), shard(2)], "more than once"),
        ([shard(1), shard(2, suite="other")], "different test suites"),
        ([shard(1), shard(2, total=3)], "different splits"),
        ([], "nothing to read"),
    ],
)
def test_an_incomplete_set_of_shards_is_not_green(shards, words):
    merged = api.merge(shards)
    assert merged.exit_code == 3
    assert words in merged.problems[0].message


def test_shards_may_be_merged_in_steps_and_across_recipes():
    assert api.merge([api.merge([shard(1)]), shard(2)]).exit_code == 0
    assert api.merge([shard(i, recipe=recipe) for i in (1, 2) for recipe in ("asan", "tsan")]).exit_code == 0


def test_a_baseline_hides_the_known_and_lists_the_fixed():
    baseline = result(error("old"), error("gone"))
    now = api.apply_baseline(result(error("old:9"), error("new")), baseline)
    assert [[f.function for f in some] for some in (now.findings, now.suppressed, now.fixed)] == [
        ["new"], ["old"], ["gone"],
    ]  # fmt: skip
    assert api.apply_baseline(result(error("old")), now).exit_code == 0


def test_a_baseline_never_hides_a_failing_runtime():
    broken = result(Report(sanitizer="runtime", kind="runtime-not-first"))
    assert api.apply_baseline(broken, broken).exit_code == 3


@pytest.mark.parametrize(
    "run", [model.RunInfo(sanitizers=("leak",)), model.RunInfo(sanitizers=("address",), complete=True)]
)
def test_only_a_run_that_looked_proves_a_fix(run):
    now = api.apply_baseline(Result(runs=(run,)), result(leak("f")))
    assert (now.fixed, len(now.notes)) == ((), 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_round_trip(encoding):
    before = result(error("f:1", tests=("é ##[x]",)), error("f:2"), leak("g"))
    assert decode(encode(before).decode().encode(encoding), "f.json") == before


def test_a_minimal_document_with_unknown_fields_loads_and_keeps_its_id():
    finding = {"id": "3f9a1c2b7d10", "sanitizer": "address", "kind": "segv", "novel": 1}
    loaded = api.merge([decode(json.dumps({"schema": 1, "findings": [finding]}).encode(), "f.json")] * 2)
    written = json.loads(encode(loaded))["findings"][0]
    assert [written[name] for name in ("id", "count", "function", "bytes")] == ["3f9a1c2b7d10", 2, None, None]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'{"schema": 1,\n"findings": [,]}', "f.json:2: not valid JSON"),
        (b"", "f.json:1"),
        (b"{}", "not a findings.json"),
        (b'{"schema": 2, "findings": []}', "format 2"),
        (b'{"schema": 1, "findings": [{"id": 3}]}', r"findings\[0\]"),
        (b"[" * 100_000, "not valid JSON"),
    ],
    ids=range(6),
)
def test_bad_json_names_the_file(data, words):
    with pytest.raises(api.ConfigError, match=words):
        decode(data, "f.json")
