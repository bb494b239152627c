"""Arguments whose methods raise, answer wrongly, or change what native code is working on.

A spy goes first, to learn which methods are asked for. Only those are varied.
"""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ....probe.calls.model import Call, Callable, Path, Step, Value, code
from ....probe.calls.source import expression, is_atom, statement
from ...calls.inside.trials import HOLE, NOTES, Line, Outcome, Trial
from .events import AGAIN
from .uses import Use, Uses, line, lines, rebound, receiver_of, repeated, trial
from .values import kind_of, paths, slot

SPY = "_spy"
# With their parameters, and what they would give for the value that they stand in for.
_METHODS = {
    **{
        f"__{name}__": ("", f"{name}({{}})")
        for name in ("int", "float", "bool", "len", "iter", "hash", "str", "repr")
    },
    **{
        f"__{name}__": ("other", f"{{}} {sign} other")
        for name, sign in (("eq", "=="), ("ne", "!="), ("lt", "<"), ("gt", ">"))
    },
    "__index__": ("", "{}"),
    "__getitem__": ("key", "{}[key]"),
    "__contains__": ("key", "key in {}"),
    "__buffer__": ("flags", "memoryview({})"),
    "__call__": ("*args, **kwargs", "{}(*args, **kwargs)"),
}
_NAMED = (
    "keys", "items", "values", "get", "lower", "encode", "read", "readinto", "readline", "write", "seek",
    "tell",
)  # fmt: skip
_BASES = {"BytesIO": "io.BytesIO", "StringIO": "io.StringIO"} | {
    name: name for name in ("str", "bytes", "int", "float", "list", "tuple", "dict")
}
_ANSWERS = {
    "__len__": ("0", "1000", "2**62"),
    "__iter__": ("iter([])", "iter([None] * 1000)"),
    "__str__": ("'\\ud800'",),
    "__repr__": ("'\\ud800'",),
    "__eq__": ("True", "False"),
    "read": ("b'a' * 70000", "'a' * 70000", "b''", "None", "bytearray(b'a')"),
    "readinto": ("2**31 - 1", "-1", "None"),
    "items": ("[None]", "[()]", "[[1, 2, 3]]", "[['a', 1]]", "None"),
    "keys": ("[None]", "None"),
}
_ANY_ANSWER = ("None", "object()", "-1", "2**63 - 1", "'\\ud800'", "b'ab'", "[]", "()")
_TRUE_TO_TYPE = (
    "__hash__",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "__buffer__",
)  # CPython checks these itself
_MOST_CHANGES, _MOST_METHODS, _MOST_TRIGGERS = 8, 4, 12


class Spied(NamedTuple):
    call: Call
    path: Path
    value: Value
    base: str  # of the spy's class; empty for one that only behaves like the value
    later: tuple[tuple[Line, ...], ...]  # what followed the call


def spy(value: Any, is_subclass: bool, notes: list[Any]) -> Any:
    def noting(name: str) -> Any:
        def method(self: Any, *args: Any, **keywords: Any) -> Any:
            notes.append(name)
            plainly = {"__buffer__": memoryview, "__bool__": bool}.get(name)
            return plainly(value) if plainly else getattr(value, name)(*args, **keywords)

        return method

    def missing(self: Any, name: str) -> Any:
        notes.append(f".{name}")
        raise AttributeError(name)

    own = {name for base in type(value).__mro__ for name, member in vars(base).items() if member is not None}
    own |= set() if is_subclass else {"__bool__", *["__buffer__"] * isinstance(value, bytes | bytearray)}
    has = [name for name in (*_METHODS, *_NAMED) if name in own]
    members = {name: noting(name) for name in has} | {
        "__getattr__": missing,
        "__del__": lambda self: notes.append("__del__"),
    }
    kind = type("Spy", (type(value),) * is_subclass, members)
    return kind(value.getvalue() if isinstance(value, io.IOBase) else value) if is_subclass else kind()  # type: ignore[attr-defined]


def spies(uses: Uses, one: Callable) -> Iterator[Trial]:
    turns: Counter[object] = Counter()
    for call in uses.calls.get(one.name, ()):
        before, owner = lines(call.before), call.classes.get(call.subject)
        for path, value in paths(call.step):
            sort = slot(call.step, path), len(path), kind_of(value)
            turns[sort] += 1
            if turns[sort] > 2 or value.kind == "object":
                continue
            later = tuple((line(step),) for step in call.after)
            later += (
                tuple(use.lines for use in reversed(uses.on(owner, call.subject)[:30]))
                if owner and turns[sort] == 1
                else ()
            )
            base = _BASES.get(kind_of(value), "")
            for base in [base] if "IO" in base else dict.fromkeys(["", base]):  # noqa: B020
                varied = Line(
                    statement(call.step.replaced(path, code(HOLE))),
                    one.name,
                    f"{SPY}({expression(value)}, {bool(base)}, {NOTES})",
                )
                yield trial(
                    call,
                    before,
                    varied,
                    tuple(each for group in later for each in group),
                    "",
                    key=Spied(call, path, value, base, later),
                )


def meddling(uses: Uses, probe: Trial, outcome: Outcome, turns: Counter[object]) -> Iterator[Trial]:
    """What follows from one spy's notes."""
    spied: Spied = probe.key  # type: ignore[assignment]
    groups = {probe.at: (), **dict(enumerate((group for group in spied.later for _ in group), probe.at + 1))}
    asked: dict[str, tuple[Line, ...]] = {}
    number, is_kept = 0, True
    for note in outcome.notes:
        if isinstance(note, int):
            number = note
        elif note == "__del__":
            is_kept = number > probe.at
        elif not note.startswith(".__") or note == ".__json__":
            asked.setdefault(note, groups.get(number, ()))
    is_kept &= probe.at not in outcome.raised and bool(spied.call.subject)
    where = slot(spied.call.step, spied.path)
    for name in [*asked][:_MOST_METHODS] + ["__del__"] * is_kept:
        sort = probe.callable, where, name
        turns[sort] += 1
        if turns[sort] <= (1 if name == "__del__" else 2):
            yield from _Meddler(
                uses, spied, [one for one in asked if one[0] != "."], name.lstrip("."), asked.get(name, ())
            ).trials()


class _Meddler:
    def __init__(
        self, uses: Uses, spied: Spied, asked: list[str], name: str, trigger: tuple[Line, ...]
    ) -> None:
        self.uses, self.spied, self.asked, self.name, self.trigger = uses, spied, asked, name, trigger
        self.call, self.where = spied.call, slot(spied.call.step, spied.path)
        self.is_function = name == "__call__" and not spied.base
        making = "meddle" if self.is_function else f"Odd({_content(spied.value) * bool(spied.base)})"
        self.step = self.call.step.replaced(spied.path, code(making))
        self.who = self.where if self.is_function else f"{name} of {self.where}"

    def trials(self) -> Iterator[Trial]:
        call, name = self.call, self.name
        after = (*self.trigger, *lines(call.after))
        if name != "__del__":
            yield self._trial((), "raise ValueError", self.step, after, "raises", "raises")
            second = "calls.append(1)\nif len(calls) > 1:\n    raise ValueError"
            yield self._trial(
                (Line("calls = []"),), second, self.step, after, "raises the second time", "raises"
            )
            for answer in () if name in _TRUE_TO_TYPE else _ANSWERS.get(name, _ANY_ANSWER):
                definition = Line(self._definition("", HOLE), call.step.callable, answer)
                words = f"{self.who} returns {answer}"
                yield trial(
                    call,
                    (*lines(call.before), definition),
                    line(self.step),
                    after,
                    words,
                    f"{call.step.callable} {name} answers",
                )
            yield from self._changing_arguments(after)
        yield from self._changing_objects(after)

    def _trial(
        self,
        set_up: tuple[Line, ...],
        action: str,
        step: Step,
        after: tuple[Line, ...],
        words: str,
        cause: str,
        hoisted: tuple[Line, ...] = (),
    ) -> Trial:
        call = self.call
        definition = Line(
            self._definition(HOLE, "" if action == "raise ValueError" else self._answer(self.name)),
            call.step.callable,
            action,
        )
        before = (*lines(call.before), *set_up, definition, *hoisted)
        return trial(call, before, line(step), after, f"{self.who} {words}", f"{call.step.callable} {cause}")

    def _changing_arguments(self, after: tuple[Line, ...]) -> Iterator[Trial]:
        path = self.spied.path
        for index, value in enumerate(self.step.values):
            is_around = index == path[0]
            if (is_around and len(path) == 1) or (
                value.kind not in ("list", "dict", "set", "bytearray") and not is_around
            ):
                continue
            step, hoisted = self.step.replaced((index,), code("data")), (Line(f"data = {expression(value)}"),)
            for target, kind in _containers("data", value, path[1:-1] if is_around else ()):
                growth = {"dict": "update(dict.fromkeys(map(str, range(300))))", "set": "update(range(300))"}
                actions = {"clear()": "empties", growth.get(kind, "extend(bytes(300))"): "enlarges"}
                for action, verb in actions.items():
                    whom = "the container that holds it" if is_around else slot(step, (index,))
                    # Once only: a container that keeps growing is never done with.
                    guard = f"if len({target}) < 300:\n    " * (verb == "enlarges")
                    yield self._trial(
                        (),
                        f"{guard}{target}.{action}",
                        step,
                        after,
                        f"{verb} {whom}",
                        "changes an argument",
                        hoisted,
                    )

    def _changing_objects(self, after: tuple[Line, ...]) -> Iterator[Trial]:
        call = self.call
        others = [value.data for value in call.step.values if value.kind == "object"]
        for variable in dict.fromkeys(
            filter(
                None,
                (
                    call.subject if receiver_of(call.step) or self.trigger or self.name == "__del__" else "",
                    *others[:1],
                ),
            )
        ):
            changes = self.uses.changes(call.classes[variable], variable, _MOST_CHANGES)
            itself = [rebound(call, variable)] if variable == receiver_of(call.step) else []
            changes = [use for use in changes if (use.step.target, self.name) != ("__init__", "__del__")]
            actions = [(use, use.action) for use in (*changes, *itself)]
            actions += [
                (use, repeated(use))
                for use in (*itself, *changes)
                if use.step.arguments and use.step.target != "__init__"
            ][:2]
            for ending in self._triggers(variable, itself) if self.name == "__del__" else [after]:
                for use, action in actions[:4] + actions[-2:] if self.name == "__del__" else actions:
                    whom = "the same object" if variable == call.subject else "another argument"
                    words = f"calls {use.name} on {whom}"
                    set_up = use.set_up
                    if use.step.values and self.name != "__del__":  # it may well ask for this method in turn
                        set_up, action = (*set_up, Line("busy = []")), _unless_busy(action)
                    one = self._trial(set_up, action, self.step, ending, words, "")
                    kind = (
                        call.classes[variable],
                        *self.uses.recording.classes[call.classes[variable]].bases,
                    )[-1]
                    is_again = use.step.target == "__init__"
                    yield one._replace(
                        cause=f"{AGAIN} {kind}" if is_again else f"re-entry: {kind} from {self.name}"
                    )
        if call.step.form == "function" and self.name != "__del__" and not call.before:
            again = Use((), call.step).action
            yield self._trial((), again, self.step, after, "makes the same call again", "re-entered")

    def _triggers(self, variable: str, itself: list[Use]) -> Iterator[tuple[Line, ...]]:
        """What may make the object let go of what it holds."""
        name = self.call.classes[variable]
        looks = tuple(
            one for use in self.uses.on(name, variable)[:8] if not use.step.arguments for one in use.lines
        )
        for use in (*itself, *self.uses.changes(name, variable, _MOST_TRIGGERS)):
            same_key = self.call.step.arguments[:1] if self.spied.path[0] and use.step.arguments else ()
            with suppress(IndexError):
                step = (
                    use.step.replaced((0,), same_key[0])
                    if same_key and same_key[0].kind == "literal"
                    else use.step
                )
                yield (*use.set_up, line(step), *looks)
        for use in itself:
            yield (*use.set_up, Line(repeated(use), use.step.callable), *looks)

    def _answer(self, name: str) -> str:
        value = expression(self.spied.value)
        if name == "__del__" or name not in self.asked:
            return ""
        if self.spied.value.kind == "function" and name == "__call__":
            return ""
        parameters, form = _METHODS.get(name, ("*args", f"{{}}.{name}(*args)"))
        if self.spied.base:
            return f"super().{name}({parameters})" if name != "__bool__" else "True"
        return form.format(value if is_atom(value) else f"({value})")

    def _definition(self, action: str, answer: str) -> str:
        def function(name: str, body: list[str]) -> str:
            parameters = _METHODS.get(name, ("" if name == "__del__" else "*args",))[0]
            head = (
                f"def meddle({parameters}):"
                if self.is_function
                else f"def {name}({', '.join(filter(None, ['self', parameters]))}):"
            )
            return "\n    ".join([head, *(body or ["pass"])])

        own = function(self.name, [*filter(None, [action]), *[f"return {answer}"] * bool(answer)])
        if self.is_function:
            return own
        needed = [
            name
            for name in self.asked
            if name != self.name and (not self.spied.base or (name, self.name) == ("__hash__", "__eq__"))
        ]
        methods = [function(name, [f"return {self._answer(name) or None}"]) for name in needed]
        body = "\n\n".join([*methods, own]).replace("\n", "\n    ").replace("\n    \n", "\n\n")
        return f"class Odd{f'({self.spied.base})' * bool(self.spied.base)}:\n    {body}"


def _unless_busy(action: str) -> str:
    return "\n    ".join(["if not busy:", "busy.append(1)", *action.split("\n"), "busy.pop()"])


def _content(value: Value) -> str:
    return expression(Value("literal", value.data) if value.kind.endswith("IO") else value)


def _containers(name: str, value: Value, path: Path) -> Iterator[tuple[str, str]]:
    """The expression and kind of each changeable container on the way to an item."""
    if value.kind in ("list", "dict", "set", "bytearray"):
        yield name, value.kind
    if path and (value.kind in ("list", "tuple") or (value.kind == "dict" and path[0] % 2)):
        key = expression(value.items[path[0] - 1]) if value.kind == "dict" else path[0]
        yield from _containers(f"{name}[{key}]", value.items[path[0]], path[1:])
