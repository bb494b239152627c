"""What is fuzzed. sanenv writes these from the recorded calls, and a job makes functions of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

DATA = "fuzzed_data_"  # stands for the input in a harness's lines
# A slice of an array has no spare byte, where bytes and bytearray keep a NUL.
EXACT = f"array.array('B', {DATA})[:]"


class Harness(NamedTuple):
    """One way to hand over an input, and to read it back."""

    lines: tuple[str, ...]
    place: int  # of the line that takes the input
    guarded: tuple[int, ...]  # the lines after whose exception it goes on
    guessed: tuple[int, ...] = ()  # those that no test made, which may lack an argument
    seed: bytes = b""  # what the test passed
    raised: str = ""  # the name of the exception that the test got
    plain_line: str = (
        ""  # the test's way of passing it, if this has a buffer of the exact size, which may be refused
    )
    test: str = ""

    def without(self, dropped: Collection[int]) -> Harness:
        kept = [index for index in range(len(self.lines)) if index not in dropped]
        return self._replace(
            lines=tuple(self.lines[index] for index in kept),
            place=kept.index(self.place),
            guarded=tuple(kept.index(index) for index in self.guarded if index in kept),
            guessed=tuple(kept.index(index) for index in self.guessed if index in kept),
        )


class Target(NamedTuple):
    """One argument of one callable. Its harnesses share a corpus."""

    callable: str
    argument: str  # in words
    folder: str  # in the corpus
    is_text: bool
    seeds: tuple[bytes, ...]
    harnesses: tuple[Harness, ...]


def as_plain(targets: Sequence[Target]) -> list[Any]:
    return [(*target[:-1], [tuple(one) for one in target.harnesses]) for target in targets]


def from_plain(plain: Sequence[Any]) -> list[Target]:
    return [Target._make([*fields[:-1], tuple(map(Harness._make, fields[-1]))]) for fields in plain]


def imported(modules: Iterable[str]) -> dict[str, Any]:
    """A harness whose module is missing fails on the test's own data, and is left for that."""
    namespace = {}
    for name in modules:
        with suppress(Exception):
            namespace[name.partition(".")[0]] = __import__(name)
    return namespace


def as_text(data: bytes) -> str:
    """As calls.c does it."""
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return data.decode("utf-8", "ignore")


def function_of(
    harness: Harness,
    namespace: dict[str, Any],
    on_error: Callable[[int, BaseException], None],
    *,
    tells_all: bool = False,
) -> Callable[[Any], None]:
    """`on_error` hears of each exception that may be a finding, or of all."""
    source = [f"def harness({DATA}):"]
    for index, line in enumerate(harness.lines):
        then = "pass" if index in harness.guarded else "return"
        tell = f"as error_: on_error_({index}, error_); {then}"
        clauses = [] if tells_all else [f"SystemError {tell}", f"Exception: {then}"]
        source += ["  try:", "    " + line.replace("\n", "\n    ")]
        source += [f"  except {clause}" for clause in (*clauses, f"BaseException {tell}")]
    names: dict[str, Any] = namespace | {"on_error_": on_error}
    exec("\n".join(source), names)
    function: Callable[[Any], None] = names["harness"]
    return function
