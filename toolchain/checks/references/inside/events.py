"""What the audit of references tells sanenv. Both sides import this file."""

from ....probe.protocol import Event

PASS = "references"
FAILING_PASS = "references_failing"  # the same audit, with calls made to fail

NativeStack = tuple[tuple[str, int], ...]
"""Module and offset of each call, innermost first."""

# In the order of the native half's enums.
ACTIONS = ("taken", "released", "returned", "handed-over", "stored", "forgotten")
FAULTS = ("no-exception", "needless-exception", "lost-exception", "pending-exception")


class Audited(Event, tag="references-audited"):
    """The audit reached its end. Each test that was ordered and is not listed here was not audited."""

    outcomes: dict[str, str] = {}  # of the tests that ended alike each time
    elsewhere: tuple[str, ...] = ()  # those that ran none of the project's native code in this process
    stuck: tuple[str, ...] = ()
    only_at_first: tuple[str, ...] = ()  # a repeat ran none of it, as where Python code caches the result
    untraced: int = 0  # objects that drifted, but were too many to watch


class Miscount(Event, tag="references-miscount"):
    """References to one object that are too many (amount > 0) or too few."""

    object_type: str
    object_name: str = ""
    amount: int
    calls: int = 0  # from Python into the project, that the amount is spread over
    evidence: str  # drift, deficit (below what the collector sees) or leak
    action: str = ""  # one of ACTIONS, or "traversed"; empty if no code of the project explains it
    callee: str = ""
    calls_key: str = ""  # of its stack
    last_key: str = ""  # of where the project's code was last seen, before it returned to Python
    raised: bool = False  # it returned with an exception
    tests: tuple[str, ...] = ()
    site: int = 0  # the call that was made to fail


class Breach(Event, tag="references-breach"):
    """A rule about exceptions was broken."""

    fault: str
    name: str  # of the exception, or of the function that was called
    calls_key: str
    test: str
    site: int = 0
