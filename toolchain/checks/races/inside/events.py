"""What passes between sanenv and the pass that makes pairs of calls, and what the journal keeps of it."""

from typing import NamedTuple

from ....probe.protocol import Event

# How the second call is placed: after the first; at each of its steps; wherever it has released the GIL.
TURNS, OVERLAP, RELEASED = "turns", "overlap", "released"
ANSWERS = "answers.{job}.marshal"  # in the pass's folder


class Trial(NamedTuple):
    setup: tuple[str, ...]
    first: str
    second: str
    mode: str = TURNS
    callables: tuple[str, ...] = ()
    needs_new_process: bool = False


class Answer(NamedTuple):
    ending: str = "ended"  # or died, hung, died-overlapping, hung-overlapping, or skipped after such a hang
    log: str = ""  # what the sanitizer said meanwhile
    calls: int = 0
    # Of the first call:
    steps: int = 0
    changes: int = 0
    sections: int = 0
    raised: str = ""


class PairsTried(Event, tag="pairs-tried"):
    """Written by sanenv, when all pairs have run."""

    callables: int = 0
    tried: int = 0
    calls: int = 0
    left: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    failure: str = ""  # of sanenv's own machinery


class RaceSeen(Event, tag="race-seen"):
    """Written by sanenv: a report from among other pairs, which stands in if its script alone shows nothing."""

    script: str  # its path
    report: str  # as JSON


class ThreadsAsked(Event, tag="threads-asked"):
    """Written by sanenv, under --threads."""

    has_gil: bool = False
