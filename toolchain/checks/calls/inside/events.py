"""What a pass that runs scripts writes to its journal."""

import re

from ....probe.protocol import Event

RECORDED = "passes/calls"  # in the run's folder
LARGEST_BLOCK = 3 << 30  # bytes that a script is granted at once
INPUT = "input.marshal"  # in a pass's folder: what it is to do


def gist(message: str) -> str:
    """What the messages of one SystemError or panic have in common."""
    message = re.sub(r".*?(?=returned (a result with|NULL without))", "", message, count=1)
    return re.sub(r"<.*>|\S+\.c:|`.*|\d+|'.*'|\".*\"|(?<=[a-z]): .*", "", message, flags=re.DOTALL).strip()


class ScriptPlanned(Event, tag="script"):
    """Written by sanenv."""

    number: int
    path: str  # from the results folder
    text: str
    tests: tuple[str, ...] = ()
    varied: str = ""
    callable: str = ""
    details: dict[str, str] = {}


class ScriptRan(Event, tag="script-ran"):
    number: int
    process: int
    ending: str  # ended, raised, died or hung
    status: int = 0
    error: str = ""  # the type and the message of what it raised
    entry: str = ""  # the callable from which a SystemError or a panic came
    stack: str = ""  # the key of that error's native stack
    output: str = ""  # the end of what it printed, if it panicked or died
    leaks_unchecked: str = ""  # why
    ran_out_of_memory: bool = False


class Reduced(Event, tag="reduced"):
    """A script that may show the finding that `reproduce` is about."""

    script: str
    callable: str = ""
