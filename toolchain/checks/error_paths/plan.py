"""Chooses, from all the chains of calls that the plain pass met, the sites to fail and a test for each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.checks.error_paths.inside.events import Address, Argument, SiteSeen, SitesReached, slowness
from toolchain.checks.error_paths.sites import calling_frame
from toolchain.findings.identity import is_own
from toolchain.findings.model import Frame

_MOST_CANDIDATES = 4
_CAUSES = (
    "exception",
    "memory",
    "operand",
    "value",
)  # of two at one site, the first is used, and the last too
# Their callers are not told of a failure, and can do nothing about one.
_TELLS_NOTHING = re.compile(
    r"_?Py(?:Err_(?!Warn|NewException|CheckSignals)|GILState_|ThreadState_|GC_|TraceBack_|Unicode_InternInPlace"
    r"|Object_(?:ClearWeakRefs|CallFinalizer)|Sys_(?:Write|Format)Std|TraceMalloc_)"
    r"|__Pyx_(?:AddTraceback|WriteUnraisable)"
)

Candidate = tuple[str, Argument | None]
Place = tuple[str, int | str]
"""A file, and a line or a function."""


class Site(msgspec.Struct, frozen=True):
    number: int
    call: str
    cause: str
    frames: tuple[Frame, ...]
    candidates: tuple[Candidate, ...]  # none for an operand that no test passed as an argument


def parse_place(text: str) -> Place:
    file, _, where = text.partition(":")
    if not file or not where:
        raise ConfigError(
            f"fail-at: {text!r} is neither FILE:LINE nor FILE:FUNCTION",
            "Write it as in `--fail-at src/ring.c:41`.",
        )
    return file.removeprefix("./"), int(where) if where.isdecimal() else where


def best_first(
    reached: Iterable[SitesReached], suite: Sequence[str], troubled: Collection[str]
) -> list[SitesReached]:
    """Another test may show another fault, so the order heeds only large differences in time, and else the suite's."""
    position = {test: index for index, test in enumerate(suite)}
    return sorted(
        reached, key=lambda turn: (turn.test in troubled, slowness(turn.seconds), position.get(turn.test, 0))
    )


def choose_sites(
    seen: Iterable[SiteSeen],
    reached: Iterable[SitesReached],
    frames_at: Mapping[Address, tuple[Frame, ...]],
    places: Sequence[Place] = (),
) -> list[Site]:
    """As few chains as make each call fail for each of its callers, so that the cost grows with the code."""
    candidates: defaultdict[int, list[Candidate]] = defaultdict(list)
    for turn in reached:
        for number, argument in turn.sites:
            candidates[number].append((turn.test, argument))
    chains = {entry.site: entry for entry in seen}
    sites = []
    for number, entry in chains.items():
        frames = tuple(frame for address in entry.callers for frame in frames_at[address])
        call = entry.call or _callee([frame for one in entry.callee for frame in frames_at[one]], entry.cause)
        if not any(
            _TELLS_NOTHING.match(name or "") for name in (call, *(frame.function for frame in frames))
        ):
            sites.append(
                Site(number, call, entry.cause, frames, tuple(candidates[number][:_MOST_CANDIDATES]))
            )
    if places:
        sites = [site for place in places for site in _sites_on(place, sites)]
    sites.sort(
        key=lambda site: (not site.candidates, _CAUSES.index(site.cause), len(site.frames), site.number)
    )
    covered: set[tuple[object, object]] = set()
    chosen = []
    for site in sites:
        calls = set(pairwise((site.cause == "value", *chains[site.number].callers)))
        if not calls <= covered:
            covered |= calls
            chosen.append(site)
    return chosen


def _callee(frames: Sequence[Frame], cause: str) -> str:
    """A function that is not exported was called through a pointer, such as a type's slot."""
    return (frames[-1].function if frames else None) or (
        "Python code" if cause == "exception" else "an indirect call"
    )


def _sites_on(place: Place, sites: Sequence[Site]) -> list[Site]:
    """A function, or a line that only calls a helper, stands for the sites inside its helpers."""
    file, where = place

    def is_there(frame: Frame) -> bool:
        name = frame.file or "?"
        return where in (frame.line, frame.function) and (
            f"/{name}".endswith(f"/{file}") or file.endswith(f"/{name}")
        )

    direct = [site for site in sites if isinstance(where, int) and is_there(calling_frame(site.frames))]
    return direct or [
        site for site in sites if any(is_own(frame) and is_there(frame) for frame in site.frames)
    ]
