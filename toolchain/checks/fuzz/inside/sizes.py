"""Makes an input as short as its fault allows, or long enough to show how deep the code will go."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from time import monotonic

from .corpus import LONGEST_INPUT

Cut = tuple[int, int]
"""A length, and a start."""

_SLIDING = 8  # cuts up to this length are tried at every place
_LONGEST_UNIT, _REPEATS, _SMALLEST_FRAME = 12, 32, 16
_RUN, _MOST_RUNS = 1100, 3000  # a little over the 1,024 at which many a decoder's own stack or buffer ends
_LENGTHS = (1 << 12, 1 << 17, LONGEST_INPUT)


def cuts(length: int, first: Cut | None = None) -> Iterator[Cut]:
    """What may be taken out of an input, the most first."""
    size, start = first or (max(length // 2, 1), 0)
    while size:
        step = size if size > _SLIDING or length > 256 else 1
        yield from ((size, at) for at in range(start, length - size + 1, step))
        size, start = (max(size // 2, _SLIDING) if size > _SLIDING else size - 1), 0


def without(data: bytes, cut: Cut) -> bytes:
    return data[: cut[1]] + data[cut[1] + cut[0] :]


def shrunk(
    data: bytes, first_failing: Callable[[Iterator[bytes]], tuple[int, bool]], seconds: float
) -> bytes:
    """`first_failing` tries inputs until one shows the fault, or it must stop: how many, and whether one did."""
    end, first = monotonic() + seconds, None
    while monotonic() < end:
        tried, has_failed = first_failing(without(data, cut) for cut in cuts(len(data), first))
        last, following = [*islice(cuts(len(data), first), max(tried - 1, 0), tried + 1), None, None][:2]
        if has_failed and last:
            data, first = without(data, last), last
        elif tried and following:
            first = following
        else:
            break
    return data


def stretch(inputs: Sequence[bytes], depth_of: Callable[[bytes], int], seconds: float) -> None:
    """Tries inputs with one part repeated, up to the longest allowed. The engine would take hours to get there.

    The parts are those whose repetition takes the stack deeper, and then a few of any kind. Last come shorter runs of
    each byte of the shortest inputs.
    """
    end = monotonic() + seconds
    depths = {data: depth_of(data) for data in inputs if 0 < len(data) <= 256 and monotonic() < end}
    deepest = sorted(depths, key=lambda data: (-depths[data], len(data)))[:4]
    nesting: dict[bytes, tuple[bytes, int, int]] = {}
    for size in range(1, _LONGEST_UNIT + 1):
        for data in dict.fromkeys([*deepest, *list(depths)[:2]]):
            for start in range(min(len(data) - size + 1, 64)):
                unit = data[start : start + size]
                if monotonic() < end and len(nesting) < 8 and not any(known in unit for known in nesting):
                    deeper = depth_of(_repeated(data, start, size, _REPEATS)) - depths[data]
                    if deeper >= _REPEATS * _SMALLEST_FRAME:
                        nesting[unit] = data, start, size
    others = [(data, len(data) // 2, 1) for data in list(depths)[:2]]
    others += [(data, 0, len(data)) for data in list(depths)[:1]]
    for parts in (nesting.values(), others):
        for length in _LENGTHS:
            for data, start, size in parts:
                depth_of(_repeated(data, start, size, (length - len(data)) // size))
    end = monotonic() + seconds
    runs = (_repeated(data, at, 1, _RUN) for data in sorted(depths, key=len) for at in range(len(data)))
    for data in takewhile(lambda _: monotonic() < end, islice(runs, _MOST_RUNS)):
        depth_of(data)


def _repeated(data: bytes, start: int, size: int, times: int) -> bytes:
    return data[:start] + data[start : start + size] * times + data[start + size :]
