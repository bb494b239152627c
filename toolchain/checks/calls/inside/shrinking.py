"""Makes a trial that went wrong into the shortest script that goes wrong in the same way."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .symptoms import Symptom
from .trials import Line, Outcome, Runner, Trial

_MOST_EDITS = 14
_ONE_BY_ONE = 40  # lines; more are first dropped in runs
_DEFINED = re.compile(r"(?:class |def )(\w+)|(\w+) = ")


class Shrunk(NamedTuple):
    lines: tuple[Line, ...]
    raising: tuple[int, ...]  # the lines that raise an ordinary exception
    kept: tuple[int, ...]  # the place that each had in the trial


class _Shrinker:
    def __init__(self, runner: Runner, trial: Trial, symptom: Symptom) -> None:
        self.runner, self.symptom = runner, symptom
        self.lines = {index: Line(line.source, line.callable) for index, line in enumerate(trial.lines)}
        self.outcome = Outcome()

    def takes(self, lines: dict[int, Line], *, as_script: bool = True) -> bool:
        trial = Trial(tuple(lines.values()))
        outcome = self.runner.alone(trial, checks_leaks=self.symptom.kind == "leak", as_script=as_script)
        if shows := self.symptom in outcome.symptoms:
            self.lines, self.outcome = lines, outcome
        return shows

    def drop_lines(self, varied: int, *, as_script: bool) -> None:
        def without(dropped: Sequence[int]) -> bool:
            rest = {index: line for index, line in self.lines.items() if index not in dropped}
            is_whole = rest and not any(_is_needed(self.lines, index, rest) for index in dropped)
            return bool(dropped and is_whole) and self.takes(rest, as_script=as_script)

        needed = {index: line for index, line in self.lines.items() if index == varied}
        for index in reversed(self.lines):
            needed |= {index: self.lines[index]} if _is_needed(self.lines, index, needed) else {}
        if not without([index for index in self.lines if index not in needed]):
            without([index for index in self.lines if index > varied])
        size = len(self.lines) // 2
        while size and len(self.lines) > _ONE_BY_ONE:
            places = list(self.lines)
            for start in reversed(range(0, len(places), size)):
                without(places[start : start + size])
            size = size // 2 if size > 3 else 0
        for index in reversed(list(self.lines)):
            without([index])

    def simplify(self) -> bool:
        """Whether anything changed."""
        left, before = (
            _MOST_EDITS // (3 if self.symptom.kind == "leak" else 1),
            self.lines,
        )  # its check is slow
        for index in reversed(list(self.lines)):
            refused = 0
            while left and (edits := list(_simpler(self.lines[index].text))[refused:]):
                left -= 1
                refused += not self.takes(self.lines | {index: self.lines[index]._replace(text=edits[0])})
        return self.lines != before

    def freshen(self) -> bool:
        """For a fault that shows only once an argument has been freed, which a script's constants never are."""
        plain = self.lines
        if not self.takes({index: line._replace(text=_fresh(line.text)) for index, line in plain.items()}):
            return False
        for index, line in plain.items():
            if line != self.lines[index]:
                self.takes(self.lines | {index: line})
        return True


def shrink(runner: Runner, trial: Trial, symptom: Symptom) -> Shrunk | None:
    """None if it does not go wrong by itself."""
    shrinker = _Shrinker(runner, trial, symptom)
    if shrinker.takes(shrinker.lines):
        shrinker.drop_lines(trial.at, as_script=True)
        if shrinker.simplify():
            shrinker.drop_lines(trial.at, as_script=True)
    elif shrinker.takes(shrinker.lines, as_script=False):
        shrinker.drop_lines(trial.at, as_script=False)
        if not shrinker.freshen():
            return None
    else:
        return None
    return Shrunk(tuple(shrinker.lines.values()), tuple(shrinker.outcome.raised), tuple(shrinker.lines))


def _is_needed(lines: dict[int, Line], index: int, rest: dict[int, Line]) -> bool:
    """Whether it sets a name that one of the rest would lack."""
    name = _defined(lines[index])
    if not name or any(_defined(line) == name for other, line in rest.items() if other < index):
        return False
    uses = re.compile(rf"(?<![\w.'\"]){name}\b(?![='\"])")
    return any(uses.search(line.text) for other, line in rest.items() if other > index or "def " in line.text)


def _defined(line: Line) -> str:
    found = _DEFINED.match(line.text)
    return found[1] or found[2] if found else ""


def _cut(text: str, first: ast.AST, last: ast.AST, new: str) -> str:
    """Columns count bytes."""
    rows = text.encode().splitlines(keepends=True)
    start = sum(map(len, rows[: first.lineno - 1])) + first.col_offset  # type: ignore[attr-defined]
    end = sum(map(len, rows[: last.end_lineno - 1])) + last.end_col_offset  # type: ignore[attr-defined]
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
            half = len(node.value) // 2
            yield from (
                _cut(text, node, node, repr(part))
                for part in (node.value[:8], node.value[:half], node.value[half:])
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
