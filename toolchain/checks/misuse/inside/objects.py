"""Objects that are not initialised, are used in an order that no test chose, or change under an iterator."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from ....probe.calls.model import Call, Class, Value, code
from ....probe.calls.source import arguments
from ...calls.inside.trials import Line, Trial
from .events import AGAIN, BARE, BARE_IN_PYBIND11
from .uses import Held, Use, Uses, line, lines, named, rebound, receiver_of, repeated, trial

_SETTINGS = ("None", "-1", "2**63 - 1", "'ab'", "[]", "object()", "'\\ud800'", "0")
_COPIES = {
    "copy.copy({})": "a copy",
    "copy.deepcopy({})": "a deep copy",
    "pickle.loads(pickle.dumps({}))": "an unpickled copy",
}
_ANY_OBJECT = ("repr({})", *_COPIES, "gc.get_referents({})", "{0} == {0}")
_ANY_ATTRIBUTE = ("__doc__", "__module__", "__name__", "__dict__", "__annotations__")
_MOST_PAIRS = 2000
_MOST_PARTS = 10


def settings(uses: Uses, kind: Class) -> Iterator[Trial]:
    """Each attribute deleted and set. The key has what `misused` needs, if that was allowed."""
    held = uses.holder(kind.name)
    members = uses.recording.members(kind.name) if held else []
    for setter in [one for one in members if one.target == "__setattr__"]:  # which may know any name
        members += [setter._replace(form="attribute", target=name) for name in _ANY_ATTRIBUTE]
    for member in members:
        if held and member.form == "attribute" and member.target.isidentifier():
            place = f"{{0}}.{member.target}"
            for text in (f"del {place}", *(f"{place} = {value}" for value in (*_SETTINGS, "{0}"))):
                what = (
                    "deleted"
                    if text.startswith("del")
                    else f"set to {text.partition(' = ')[2].format('the object itself')}"
                )
                words, cause = (
                    f"{member.target} was {what}",
                    f"attribute: {member.owner}.{member.target} {what.split()[0]}",
                )
                varied = Line(text.format(held.variable), member.name)
                yield Trial(
                    (*lines(held.steps), varied),
                    len(held.steps),
                    member.name,
                    words,
                    held.test,
                    cause,
                    (kind.name, text),
                )


def misused(uses: Uses, kind: Class, allowed: list[Trial]) -> Iterator[Trial]:
    """`allowed` are those of `settings` that raised nothing."""
    held = uses.holder(kind.name)
    yield from _not_initialised(uses, kind, held)
    if held and held.classes.get(held.variable) == kind.name:
        calls = [call for call in uses.of_members(kind.name) if call.classes.get(call.subject) == kind.name]
        yield from _subclassed(uses, kind)
        yield from _initialised_again(uses, kind, held, calls)
        yield from _after_settings(calls, allowed)
        yield from _copies(uses, kind, held)
        yield from _in_pairs(uses, kind, calls)
        yield from _outlived(uses, kind, held, calls)


def _then_each_use(uses: Uses, kind: Class, variable: str, first: Trial) -> Iterator[Trial]:
    yield first
    for use in uses.on(kind.name, variable):
        yield first._replace(
            lines=(*first.lines, *use.lines), callable=use.step.callable, key=(first.cause, use.step.callable)
        )
    for text in (*_ANY_OBJECT, *["bytes(memoryview({}))"] * kind.exports_buffer):
        yield first._replace(
            lines=(*first.lines, Line(text.format(variable), kind.name)), key=(first.cause, text)
        )


def _constructions(uses: Uses, kind: Class) -> list[Call]:
    return [
        call
        for call in uses.calls.get(kind.name, ())
        if call.step.form == "construct" and not call.step.raised
    ]


def _not_initialised(uses: Uses, kind: Class, held: Held | None) -> Iterator[Trial]:
    made = held.classes[held.variable] if held and not kind.expression else kind.name  # perhaps a subclass
    cause = BARE_IN_PYBIND11 if kind.library == "pybind11" else f"{BARE} {made}"
    name, words = kind.expression, "the object was made by __new__ alone"
    starts: list[tuple[tuple[Line, ...], str, str]] = []
    if name:
        starts.append(((), f"{name}.__new__({name})", words))
    elif held:
        starts.append(((*lines(held.steps), Line(f"cls = type({held.variable})")), "cls.__new__(cls)", words))
    for call in _constructions(uses, kind)[:1] if not kind.library else ():
        before, given = lines(call.before), arguments(call.step)
        if given:
            starts.append((before, f"{name}.__new__({name}, {given})", words))
        if kind.is_subclassable:
            subclass = Line(f"class Sub({name}):\n    def __init__(self, *args, **kwargs):\n        pass")
            starts.append(((*before, subclass), f"Sub({given})", "a subclass did not call __init__"))
    for before, making, words in starts:
        first = Trial(
            (*before, Line(f"bare = {making}", kind.name)),
            len(before),
            kind.name,
            words,
            held.test if held else "",
            cause,
        )
        # It is that library's fault, whatever comes next.
        yield from islice(
            _then_each_use(uses, kind, "bare", first), 4 if kind.library == "pybind11" else None
        )


def _subclassed(uses: Uses, kind: Class) -> Iterator[Trial]:
    for call in _constructions(uses, kind)[: kind.is_subclassable]:
        before = (*lines(call.before), Line(f"class Sub({kind.expression}):\n    pass"))
        varied = Line(f"sub = Sub({arguments(call.step)})", kind.name)
        first = trial(call, before, varied, (), "the object is of a subclass", f"{kind.name} subclassed")
        yield from _then_each_use(uses, kind, "sub", first)
        yield first._replace(
            lines=(*first.lines, Line("sub.itself = sub"), Line("del sub"), Line("gc.collect()"))
        )


def _interposed(call: Call, set_up: tuple[Line, ...], varied: Line, words: str, cause: str) -> Trial:
    """In the call's own test, so that its arguments suit the object."""
    return trial(
        call,
        (*lines(call.before), *set_up),
        varied,
        lines((call.step, *call.after[:2])),
        words,
        cause,
        (cause, call.step.callable),
    )


def _refused(use: Use) -> Iterator[Use]:
    """The same call with arguments that it will not take."""
    step = use.step
    for index in range(min(len(step.values), 4)):
        yield use._replace(step=step.replaced((index,), code("object()")))
    for index, value in enumerate(step.values[:2]):
        if value.kind in ("list", "tuple") and value.items:
            yield use._replace(
                step=step.replaced((index,), value._replace(items=(*value.items, code("object()"))))
            )
        elif type(value.data) is int:
            yield use._replace(step=step.replaced((index,), Value("literal", -1)))


def _initialised_again(uses: Uses, kind: Class, held: Held, calls: list[Call]) -> Iterator[Trial]:
    def ways(variable: str) -> Iterator[tuple[Use, str]]:
        each = list(uses.initialisers(kind.name, variable))
        yield from ((use, "was called again") for use in each[:3])
        for use in each[:1]:
            yield (
                use._replace(step=use.step._replace(keywords=(("no_such", Value("literal", 1)),))),
                "was called again, and failed",
            )
        for use in sorted(each, key=lambda use: -len(use.step.values))[:1]:
            yield from ((other, "was called again, and failed") for other in _refused(use))

    for call in _constructions(uses, kind):  # with its own arguments, each of which it may then leak
        again = call.step._replace(
            form="method", target="__init__", receiver=Value("object", call.subject), result=""
        )
        yield trial(
            call,
            lines((*call.before, call.step)),
            line(again),
            lines(call.after),
            "__init__ was called again",
            f"{AGAIN} {kind.name}",
        )
    for index, (use, words) in enumerate(ways(held.variable)):
        words, cause = f"__init__ {words}", f"{AGAIN} {kind.name}{' in vain' * words.endswith('failed')}"
        before = (*lines(held.steps), *use.set_up)
        first = Trial((*before, line(use.step)), len(before), kind.name, words, held.test, cause)
        yield from _then_each_use(uses, kind, held.variable, first) if index == 0 else [first]
        yield first._replace(lines=(*first.lines, *next(ways(held.variable))[0].lines))
        for call in calls:
            own = next(islice(ways(call.subject), index, None))[0]
            yield _interposed(call, own.set_up, line(own.step), words, cause)


def _after_settings(calls: list[Call], allowed: list[Trial]) -> Iterator[Trial]:
    for setting in allowed:
        text = setting.key[1]  # type: ignore[index]
        for call in calls:
            varied = Line(text.format(call.subject), setting.callable)
            yield _interposed(call, (), varied, setting.varied, setting.cause)


def _copies(uses: Uses, kind: Class, held: Held) -> Iterator[Trial]:
    for making, words in _COPIES.items():
        steps = (
            *lines(held.steps),
            Line(f"twin = {making.format(held.variable)}", kind.name),
            Line(f"del {held.variable}"),
        )
        first = Trial(
            steps,
            len(held.steps),
            kind.name,
            f"{words} outlived its original",
            held.test,
            f"{kind.name} copied",
        )
        yield from _then_each_use(uses, kind, "twin", first)


def _in_pairs(uses: Uses, kind: Class, calls: list[Call]) -> Iterator[Trial]:
    most = max(_MOST_PAIRS // (len(calls) * 2 or 1), 8)
    for call in calls:
        for rank, use in enumerate(uses.changes(kind.name, call.subject, most)):
            if use.step.target == "__init__":
                continue
            yield _interposed(
                call,
                use.set_up,
                line(use.step),
                f"{named(call.step)} came after {use.name}",
                f"order: after {use.step.callable}",
            )
            for failing in islice(_refused(use), 1 if rank < 12 else 0):
                words = f"{named(call.step)} came after {use.name} had failed"
                yield _interposed(
                    call, use.set_up, line(failing.step), words, f"order: after {use.step.callable}"
                )
        if call.step.form == "method":
            use = rebound(call, call.subject)
            varied = Line(repeated(use, 300), call.step.callable)
            yield trial(
                call,
                (*lines(call.before), *use.set_up),
                varied,
                lines(call.after),
                f"{use.name} was called 300 times",
            )


def _outlived(uses: Uses, kind: Class, held: Held, calls: list[Call]) -> Iterator[Trial]:
    """An iterator, a view or another part of an object, which is used after the object has changed or gone."""
    parts: list[tuple[Held, Line, str, list[tuple[Line, ...]]]] = []
    if kind.exports_buffer:
        parts.append(
            (
                held,
                Line(f"view = memoryview({held.variable})", kind.name),
                "a memoryview",
                [(Line("bytes(view)"),)],
            )
        )
    for call in calls:
        made = call.classes.get(call.step.result, "")
        is_iterator = (
            any(member.target in ("__next__", "__iter__") for member in uses.recording.members(made))
            if made
            else False
        )
        if call.step.target == "__iter__" or (made and made != kind.name):
            making = line(call.step._replace(result="part"))
            drained = [(Line("list(itertools.islice(part, 1000))", call.step.callable),)] * (
                is_iterator or not made
            )
            others = [use.lines for use in uses.on(made, "part")[: 6 if drained else 12]] if made else []
            parts.append(
                (
                    Held(call.before, receiver_of(call.step), call.classes, call.test),
                    making,
                    f"the result of {named(call.step)}",
                    [*drained, tuple(one for each in others for one in each)],
                )
            )
    for owner, making, what, endings in parts[:_MOST_PARTS]:
        changes = uses.changes(kind.name, owner.variable)
        ways: list[tuple[tuple[Line, ...], Line, str]] = [((), Line(f"del {owner.variable}"), "its owner")]
        ways += [(use.set_up, line(use.step), use.name) for use in changes]
        ways += [
            (use.set_up, Line(repeated(use), use.step.callable), use.name)
            for use in changes[:12]
            if use.step.arguments and use.step.target != "__init__"
        ]
        starts: list[tuple[Line, ...]] = [(making,)]
        starts += [(making, Line("next(part)", making.callable))] * (len(endings) > 1)
        for start in starts:
            for set_up, change, name in ways:
                before = (*lines(owner.steps), *set_up, *start)
                for ending in filter(None, endings):
                    cause = (
                        f"order: {making.callable} outlived"
                        if "memoryview" not in what
                        else f"{change.callable} viewed"
                    )
                    yield Trial(
                        (*before, change, *ending),
                        len(before),
                        change.callable or making.callable,
                        f"{what} outlived {name}",
                        owner.test,
                        cause,
                    )
