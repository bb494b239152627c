from ....probe.protocol import Event


class Entered(Event, tag="reach-entered"):
    test: str  # empty for the time outside the tests
    marks: tuple[int, ...]


class Focused(Event, tag="reach-focused"):
    """Written by sanenv, after the plain pass."""

    doubt: str = ""  # why no test is spared
    functions: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    reaching: int = 0
    has_idle_caller: bool = False  # no test entered some function that may call the changed code
