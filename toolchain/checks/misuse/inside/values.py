"""Awkward values, in place of each argument, keyword and item."""

from __future__ import annotations

import marshal
import re
from collections import Counter
from collections.abc import Iterator
from keyword import iskeyword
from typing import Any

from ....probe.calls.model import Call, Callable, Path, Step, Value, code
from ....probe.calls.source import expression, is_atom, literal, statement
from ...calls.inside.trials import HOLE, Line, Trial
from .events import BARE
from .uses import Uses, line, lines, trial

Filling = tuple[str, str | bytes]
"""Which sort of awkwardness it is, and the value."""

HUGE = "huge"
_WRONG = (
    "None", "object()", "-1", "True", "1.5", "2**64", "'ab'", "b'ab'", "''", "()", "[]", "{}", "[None]",
    "(None, None)", "{None: None}", "int", "len", "iter([])", "slice(None, None, -1)", "bytearray(b'ab')",
    "'\\ud800'",
)  # fmt: skip
_SMALL = (
    "-1", "0", "1", "2", "7", "8", "31", "32", "33", "63", "64", "65", "127", "128", "-128", "-129", "255",
    "256", "4096", "32767", "32768", "-32769", "65535", "65536",
)  # fmt: skip
# The largest first: no machine grants so much memory, so what comes of those is true anywhere.
_HUGE = (
    "2**63 - 1", "-2**63", "2**62", "2**61 + 1", "2**60", "2**63", "-2**63 - 1", "2**64 - 1", "2**64",
    "10**400", "2**31 - 1", "-2**31", "2**31", "-2**31 - 1", "2**32 - 1", "2**32", "2**30",
)  # fmt: skip
_FLOATS = (
    "float('nan')", "float('inf')", "-float('inf')", "0.0", "-0.0", "-1.0", "1e308", "-1e308", "5e-324",
    "1e19",
)  # fmt: skip
_ARRAYS = (
    "{}[:0]", "{}[:1]", "{}[:-1]", "{}[::-1]", "{}[::2]", "{}.T", "{}.ravel()", "{}[None]", "{}[..., :0]",
    "{}[..., :1]", "{}.astype('int8')", "{}.astype('float32')", "{}.astype(object)", "numpy.array(1)",
    "numpy.repeat({}, 3, 0)", "numpy.zeros_like({})", "{} * float('nan')", "-{}", "numpy.full_like({}, 127)",
)  # fmt: skip
_OF_UNTRIED = (
    "None", "object()", "-1", "0", "True", "2**31 - 1", "2**63 - 1", "-2**63", "''", "'\\ud800'",
    "'a' * 5000", "b'ab'", "[]", "len",
)  # fmt: skip
_CIRCLES = {"list": ("loop = []", "loop.append(loop)"), "dict": ("loop = {}", "loop['a'] = loop")}
_MOST_ITEMS, _MOST_PREFIXES, _MOST_BYTES = 6, 64, 24
_DEEP_TEXT, _DEEP_VALUE = 200_000, 60_000


def paths(step: Step) -> Iterator[tuple[Path, Value]]:
    """Every argument, and of their items one of each kind in each place."""
    seen: set[object] = set()
    counts: Counter[int] = Counter()
    parents = {(): Value("")} | dict(step.walk())
    for path, value in step.walk():
        parent = parents[path[:-1]]
        sort = (
            path[0],
            len(path),
            parent.kind,
            parent.kind in ("dict", "tuple") and path[-1] % 2,
            kind_of(value),
        )
        is_opaque = any(
            parents[path[:size]].kind == "code" and "numpy" in parents[path[:size]].data
            for size in range(1, len(path))
        )
        is_opaque |= parent.kind == "code" and parent.data.startswith("{}") and path[-1] == 0  # a class
        if len(path) == 1 or (sort not in seen and counts[path[0]] < _MOST_ITEMS and not is_opaque):
            seen.add(sort)
            counts[path[0]] += len(path) > 1
            yield path, value


def kind_of(value: Value) -> str:
    return type(value.data).__name__ if value.kind == "literal" else value.kind


def slot(step: Step, path: Path) -> str:
    """The place of a value, in words."""
    count = len(step.arguments)
    name = f"argument {path[0] + 1}" if path[0] < count else f"argument '{step.keywords[path[0] - count][0]}'"
    name = "the value" if step.form == "set" else name
    if len(path) == 1:
        return name
    is_key = dict(step.walk())[path[:-1]].kind == "dict" and path[-1] % 2 == 0
    return f"{'a key' if is_key else 'an item'} of {name}"


def awkward(uses: Uses, one: Callable) -> Iterator[Trial]:
    """The first calls get every variation, and the others those that may depend on the rest of the call."""
    turns: Counter[object] = Counter()
    for call in uses.calls.get(one.name, ()):
        step, before, after = call.step, lines(call.before), lines(call.after)
        for path, value in paths(step):
            where = slot(step, path)
            turn, type_turn = turns[where, len(path), kind_of(value)], turns[where, len(path)]
            turns.update([(where, len(path), kind_of(value)), (where, len(path))])
            text = statement(step.replaced(path, code(HOLE)))
            fillings = [
                *(_wrong(call, value) if type_turn < 2 or not turn else ()),
                *_edges(step, value, turn + 2 * (len(path) > 1)),
            ]
            for sort, filling in fillings:
                cause = f"{one.name} {where} {sort}" if sort else ""
                yield trial(
                    call,
                    before,
                    Line(text, one.name, filling),
                    after,
                    f"{where} is {{}}",
                    cause,
                    (one.name, where, sort, filling),
                )
            if value.kind == "object" and not turn:
                yield from _bare(uses, call, text, where, call.classes[value.data])
        yield from _other_counts(call, before, after, turns)
    yield from _untried_keywords(uses, one)


def _wrong(call: Call, value: Value) -> Iterator[Filling]:
    yield from (("type", text) for text in _WRONG)
    made = {step.result for step in call.before}
    yield from (("type", name) for name in call.classes if name in made and name != value.data)
    yield from (("type", expression(other)) for other in call.step.values[:4] if other.kind != value.kind)
    if kind_of(value) in ("str", "bytes", "int", "float", "list", "tuple", "dict"):
        yield "subclass", f"type('Sub', ({kind_of(value)},), {{}})({expression(value)})"


def _edges(step: Step, value: Value, turn: int) -> Iterator[Filling]:
    kind, data, text = kind_of(value), value.data, expression(value)
    if kind == "int" and turn < 5:
        sizes = {
            len(other.data) if isinstance(other.data, str | bytes) else len(other.items)
            for other in step.values
        }
        near = sorted({number + offset for number in (data, *sizes) for offset in (-1, 0, 1)} - {data})
        yield from ((HUGE, one) for one in _HUGE)
        yield from (
            ("number", one)
            for one in dict.fromkeys((*map(literal, near), *(_SMALL if turn < 3 else _SMALL[:2])))
        )
    elif kind == "float" and turn < 4:
        yield from (("number", one) for one in _FLOATS)
    elif kind in ("str", "bytes"):
        yield from _texts(data, turn)
        yield from _buffers(data, turn) if kind == "bytes" else ()
    elif kind in ("bytearray", "memoryview", "BytesIO", "StringIO"):
        making = text.partition("(")[0]
        for sort, one in _texts(data, turn + 1):
            yield sort, f"{making}({one if isinstance(one, str) else literal(marshal.loads(one))})"
        yield from (
            _buffers(data, turn)
            if "IO" not in kind
            else [("type", "io.StringIO('ab')"), ("type", "io.BytesIO(b'ab')")]
        )
    elif kind in ("list", "tuple", "set", "dict") and turn < 5:
        yield from _containers(value, text)
    elif kind == "code" and text.startswith("numpy.") and turn < 3:
        yield from (("shape", form.format(text)) for form in _ARRAYS)


def _texts(data: Any, turn: int) -> Iterator[Filling]:
    def like(text: str) -> Any:
        return text if isinstance(data, str) else text.encode("latin-1")

    some, middle = data[:200] or like("a"), len(data) // 2
    odd = (
        ["\udc80", "\ud800", "\xe9", "\u20ac", "\U0001f600"]
        if isinstance(data, str)
        else [b"\xff", b"\x80", b"\xed\xa0\x80"]
    )
    yield "empty", marshal.dumps(data[:0])
    for extra in (*odd, like("\0")) if turn < 5 else ():
        forms = (extra, data + extra, data[:middle] + extra + data[middle:])
        yield from (
            ("character", marshal.dumps(one)) for one in dict.fromkeys(forms if turn < 3 else forms[1:2])
        )
    if turn < 4:
        for size in (300, 5000, 70_000)[: 3 if turn < 3 else 2]:
            yield "long", f"{like('a')!r} * {size}"
            yield "long", f"{some!r} * {size // len(some) + 1}"
        yield from (("long", f"{one!r} * 300") for one in odd[-3:])
        yield "format", marshal.dumps(like("%s%s%s%n"))
    if turn < 2:
        yield from (
            ("nesting", f"{data[:size]!r} * {_DEEP_TEXT}")
            for size in range(1, min(len(data), 7))
            if not data[:1].isalnum() or isinstance(data, bytes)
        )
    # The rest take it for a message.
    yield from (
        ("", marshal.dumps(data[:size]))
        for size in _sizes(data, _MOST_PREFIXES if turn < 2 else 24 if turn < 8 else 0)
    )
    if isinstance(data, bytes) and len(data) > 1 and turn < 2:
        yield from (("", marshal.dumps(bytes([first]) + data[1:])) for first in range(256 * (not turn)))
        for place in range(min(len(data), _MOST_BYTES)):
            yield from (
                ("", marshal.dumps(data[:place] + byte + data[place + 1 :]))
                for byte in (b"\0", b"\x7f", b"\xff")
            )


def _sizes(data: Any, most: int) -> list[int]:
    every = range(1, len(data))
    return list(every) if len(every) <= most else [*every[: most // 2], *every[len(every) - most // 2 :]]


def _buffers(data: bytes, turn: int) -> Iterator[Filling]:
    if turn < 3:
        data = data[:300]
        yield "unaligned", f"memoryview({bytes(1) + data!r})[1:]"
        yield "unaligned", "memoryview(bytes(257))[1:]"
        yield from (
            ("buffer", form.format(data)) for form in ("memoryview({!r})[::-1]", "memoryview({!r} * 2)[::2]")
        )
        yield from (
            ("buffer", text)
            for text in ("array.array('d', [1.5, 2.5])", "memoryview(bytes(16)).cast('B', (4, 4))")
        )
        # Unlike bytes, an array that is made from a list has nothing behind its last byte.
        for size in (*_sizes(data, 0 if turn else 16), len(data)):
            yield "", f"array.array('B', list({data[:size]!r}))"


def _containers(value: Value, text: str) -> Iterator[Filling]:
    width = 2 if value.kind == "dict" else 1
    items = value.items
    for kept in dict.fromkeys((0, width, len(items) - width)):
        if 0 <= kept < len(items):
            yield "length", expression(value._replace(items=items[:kept]))
    if value.kind in ("list", "tuple") and items:
        yield "length", expression(value._replace(items=(*items, items[-1])))
        yield "length", f"{expression(value._replace(items=items[:2]))} * 600"
        yield "type", expression(value._replace(items=(*items, code("object()"))))
    if value.kind == "dict":
        yield "length", f"dict.fromkeys(map(str, range(600)), {expression(items[1]) if items else 1})"
    yield from (
        ("type", f"{other}({text})")
        for other in ("list", "tuple", "iter")
        if other != value.kind and is_atom(text)
    )


def _bare(uses: Uses, call: Call, text: str, where: str, name: str) -> Iterator[Trial]:
    kind = uses.recording.classes[name]
    if kind.expression and kind.library != "pybind11":
        varied = Line(text, call.step.callable, f"{kind.expression}.__new__({kind.expression})")
        yield trial(
            call,
            lines(call.before),
            varied,
            lines(call.after),
            f"{where} was made by __new__ alone",
            f"{BARE} {name}",
        )


def _other_counts(
    call: Call, before: tuple[Line, ...], after: tuple[Line, ...], turns: Counter[object]
) -> Iterator[Trial]:
    step = call.step
    count = len(step.arguments)
    turns[count] += 1
    if (
        step.form in ("get", "set", "delete")
        or turns[count] > 1
        or (step.target.startswith("__") and step.target != "__call__")
    ):
        return
    for kept in range(count):
        yield trial(
            call,
            before,
            line(step._replace(arguments=step.arguments[:kept])),
            after,
            "an argument is missing",
        )
    text = statement(step._replace(arguments=(*step.arguments, code(HOLE))))
    for filling in _OF_UNTRIED:
        yield trial(
            call,
            before,
            Line(text, step.callable, filling),
            after,
            f"argument {count + 1} is {{}}",
            key=(step.callable, count, HUGE * ("**" in filling), filling),
        )


def _untried_keywords(uses: Uses, one: Callable) -> Iterator[Trial]:
    """Those that its signature or its docstring names."""
    calls = [
        call for call in uses.calls.get(one.name, ()) if call.step.form in ("function", "construct", "method")
    ]
    known = {name for call in calls for name, _ in call.step.keywords}
    names = re.findall(r"[(,\[]\s*(\w+)(?:\s*:[^,=()]+)?\s*=", one.doc)
    for name in dict.fromkeys(
        name for name in names if calls and name.isidentifier() and not iskeyword(name) and name not in known
    ):
        call = calls[0]
        text = statement(call.step._replace(keywords=(*call.step.keywords, (name, code(HOLE)))))
        for filling in _OF_UNTRIED:
            key = one.name, name, HUGE * ("**" in filling), filling
            yield trial(
                call,
                lines(call.before),
                Line(text, one.name, filling),
                lines(call.after),
                f"argument '{name}' is {{}}",
                key=key,
            )


def circular(uses: Uses, one: Callable) -> Iterator[Trial]:
    """A container that holds itself. The key has the trial to make if that was noticed: a very deep one."""
    seen = set()
    for call in uses.calls.get(one.name, ()):
        for path, value in paths(call.step):
            where = slot(call.step, path)
            for kind, making in (
                _CIRCLES.items() if value.kind in ("list", "tuple", "dict") and len(path) == 1 else ()
            ):
                if (where, kind) not in seen:
                    seen.add((where, kind))
                    before, cause = lines(call.before), f"{one.name} nesting"
                    inner = "[deep]" if kind == "list" else "{'a': deep}"
                    nesting = Line("deep = []"), Line(f"for _ in range({_DEEP_VALUE}):\n    deep = {inner}")
                    deep = trial(
                        call,
                        (*before, *nesting),
                        line(call.step.replaced(path, code("deep"))),
                        (),
                        f"{where} is nested {_DEEP_VALUE:,} deep",
                        cause,
                    )
                    varied = line(call.step.replaced(path, code("loop")))
                    yield trial(
                        call,
                        (*before, *map(Line, making)),
                        varied,
                        lines(call.after),
                        f"{where} contains itself",
                        cause,
                        deep,
                    )
