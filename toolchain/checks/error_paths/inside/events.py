"""What --error-paths writes to the journals."""

from ....probe.protocol import Event

PASS = "error-paths"
NEED_AN_ARGUMENT = ("operand", "value")  # the causes that come about by replacing one

Address = tuple[str, int]
"""A module, and the offset of a call in it."""

Instruction = tuple[int, int, int]
"""In Python code: the sum of the letters of its function's name, that function's first line, and the offset."""

Argument = tuple[Instruction, tuple[int, ...]]
"""Where a value lay in a Python call: its slot, and then its index in each list, tuple or dict on the way."""


def slowness(seconds: float) -> int:
    """0 below half a second, and one more for each fourfold."""
    return (int(seconds * 2).bit_length() + 1) // 2


class SiteSeen(Event, tag="site"):
    """In the plain pass, once in each process."""

    site: int
    cause: str  # memory, exception, operand or value: see error_paths.h
    call: str  # "" if only the callee's address tells
    callee: tuple[Address, ...]  # its own call, if it made one
    callers: tuple[Address, ...]  # the project's, innermost first


class SitesReached(Event, tag="sites-reached"):
    """In the plain pass. It leaves out the sites that enough tests, and quicker ones, have reached."""

    test: str
    seconds: float
    sites: tuple[tuple[int, Argument | None], ...]


class SitesNearChange(Event, tag="sites-near-change"):
    """With --since: reached by a test that reaches the changed code."""

    sites: tuple[int, ...]


class SitePlanned(Event, tag="site-planned"):
    """Its frames are the `Calls` whose key is its number."""

    site: int
    call: str
    cause: str
    has_test: bool = True


class Tried(Event, tag="tried"):
    """One test was run to fail one site."""

    site: int
    test: str
    argument: Argument | None = None
    process: int = 0  # a serial
    alone: bool = False  # in a process of its own; the reports of the others only choose what to try alone
    failed: bool = False  # the site was reached, and made to fail
    ending: str = "passed"  # the test's; or raised, died, hung, or missing if it was not collected
    status: int = 0  # of a process that died
    suspect: bool = False
    complaint: str = ""  # the kind of wrong result that CPython complained of
    panic_message: str = ""
    panic_at: str = ""  # the key of its `Calls`
    control: int = 0  # the process in which the test was cut short at the same point, with no call failed
    open_view: str = ""  # the key of the `Calls` that opened a buffer which was never released
    leaks_unsettled: bool = False  # it leaked among others, or the check could not be made
