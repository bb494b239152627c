"""What the pass writes to its journal."""

from ....probe.protocol import Event

PASS = "misuse"
RECORDING = "recording.calls"  # in the pass's folder
BARE, AGAIN = "not initialised:", "initialised again:"  # two sorts of cause
BARE_IN_PYBIND11 = f"{BARE} a class of pybind11"


class Planned(Event, tag="misuse-planned"):
    """Written by sanenv."""

    callables: tuple[str, ...]
    left: dict[str, str]
    jobs: int
    recorder_failures: tuple[str, ...] = ()


class Progress(Event, tag="misuse-progress"):
    fraction: float
    calls: int


class Suspect(Event, tag="misuse-suspect"):
    """A trial that went wrong by itself, shrunk."""

    script: str
    callable: str
    varied: str
    test: str = ""
    cause: str = ""
    was_starved: bool = False  # its script gets more memory, and may well do no harm


class Explored(Event, tag="misuse-explored"):
    """One job has ended."""

    calls: int
    tried: tuple[str, ...]
    left: dict[str, str]
    unsteady: tuple[str, ...] = ()  # callables that went wrong only after other trials
    exits: tuple[str, ...] = ()  # those that ended the process, with no report
    lapse: str = ""  # of the leak check
