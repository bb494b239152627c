"""Calls of what no test called, with the values that others took."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, islice, product

from ....probe.calls.model import Call, Callable, Step, Value, code
from ....probe.calls.source import OPERATORS, expression
from ...calls.inside.trials import NOTES, Line, Outcome, Trial
from .uses import Held, Uses, line, lines, renamed, trial

RESULT = "result"
_ONE, _TEXT, _BYTES, _NONE = (Value("literal", data) for data in (1, "ab", b"ab", None))
_COMMON = (_ONE, _TEXT, _BYTES, Value("list", None, (_ONE, _ONE)), Value("function"), _NONE)
_OTHERS = (
    *(Value("literal", 0), Value("literal", 1.5), Value("tuple", None, (_ONE, _TEXT)), Value("tuple")),
    *(Value("dict", None, (_TEXT, _ONE)), Value("bytearray", b"ab"), Value("BytesIO", b"ab")),
    *(Value("list", None, (Value("tuple", None, (_TEXT, _ONE)),)), code("object()")),
)
_NO_ARGUMENT = (
    "len", "repr", "str", "hash", "bool", "iter", "next", "int", "float", "index", "neg", "pos", "abs",
    "invert",
)  # fmt: skip
_ONE_ARGUMENT = (
    "__getitem__",
    "__delitem__",
    "__contains__",
    *OPERATORS,
    *(f"__{side}{name[2:]}" for name in OPERATORS for side in "ri"),
)
_MOST_BORROWED, _MOST_CLASSES = 24, 8
_MOST_KEPT = 2


def guesses(uses: Uses, one: Callable) -> Iterator[Trial]:
    """Each trial's key is its call."""
    is_member = one.form in ("method", "attribute")
    held = uses.holder(one.owner) if is_member else Held((), "", {}, "")
    if held is None:
        return
    receiver = Value("object", held.variable) if is_member else None
    form = "get" if one.form == "attribute" else one.form
    is_in_place = one.target in _ONE_ARGUMENT and one.target[2] == "i"
    result = RESULT * (one.target not in ("__setitem__", "__delitem__") and not is_in_place)
    noting = (Line(f"{NOTES}.append(type({RESULT}).__name__)"),) * bool(result)
    choices = [(values, held) for values in _arguments(uses, one, receiver)]
    choices += _with_objects(uses, held) if len(choices) > 1 else ()
    for values, made in choices:
        step = Step(one.name, form, one.target, receiver, values, result=result)
        call = Call(step, made.steps, classes=dict(made.classes), is_exact=False)
        yield trial(call, lines(made.steps), line(step), noting, "no test makes this call", key=call)


def _with_objects(uses: Uses, held: Held) -> Iterator[tuple[tuple[Value, ...], Held]]:
    """An object of each class as the argument, with the steps that make it too."""
    for other in islice(filter(None, map(uses.holder, uses.recording.classes)), _MOST_CLASSES):
        free = (
            name
            for number in count(1)
            if (name := f"given{number if number > 1 else ''}") not in held.classes
        )
        names = dict(zip(other.classes, free, strict=False))
        steps = (*held.steps, *(renamed(step, names) for step in other.steps))
        classes = held.classes | {names[name]: kind for name, kind in other.classes.items()}
        yield (Value("object", names[other.variable]),), held._replace(steps=steps, classes=classes)


def best(uses: Uses, tried: list[tuple[Call, Outcome]]) -> list[Call]:
    """Those that were taken, or else those that got furthest."""

    def refusal(call: Call, outcome: Outcome) -> str:
        return outcome.raised.get(len(call.before), "")

    sound = [pair for pair in tried if pair[1].is_sound]
    taken = [pair for pair in sound if not refusal(*pair)] or [
        pair for pair in sound if refusal(*pair) not in ("TypeError", "NameError")
    ][:1]
    by_count = {len(pair[0].step.arguments): pair for pair in reversed(taken)}
    fewest = min(by_count, default=0)
    chosen = [by_count[size] for size in sorted(by_count) if size <= fewest + 1][:_MOST_KEPT]
    return [_with_result(uses, call, outcome, refusal(call, outcome)) for call, outcome in chosen]


def _with_result(uses: Uses, call: Call, outcome: Outcome, raised: str) -> Call:
    kind = next((note for note in outcome.notes if isinstance(note, str)), "")
    made = [name for name in uses.recording.classes if name.rpartition(".")[2] == kind]
    made = [call.step.callable] if call.step.form == "construct" and made else made
    if not made:
        return call._replace(step=call.step._replace(result="", raised=raised))
    name = next(
        name for name in ("obj", "part", *(f"part{n}" for n in range(2, 99))) if name not in call.classes
    )
    return call._replace(step=call.step._replace(result=name), classes=call.classes | {name: made[0]})


def _arguments(uses: Uses, one: Callable, receiver: Value | None) -> Iterator[tuple[Value, ...]]:
    if one.form == "attribute" or one.target[2:-2] in _NO_ARGUMENT:
        yield ()
        return
    near = sorted(uses.calls.items(), key=lambda item: uses.recording.callables[item[0]].owner != one.owner)
    taken = [call.step for _, calls in near for call in calls[:2] if call.is_exact]
    usable = (
        step.arguments
        for step in taken
        if step.arguments and all(value.kind != "object" for _, value in step.walk())
    )
    borrowed = list({repr(values): values for values in usable}.values())[:_MOST_BORROWED]
    singles = {
        expression(value): value
        for value in (*filter(None, [receiver]), *(values[0] for values in borrowed), *_COMMON, *_OTHERS)
    }
    if one.target in _ONE_ARGUMENT:
        yield from ((value,) for value in singles.values())
        return
    yield ()
    yield from (values for values in borrowed if len(values) > 1)
    yield from ((value,) for value in singles.values())
    yield from product((*filter(None, [receiver]), *_COMMON[:4]), _COMMON[:5])
    yield from ((value,) * 3 for value in (_NONE, _ONE, _TEXT))
    yield from ((value, _ONE, _ONE) for value in _COMMON[1:4])
    yield (_ONE,) * 4
