"""Finds where a property begins in a history that may branch, and in which some revisions cannot be tried."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

Look = Callable[[str, int], bool | None]
"""Given a revision and how many are still suspect: whether it has the property, or None if that cannot be told."""


def first_with(parents: Mapping[str, Sequence[str]], look: Look) -> list[str]:
    """`parents` are oldest first, and the last has the property. Parents that are not listed have not.

    Returns those that may be the first, oldest first. The last is known to have it; the others could not be tried.
    """
    names = list(parents)
    ancestry: dict[str, int] = {}  # as a set of bits, with the revision's own
    for position, name in enumerate(names):
        ancestry[name] = 1 << position
        for parent in parents[name]:
            ancestry[name] |= ancestry.get(parent, 0)
    suspects, skipped, distance = ancestry[names[-1]], set[int](), 0
    while True:
        *earlier, _ = left = [position for position in range(len(names)) if suspects >> position & 1]
        untried = [position for position in earlier if position not in skipped]
        if not untried:
            return [names[position] for position in left]
        # What does not build has neighbours that do not either, so each skip in a row leads further away.
        far = [one for one in untried if all(abs(one - other) >= distance for other in skipped)]
        chosen = min(
            far or untried, key=lambda one: abs(2 * (ancestry[names[one]] & suspects).bit_count() - len(left))
        )
        answer = look(names[chosen], len(left))
        if answer is None:
            skipped.add(chosen)
        else:
            suspects &= ancestry[names[chosen]] if answer else ~ancestry[names[chosen]]
        distance = max(1, 2 * distance) if answer is None else 0
