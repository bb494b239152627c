from ....probe.protocol import Event

CALLER = 1  # the mark of a function that may call the changed code; higher ones hold some of it


class Entered(Event, tag="reach-entered"):
    test: str  # empty for the time outside the tests
    marks: tuple[int, ...]


class Focused(Event, tag="reach-focused"):
    """Written by sanenv, after the plain pass."""

    doubt: str = ""  # why no test is spared
    functions: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    reaching: int = 0
