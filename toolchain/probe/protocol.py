"""All that passes between sanenv and the probe: one type for each message.

Both sides import this file. Every Python process of a run loads it, so it uses built-in modules only.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from typing_extensions import dataclass_transform
else:
    Any = object

    def dataclass_transform(**_):
        return lambda cls: cls


FOLDER_VARIABLE = "SANENV_SESSION"
PLUGIN = "sanenv"  # its name in pytest
JOURNAL = "journal.jsonl"
CONFIG = ".sanenv-config"
ORDERS = ".sanenv-orders"
MISSING_MODULES = ".sanenv-missing"
NOT_A_WHEEL_TEST = "not among the tests of the release's wheels"  # begins the reason for a skip
NOTE_MARK = b"==sanenv== "

# A further pass runs in one or more jobs, each with a folder that holds its copy of the project's tree.
JOB_VARIABLE = "SANENV_JOB"  # I/N, from 0
COPY_VARIABLE = "SANENV_COPY"
COPY_MADE = "made"  # a file that is newer than each one that was copied
COPY_TEMPORARY = "temporary"  # a link to the job's TMPDIR

# The run table is a file that all processes map; native/probe.h has the same layout.
RUN_TABLE = ".sanenv-board"
RUN_TABLE_HEADER = "12xII4x"  # the reports, and the events, that could not be written
RUN_TABLE_ROW = "II4x"  # a runner's process id and its context
RUN_TABLE_SIZE = 24 + 1022 * 12
TIMED = 0x80000000  # set in a context to which the time-out applies
HANG_SIGNAL = 61  # SIGRTMAX - 3

PythonStack = tuple[tuple[str, str, int], ...]
"""Function, file and line of each call, innermost first."""


@dataclass_transform(kw_only_default=True)
class Message:
    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


class Encoded(tuple[Any, ...]):
    """Stands for a tuple that native code has written as JSON already."""

    def __init__(self, json: str) -> None:
        self.json = json

    def __new__(cls, json: str) -> "Encoded":
        return super().__new__(cls)


class Config(Message):
    """What holds for every process of a run."""

    logs: str
    scratch: str
    watchers: dict[str, dict[str, Any]]  # with their options
    python_frames: bool
    pool: bool
    free_lists: bool
    status_after_report: int = 0  # set where the runtime leaves it to the probe to end a process
    supervised: bool  # False under `sanenv env`
    report_command: tuple[str, ...]
    project_modules: tuple[str, ...]  # files, and folders of them
    quiet_folders: tuple[str, ...]
    options: dict[str, str]  # ASAN_OPTIONS and its kin, as sanenv set them
    insisted: dict[str, str]  # the options that no process may change


class Orders(Message):
    """What the next pytest is to run."""

    max_crashes: int = 1
    resume: bool = False
    only: tuple[str, ...] | None = None
    second_run: bool = False  # these tests have been counted already
    skip_collectors: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    durations: dict[str, float] = {}
    shared_seconds: float = 0  # what shared fixtures took in the plain pass
    has_arguments: bool = True
    spare_modules: tuple[str, ...] = ()  # those that sanenv installs if a test misses them
    wheel_tests: tuple[
        str, ...
    ] = ()  # if there are any, a file outside them is skipped when it lacks a module
    extra: dict[str, Any] = {}  # for a check's own plugin


class Event(Message):
    """One line of the journal. Writing it fills in who wrote it."""

    tag = ""
    pid: int = 0
    serial: int = 0  # unique in the run, which process ids are not; 0 outside Python processes

    def __init_subclass__(cls, tag: str) -> None:
        cls.tag = tag


class StepStarted(Event, tag="step"):
    time: int = 0
    phase: str | None = None  # None for the tests themselves


class StepEnded(Event, tag="step-ended"):
    time: int = 0
    status: int = 0


class Started(Event, tag="started"):
    """A Python process began, or was forked."""

    birth: int = 0
    ancestors: tuple[tuple[int, int], ...] = ()  # their ids and times of birth
    forked_from: int = 0  # a serial
    options: dict[str, str] = {}  # those that it was given instead of sanenv's
    restarted: bool = False  # with the insisted options on top of those
    folder: str = ""


class Program(Event, tag="program"):
    """A native program of the project began."""

    path: str
    process: int = 0  # the id of the runner above it
    options: dict[str, str] = {}
    folder: str = ""


class Exited(Event, tag="exited"):
    process: int  # its id
    status: int  # negative for a signal


class Leaving(Event, tag="leaving"):
    """Python code called os._exit."""

    caller: str  # a module's name


class ModuleLoaded(Event, tag="module"):
    path: str


class ProjectLoaded(Event, tag="process"):
    pass


class Proof(Event, tag="proof"):
    """The outcome of testing that a sanitizer is at work in this process, now."""

    sanitizer: str
    lapse: str = ""  # why it is not


class LeaksChecked(Event, tag="leaks-checked"):
    """Stands for the proof of the leak check in folders of format 1."""


class ProbeFailed(Event, tag="probe-failed"):
    message: str


class RunnerStarted(Event, tag="pytest"):
    """This process runs tests, and says which."""

    runner: str = "pytest"
    rerun: bool = False


class ContextBegan(Event, tag="context"):
    """A test, fixture or phase began. Allocations and reports carry its number."""

    number: int = 0
    time: int = 0
    test: str | None = None
    phase: str | None = None
    during: str | None = None  # the test that asked for this fixture
    shared: bool = False  # the fixture outlives that test
    collector: str | None = None


class CollectorLeft(Event, tag="collected-from"):
    collector: str


class NotCollected(Event, tag="collection"):
    test: str
    outcome: str
    message: str = ""


class Selected(Event, tag="selected"):
    tests: tuple[str, ...]
    total: int = 0
    suite: str = ""
    narrowed: bool = False
    root: str = ""
    by_path: bool = True  # whether a test's id, given as an argument, selects that test alone


class TestEnded(Event, tag="result"):
    test: str
    outcome: str  # passed, failed, skipped, or crashed in a fork of its own
    ran: bool = False  # its body was entered
    xfailed: bool = False
    seconds: float = 0
    set_up_seconds: float = 0
    failure: str = ""
    skip_reason: str = ""
    reports: tuple[dict[str, Any], ...] = ()  # pytest's, for the process that goes on after a crash


class Finished(Event, tag="finished"):
    status: int = 0
    worker: bool = False


class GaveUp(Event, tag="gave-up"):
    """pytest ended before its session: after --help, a mistake in the arguments or a broken conftest.py."""

    message: str = ""


class CopyLacks(Event, tag="copy-lacks"):
    """What lies outside the project, and was too large for the copy that a further pass ran in."""

    paths: tuple[str, ...]


class Calls(Event, tag="calls"):
    """A stack that a check's own events refer to. The record has it symbolized, under `stacks`."""

    key: str
    native: tuple[tuple[str, int], ...]  # the module and the offset of each call, innermost first
    python: PythonStack = ()


class LeakGroup(Message):
    """Leaked blocks that share one of LSan's records, a type, a context and a Python stack."""

    record: int
    type: str
    excuse: str
    inherited: bool
    context: int
    importing: bool
    python: PythonStack
    roots: int
    held: int
    bytes: int
    held_bytes: int
    untraversed: str = ""  # the type without tp_traverse that their cycle runs through


class Note(Message):
    """A line in a process's log, beside a sanitizer's report, that says who caused it."""

    event: str = ""
    serial: int = 0
    context: int = 0
    importing: bool = False
    last: bool = False
    went_on: bool = False  # after a report of ASan's
    kind: str = ""  # of a broken rule of the C API
    message: str = ""
    python: PythonStack = ()
    allocation: PythonStack = ()
    free: PythonStack = ()
    threads: tuple[PythonStack, ...] = ()
    groups: tuple[LeakGroup, ...] = ()


_ESCAPES = {**{code: f"\\u{code:04x}" for code in range(32)}, 34: '\\"', 92: "\\\\"}


def encode(message: Message) -> bytes:
    """One line of JSON. The json module is slow to import, and tests replace its functions."""
    tag = {"event": message.tag} if isinstance(message, Event) else {}
    return f"{_json(tag | vars(message))}\n".encode("utf-8", "backslashreplace")


def _json(value: Any) -> str:
    if isinstance(value, str):
        is_plain = type(value) is str and value.isprintable() and '"' not in value and "\\" not in value
        return f'"{value if is_plain else str.translate(value, _ESCAPES)}"'
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return float.__repr__(value).replace("nan", "NaN").replace("inf", "Infinity")
    if isinstance(value, Encoded):
        return value.json
    if isinstance(value, Message):
        return _json(vars(value))
    if isinstance(value, dict):
        return "{" + ",".join([f"{_json(str(key))}:{_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([_json(item) for item in value]) + "]"
    return _json(str(value))
