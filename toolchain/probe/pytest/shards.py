"""Splits tests into even shards, the same way on every machine."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping

_LEAST_SECONDS = 0.001


def split(tests: Iterable[str], count: int, durations: Mapping[str, float]) -> list[set[str]]:
    """The longest test goes to the lightest shard, and so on. A test with no record counts as the average."""
    names = sorted(set(tests))
    known = [durations[name] for name in names if name in durations]
    average = sum(known) / len(known) if known else 1
    seconds = {name: max(durations.get(name, average), _LEAST_SECONDS) for name in names}
    shards: list[set[str]] = [set() for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]
    for name in sorted(names, key=lambda name: -seconds[name]):
        load, index = loads[0]
        shards[index].add(name)
        heapq.heapreplace(loads, (load + seconds[name], index))
    return shards
