"""A missing DECREF loses objects that were made in many places. This looks for the branch that their leaks share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .events import LeakBlamed

_LONGEST = 64
_LEAST_SHARE = 0.75  # of the calls that make the object and take the edge, those that must lose it


class Trace(NamedTuple):
    """Of one call."""

    edges: frozenset[int]
    made: tuple[int, ...]  # the sites that allocated, the last first
    lost: tuple[int, ...]  # those whose blocks stayed, oldest first


def neighbours(data: bytes) -> Iterator[bytes]:
    """Among its parts are inputs that make the same object, and do not lose it."""
    yield b""
    for at in range(1, min(len(data), _LONGEST)):
        yield from (data[:-at], data[at:], data[: at - 1] + data[at:])


def suspects(leak: Trace, traces: Sequence[Trace]) -> tuple[int, ...] | None:
    """The edges of a leaking call that best tell when its object is lost. None if it always is."""
    site = leak.lost[0] if leak.lost else None
    making = [one for one in traces if site in one.made]
    if all(site in one.lost for one in making):
        return None
    own = _shares(leak.edges, ((one, site in one.lost) for one in making))
    # Where two leaks follow one error, the error's edges tell either. But those also come without any leak.
    anywhere = _shares(leak.edges, ((one, bool(one.lost)) for one in traces))
    scores = {
        edge: (share * anywhere[edge][0], anywhere[edge][1])
        for edge, (share, _) in own.items()
        if share >= _LEAST_SHARE
    }
    best = max(scores.values(), default=None)
    return tuple(sorted(edge for edge, score in scores.items() if score == best))


def precedence(leak: Trace, of_tests: Iterable[Trace]) -> int:
    """Of the leaks with one cause, the highest gives the name. The tests' data decide, so each run picks alike."""
    sites = list(dict.fromkeys(site for one in of_tests for site in one.made))
    return len(sites) - sites.index(leak.lost[0]) if leak.lost[0] in sites else 0


def _shares(edges: frozenset[int], calls: Iterable[tuple[Trace, bool]]) -> dict[int, tuple[float, int]]:
    """For each edge: the share of its calls that leaked, and their number."""
    taken, leaked = Counter[int](), Counter[int]()
    for trace, has_leaked in calls:
        taken.update(common := trace.edges & edges)
        leaked.update(common if has_leaked else ())
    return {edge: (leaked[edge] / count, leaked[edge]) for edge, count in taken.items()}


def causes(leaks: Mapping[int, LeakBlamed]) -> dict[int, int]:
    """Numbers the causes of the leaks that share one. The suspects that the most of them pass come first."""
    left, found = {key: set(one.edges) for key, one in leaks.items()}, dict[int, int]()
    while True:
        suspected = filter(None, (leaks[key].suspects for key in left))
        passing = ([key for key in left if left[key].issuperset(edges)] for edges in suspected)
        if len(same := max(passing, key=len, default=[])) < 2:
            return found
        found |= dict.fromkeys(same, len(set(found.values())) + 1)
        left = {key: edges for key, edges in left.items() if key not in same}
