"""From the changed files to the functions that changed, and all that may call them."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from toolchain.checks.reach.functions import Item, Unbalanced, items_in
from toolchain.history.changes import Changes

_SOURCES = (".c", ".cc", ".cpp", ".cxx")
_SOURCES_AND_HEADERS = (*_SOURCES, ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc")
_MOST_CHANGED, _MOST_CALLERS = 100, 1000


class Doubt(Exception):
    """Why everything has to be tried."""


class Span(NamedTuple):
    file: str  # without its folder, which the debug information may spell otherwise
    lines: range
    name: str


def changed_functions(changes: Changes) -> list[Span]:
    if others := [name for name in changes.code if not name.endswith(_SOURCES)]:
        raise Doubt(f"{others[0]} changed")
    spans = [span for name in changes.code for span in _changed_in(name, changes)]
    if not spans:
        raise Doubt("no function's text changed")
    if len(spans) > _MOST_CHANGED:
        raise Doubt(f"{len(spans)} functions changed")
    return spans


def _changed_in(name: str, changes: Changes) -> Iterator[Span]:
    before, now = changes.text_before(name), changes.text_now(name)
    if before is None or now is None:
        raise Doubt(f"{name} was {'added' if before is None else 'removed'}")
    if re.search(r"(?m)^\s*#\s*(line\b|\d)", now):
        raise Doubt(f"{name} numbers its own lines")
    try:
        old, new = items_in(before), items_in(now)
    except Unbalanced:
        raise Doubt(f"the braces in {name} do not pair up without the preprocessor") from None
    if _surroundings(old) != _surroundings(new):
        raise Doubt(f"{name} changed outside its functions")
    unchanged = set(_in_context(old))
    for key, item in _in_context(new).items():
        if key not in unchanged:
            if {"constexpr", "consteval"} & set(item.head):
                raise Doubt(f"{item.names[0]} may run in the compiler")
            yield Span(os.path.basename(name), item.lines, item.names[0])
    # Its calls may now go to another function of the same name.
    kept = {item.head for item in new}
    for item in old:
        if item.body and item.head not in kept and not (name.endswith(".c") and "static" in item.head):
            raise Doubt(f"{item.names[0]} was removed or has another signature")


def _surroundings(items: Sequence[Item]) -> list[tuple[str, ...]]:
    """A macro's call without a semicolon is read as part of the next function's head."""
    return [item.head for item in items if not item.body or len(item.names) > 1]


def _in_context(items: Sequence[Item]) -> dict[object, Item]:
    """A function that was moved past anything else, such as an #if or a macro, may mean something new."""
    others = sorted(item.lines.start for item in items if not item.body)
    return {
        (item.head, item.body, bisect_left(others, item.lines.start)): item for item in items if item.body
    }


def callers_of(changed: Sequence[Span], root: Path) -> list[Span]:
    """By name, directly or through macros and tables. One may call the change only where something fails."""
    paths = (path for path in root.rglob("*") if path.suffix in _SOURCES_AND_HEADERS and path.is_file())
    texts = {path: os.fsdecode(path.read_bytes()) for path in paths}
    items: dict[Path, list[Item]] = {}
    callers: dict[Span, None] = {}
    seen: set[str] = set()
    names = {span.name for span in changed}
    while names := names - seen:
        seen |= names
        mention = re.compile("|".join(map(re.escape, names)))
        for path in [path for path, text in texts.items() if mention.search(text)]:
            try:
                items[path] = items_in(texts.pop(path))
            except Unbalanced:
                raise Doubt(f"the braces in {path.name} do not pair up without the preprocessor") from None
        found = [
            (path, item)
            for path, each in items.items()
            for item in each
            if not names.isdisjoint(item.body or item.head)
        ]
        callers |= {Span(path.name, item.lines, "".join(item.names[:1])): None for path, item in found}
        names = {name for _, item in found for name in item.names}
        if len(callers) > _MOST_CALLERS:
            raise Doubt("most of the code may call what changed")
    # A module's first function has ended before anything can watch it.
    if any(name.startswith("PyInit_") for name in seen):
        raise Doubt("the changed code may run during an import")
    return list(callers)
