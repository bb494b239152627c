"""Makes a trial that went wrong into the shortest script that goes wrong in the same way."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from .symptoms import Symptom
from .trials import Line, Outcome, Runner, Trial

_MOST_ROUNDS, _MOST_CANDIDATES = 8, 30
_DEFINED = re.compile(r"(?:class |def )(\w+)|(\w+) = ")


class Shrunk(NamedTuple):
    lines: tuple[Line, ...]
    raising: tuple[int, ...]  # the lines that raise an ordinary exception
    kept: tuple[int, ...]  # the place that each had in the trial
    dies_afterwards: bool  # as its objects are let go


Lines = dict[int, Line]
"""By their place in the trial."""


class _Shrinker:
    """Most candidates do no harm, so many share a fork. The script's own run is the proof."""

    def __init__(self, runner: Runner, trial: Trial, symptom: Symptom) -> None:
        self.runner, self.symptom, self.varied = runner, symptom, trial.at
        self.lines = {index: Line(line.source, line.callable) for index, line in enumerate(trial.lines)}
        self.outcome = Outcome()
        self.as_script = True

    def take_first(self, candidates: Sequence[Lines]) -> int | None:
        found = self.runner.first(
            [Trial(tuple(lines.values())) for lines in candidates],
            lambda outcome: self.symptom in outcome.symptoms,
            checks_leaks=self.symptom.kind == "leak",
            as_script=self.as_script,
        )
        if found:
            self.lines, self.outcome = candidates[found[0]], found[1]
        return found[0] if found else None

    def begin(self) -> bool:
        needed = {self.varied: self.lines[self.varied]} if self.varied in self.lines else {}
        for index in reversed(self.lines):
            needed |= {index: self.lines[index]} if _is_needed(self.lines, index, needed) else {}
        choices = sorted(needed), [index for index in self.lines if index <= self.varied], list(self.lines)
        distinct = dict.fromkeys(tuple(kept) for kept in choices if kept)
        return (
            self.take_first([{index: self.lines[index] for index in kept} for kept in distinct]) is not None
        )

    def reduce(self, candidates: Callable[[], Iterator[tuple[object, Lines]]]) -> None:
        refused: set[object] = set()
        for _ in range(_MOST_ROUNDS + len(self.lines) // 2):
            untried = list(
                islice((pair for pair in candidates() if pair[0] not in refused), _MOST_CANDIDATES)
            )
            taken = self.take_first([lines for _, lines in untried])
            if taken is None and len(untried) < _MOST_CANDIDATES:
                return
            refused.update(name for name, _ in untried[:taken])

    def shorter(self) -> Iterator[tuple[object, Lines]]:
        places = list(reversed(self.lines))
        sizes = [size for size in (256, 64, 16, 4) if size * 2 <= len(places)]
        for dropped in (places[at : at + size] for size in (*sizes, 1) for at in range(0, len(places), size)):
            rest = {index: line for index, line in self.lines.items() if index not in dropped}
            if rest and not any(_is_needed(self.lines, index, rest) for index in dropped):
                yield tuple(dropped), rest

    def simpler(self) -> Iterator[tuple[object, Lines]]:
        if "SyntaxError" in self.outcome.raised.values():
            return
        for index, line in reversed(self.lines.items()):
            yield from (
                ((index, text), self.lines | {index: line._replace(text=text)})
                for text in _simpler(line.text)
            )

    def freshen(self) -> bool:
        """For a fault that shows only once an argument has been freed, which a script's constants never are."""
        plain, self.as_script = self.lines, True
        fresh = {index: line._replace(text=_fresh(line.text)) for index, line in plain.items()}
        return (
            self.take_first(
                [*(plain | {index: fresh[index]} for index in plain if fresh[index] != plain[index]), fresh]
            )
            is not None
        )


def shrink(runner: Runner, trial: Trial, symptom: Symptom) -> Shrunk | None:
    """None if it does not go wrong by itself."""
    shrinker = _Shrinker(runner, trial, symptom)
    if not shrinker.begin():
        shrinker.as_script = False
        if not shrinker.begin():
            return None
    shrinker.reduce(shrinker.shorter)
    before = shrinker.lines
    shrinker.reduce(shrinker.simpler)
    if shrinker.lines != before and any("\n" in line.text for line in before.values()):
        shrinker.reduce(shrinker.shorter)
    if not (shrinker.as_script or shrinker.freshen()):
        return None
    lines, outcome = shrinker.lines, shrinker.outcome
    return Shrunk(
        tuple(lines.values()),
        tuple(outcome.raised),
        tuple(lines),
        outcome.line == len(lines),
    )


def _is_needed(lines: Lines, index: int, rest: Lines) -> bool:
    """Whether it sets a name that one of the rest would lack."""
    name = _defined(lines[index])
    if not name or any(_defined(line) == name for other, line in rest.items() if other < index):
        return False
    uses = re.compile(rf"(?<![\w.'\"]){name}\b(?![='\"])")
    return any(uses.search(line.text) for other, line in rest.items() if other > index or "def " in line.text)


def _defined(line: Line) -> str:
    found = _DEFINED.match(line.text)
    return found[1] or found[2] if found else ""


def _cut(text: str, first: Any, last: Any, new: str) -> str:
    """Columns count bytes."""
    rows = text.encode().splitlines(keepends=True)
    start = sum(map(len, rows[: first.lineno - 1])) + first.col_offset
    end = sum(map(len, rows[: last.end_lineno - 1])) + last.end_col_offset
    return (text.encode()[:start] + new.encode() + text.encode()[end:]).decode()


def _simpler(text: str) -> Iterator[str]:
    """The same statement with a keyword, a method, some items or some characters less."""

    def of(node: ast.AST) -> str:
        return ast.get_source_segment(text, node) or ""

    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and node.keywords:
            every = [*node.args, *node.keywords]
            choices = [node.args] * (len(node.keywords) > 2) + [
                [one for one in every if one is not gone] for gone in node.keywords
            ]
            yield from (_cut(text, every[0], every[-1], ", ".join(map(of, kept))) for kept in choices)
        elif (
            isinstance(node, ast.If) and not node.orelse
        ):  # only what it guards, without the counting around that
            for kept in node.body[len(node.body) // 2 :][:1]:
                yield _cut(text, node, node, of(kept).replace("\n    ", "\n"))
        elif isinstance(node, ast.For) and of(node.target) == "i":  # one turn
            once = re.sub(r" \+ (str\(i\)|b'%d' % i)", "", of(node.body[0]))
            yield _cut(text, node, node, re.sub(r"(?<=[(\[ ])i(?=[,)\]]|$)|^i\b", "1", once))
        elif isinstance(node, ast.ClassDef) and len(node.body) > 1:
            for gone in node.body:
                rows = text.split("\n")
                yield re.sub(
                    r"(?<=:\n)\n|(?<=\n\n)\n",
                    "",
                    "\n".join(rows[: gone.lineno - 1] + rows[gone.end_lineno :]),
                ).rstrip()
        elif (
            isinstance(node, ast.List | ast.Tuple | ast.Dict) and len(of(node)) > 24 and of(node)[0] in "[({"
        ):
            is_dict = isinstance(node, ast.Dict)
            items = (
                [f"{of(k)}: {of(v)}" for k, v in zip(node.keys, node.values, strict=True) if k]
                if isinstance(node, ast.Dict)
                else list(map(of, node.elts))
            )
            for half in (items[: len(items) // 2], items[len(items) // 2 :]) if len(items) > 1 else ():
                comma = "," * (len(half) == 1 and not is_dict and isinstance(node, ast.Tuple))
                yield _cut(text, node, node, f"{of(node)[0]}{', '.join(half)}{comma}{of(node)[-1]}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes) and len(of(node)) > 48:
            middle = len(node.value) // 2
            yield from (
                _cut(text, node, node, repr(part))
                for part in (node.value[:8], node.value[:middle], node.value[middle:])
            )


class _Freshener(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        value = node.value
        if isinstance(value, str | bytes) and len(value) > 1:
            return ast.parse(f"{value[:0]!r}.join([{value[:1]!r}, {value[1:]!r}])", mode="eval").body
        if type(value) is float or (type(value) is int and value > 256):
            return ast.parse(f"{type(value).__name__}('{value}')", mode="eval").body
        return node

    def visit_Tuple(self, node: ast.Tuple) -> ast.AST:
        if not node.elts or not isinstance(node.ctx, ast.Load):
            return node
        return ast.Call(ast.Name("tuple"), [ast.List([self.visit(item) for item in node.elts])], [])


def _fresh(text: str) -> str:
    tree = ast.parse(text)
    before = ast.dump(tree)
    return text if ast.dump(tree := _Freshener().visit(tree)) == before else ast.unparse(tree)
