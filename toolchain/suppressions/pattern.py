"""The runtimes' pattern language: `*`, a leading `^` and a closing `$`, with no escapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

# Stands for "any text" in a sample subject: no pattern can hold it.
_ANYTHING = "\0"
_START = 4


class _Shape(NamedTuple):
    pieces: tuple[str, ...]
    at_start: bool
    at_end: bool


@cache
def _shape(pattern: str) -> _Shape:
    body, dollar, _discarded = pattern.removeprefix("^").partition("$")
    return _Shape(
        pieces=tuple(piece for piece in body.split("*") if piece),
        at_start=pattern.startswith("^") and not body.startswith("*"),
        at_end=bool(dollar) and not body.endswith("*"),
    )


def matches(pattern: str, subject: str) -> bool:
    """As the runtimes do it: each literal piece binds to its first occurrence, with no backtracking."""
    pieces, at_start, at_end = _shape(pattern)
    if not subject or (at_start and pieces and not subject.startswith(pieces[0])):
        return False
    position = 0
    for piece in pieces:
        found = subject.find(piece, position)
        if found < 0:
            return False
        position = found + len(piece)
    return not at_end or position == len(subject)


class PatternIndex:
    """Finds the few patterns that may fit a text, in a time that does not grow with their number.

    Each is filed under its rarest literal piece, which any text that it matches must hold.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        pieces = {pattern: _shape(pattern).pieces for pattern in patterns}
        uses = Counter(piece for some in pieces.values() for piece in some)
        self._by_piece: dict[str, list[str]] = {}
        self._lengths: dict[str, set[int]] = {}  # of the pieces, by their start
        for pattern, some in pieces.items():
            piece = min(some, key=lambda piece: (uses[piece], -len(piece)), default="")
            self._by_piece.setdefault(piece, []).append(pattern)
            self._lengths.setdefault(piece[:_START], set()).add(len(piece))
        self._start_sizes = {len(start) for start in self._lengths if start}

    def matching(self, subject: str) -> Iterator[str]:
        return (pattern for pattern in self._candidates(subject) if matches(pattern, subject))

    def covering(self, narrow: str) -> Iterator[str]:
        return (
            wide for wide in self._candidates(_ANYTHING.join(_shape(narrow).pieces)) if covers(wide, narrow)
        )

    def _candidates(self, text: str) -> Iterator[str]:
        held = {
            piece
            for size in self._start_sizes
            for at in range(len(text))
            for length in self._lengths.get(text[at : at + size], ())
            if at + length <= len(text) and (piece := text[at : at + length]) in self._by_piece
        }
        return (pattern for piece in ("", *held) for pattern in self._by_piece.get(piece, ()))


def may_match_in(pattern: str, subjects: str) -> bool:
    """A quick test against many subjects joined into one text."""
    return all(piece in subjects for piece in _shape(pattern).pieces)


def matches_everything(pattern: str) -> bool:
    shape = _shape(pattern)
    return not shape.pieces and not shape.at_end


def matches_nothing(pattern: str) -> bool:
    shape = _shape(pattern)
    return not shape.pieces and shape.at_end


def covers(wide: str, narrow: str) -> bool:
    """True only if `wide` is sure to match every subject that `narrow` matches."""
    inner = _shape(narrow)
    if _shape(wide) == inner or matches_everything(wide):
        return True
    if inner.at_start and inner.at_end and len(inner.pieces) == 1:
        return matches(wide, inner.pieces[0])
    if _shape(wide).at_end:
        return False  # an earlier occurrence of its last piece, anywhere in the subject, would defeat it
    return matches(wide, ("" if inner.at_start else _ANYTHING) + _ANYTHING.join(inner.pieces))


def exact(name: str) -> str:
    """The tightest pattern that matches this name."""
    # `$` cannot be escaped, and `#` or `//` could be read as the start of a note.
    body = name.replace("$", "*").replace("#", "*").replace("//", "*")
    body = "".join(character if character.isprintable() else "*" for character in body)
    return f"^{body}$" if matches(f"^{body}$", name) else f"^{body}"
