"""Pairs, blame, grouping and field names, without a compiler."""

import random

import pytest

from toolchain.checks.races import blame
from toolchain.checks.races.causes import one_per_lock
from toolchain.checks.races.fields import field_of
from toolchain.checks.races.inside.events import PairsTried, ThreadsAsked
from toolchain.checks.races.judge import rule
from toolchain.checks.races.pairing import Use, apart, beside_changes, sharing, uses_of
from toolchain.checks.races.plan import Plan
from toolchain.checks.races.scripts import calls_in, script_of
from toolchain.findings.model import Frame, Report, Result, RunInfo, Stack
from toolchain.probe.calls.model import Call, Callable, Class, Recording, Step, Value
from toolchain.record.model import Record

pytestmark = pytest.mark.quick


def own(function, line=1):
    return Frame(function=function, file="m.c", line=line, module="m.so")


def cpython(function, module="python"):
    return Frame(function=function, origin="interpreter", module=module)


GLUE = Frame(function="pybind11::detail::get_internals", origin="dependency", glue=True, module="m.so")


def race(one, other, accesses=("write", "write"), **details):
    stacks = Stack(role="access", frames=tuple(one)), Stack(role="previous-access", frames=tuple(other))
    details |= {"access": accesses[0], "previous_access": accesses[1]}
    return Report(sanitizer="thread", kind="data-race", stacks=stacks, details=details)


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        ([own("f")], None),
        ([Frame(function="memcpy", origin="sanitizer"), own("f")], None),
        ([cpython("Py_SIZE", "m.so"), own("f")], None),
        ([cpython("_PyDict_Next"), cpython("PyDict_Next"), own("f")], None),
        ([cpython("list_repr"), cpython("PyObject_Repr"), own("f")], blame.ELSEWHERE),
        ([cpython("PyUnicode_IS_ASCII", "m.so"), own("f")], blame.ELSEWHERE),
        ([Frame(function="deflate", origin="dependency", module="libz.so"), own("f")], blame.ELSEWHERE),
        ([GLUE, own("f")], blame.IN_BINDING),
    ],
)
def test_the_project_is_blamed_only_for_its_own_access(frames, reason):
    assert blame.excuse(race([cpython("list_clear")], frames)) == reason


def test_one_class_is_one_finding_and_its_statics_another():
    reports = [
        race([own("get", 9)], [own("put", 2)], ("read", "write"), cause="object m.Box"),
        race([own("put", 2)], [own("put", 2)], cause="object m.Box"),
        race([own("mark", 5)], [own("mark", 5)], cause="object m.Box"),
        race([own("name", 7)], [own("name", 7)], cause="object m.Box", variable="buffer"),
        race([own("pool", 12)], [own("pool", 12)], cause="object m.Box"),
        race([own("pool", 12)], [own("pool", 12)], cause="nothing"),
        race([own("bump", 20)], [own("bump", 20)], cause="object m.Counter"),
    ]
    for seed in range(10):
        random.Random(seed).shuffle(reports)
        counts = {finding.function: finding.count for finding in one_per_lock(reports)}
        assert counts == {"put": 3, "name": 1, "pool": 2, "bump": 1}


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ([("    self->size += n;", 16), ("return self->items[self->size - 1];", 26)], "size"),
        ([("return ++ticks;", 8)] * 2, "ticks"),
        ([("items.push_back(x);", 7), ("return items.size();", 14)], "items"),
        ([("Py_XSETREF(self->title, value);", 1)] * 2, "title"),
        ([("self.level += 1  # self.other", None)] * 2, "level"),
        ([("memcpy(self->to, self->from, n);", 1)] * 2, None),
        ([("self->a = 1;", 9), ("return self->b;", 14)], None),
        ([], None),
    ],
)
def test_a_field_is_named_only_if_the_lines_agree(lines, name):
    assert field_of(lines) == name


def test_a_field_is_a_word_of_its_lines_whatever_they_hold():
    pieces = ["self", "->", ".", "a", "bb", "[", "]", "(", ")", "=", "++", " ", '"', "/*", "*", "é", "::"]
    chance = random.Random(1)
    for _ in range(3000):
        lines = [
            ("".join(chance.choices(pieces, k=chance.randrange(12))), chance.randrange(15)) for _ in "12"
        ]
        name = field_of(lines)
        assert name is None or any(name in text for text, _ in lines)


def box_call(target, *arguments, before=(), classes=None):
    made = Step("m.Box", "construct", "m.Box", result="box")
    step = Step(f"m.Box.{target}", "method", target, Value("object", "box"), arguments)
    return Call(step, (made, *before), test=f"test_{target}", classes={"box": "m.Box", **(classes or {})})


def test_two_calls_share_one_object_and_nothing_else():
    key = Step("m.Key", "construct", "m.Key", result="key")
    put = box_call("put", Value("object", "key"), before=[key], classes={"key": "m.Key"})
    get = box_call("get", Value("object", "key"), before=[key, put.step], classes={"key": "m.Key"})
    trial = sharing(Use(put, "box"), Use(get, "box")).trial
    assert trial.setup == ("box = m.Box()", "key = m.Key()", "key2 = m.Key()")
    assert (trial.first, trial.second) == ("box.put(key)", "box.get(key2)")
    assert [use.class_name for use in uses_of(get)] == ["m.Box", "m.Key"]
    assert apart(put, put).trial.second == "box2.put(key2)"


def test_an_operator_in_place_binds_no_name():
    use = Use(box_call("__iadd__", Value("literal", 1)), "box")
    pair = sharing(use, use)
    assert pair.trial.first == "box.__iadd__(1)"
    assert calls_in(script_of(pair, ["m"], {}, is_gil_needed=False).text) == ["box.__iadd__(1)"] * 2


def test_a_nested_container_is_changed_too():
    call = box_call("fill", Value("tuple", None, (Value("bytearray", b"ab"),)))
    pairs = [pair.trial for pair, _ in beside_changes(call, has_safe_bytearray=True)]
    assert (pairs[-1].first, pairs[-1].second) == ("box.fill((data,))", "data.clear()")
    assert not list(beside_changes(call, has_safe_bytearray=False))


def test_what_is_not_for_sharing_is_tried_only_apart():
    call = box_call("fill", Value("list", None, (Value("literal", 1),)))
    fill = Callable("m.Box.fill", "method", "fill", "m.Box", calls=(call,))
    recording = Recording({fill.name: fill}, {"m.Box": Class("m.Box", "m.Box")})

    def causes(*patterns):
        return {pair.cause for pair in Plan(recording, patterns, has_safe_bytearray=True).beside_themselves()}

    assert causes() == {"nothing", "object m.Box", "argument list"}
    assert causes("Box") == {"nothing", "argument list"}
    assert causes("m.Box", "list") == {"nothing"}


def judged(event):
    record = Record(other_events={event.tag: [vars(event)]})
    return rule(record, Result(runs=(RunInfo(checks=("races",)),)))


@pytest.mark.parametrize("has_gil", [True, False])
def test_threads_is_no_check_for_races(has_gil):
    (note,) = judged(ThreadsAsked(has_gil=has_gil)).notes
    assert "no check for races" in note and "--races" in note and ("without the GIL" in note) == has_gil


@pytest.mark.parametrize(
    "account",
    [PairsTried(callables=1, left={"m.f": "it dies"}), PairsTried(callables=1, failure="got no report.")],
)
def test_trying_nothing_is_not_a_pass(account):
    result = judged(account)
    assert result.exit_code == 3 and not result.runs[0].checks
