"""Records of runs that never took place. Each test changes one thing in a clean one."""

from msgspec.structs import replace

from toolchain.findings.model import Frame, Report, Stack
from toolchain.probe.protocol import ContextBegan, Selected
from toolchain.record.description import Description
from toolchain.record.model import Attempt, LoadedModule, Observation, Process, Record, Step
from toolchain.verdict.judge import judge

MODULE = LoadedModule(path="/store/venv/lib/site-packages/ring.so", shown="ring.so")
DESCRIPTION = Description(
    project="/project",
    root="/project",
    workspace="/store",
    sanitizers=("address", "leak", "undefined"),
    modules=(MODULE.path,),
    invocation=("sanenv", "test"),
    timeout=5,
)
PROVED = frozenset({"address", "leak"})
RUNNER = Process(
    number=1, pid=10, step=0, runner="pytest", has_project=True, proved=PROVED, finished=0, status=0
)
SCRIPT = replace(RUNNER, runner=None, finished=None)
CHILD = Process(number=2, pid=11, step=0, parent=1, has_project=True, proved=PROVED)
DEAD_RUNNER = replace(RUNNER, proved=frozenset({"address"}), finished=None, status=86, place="test_a")


def passed(test="test_a", **fields):
    return Attempt(**{"test": test, "process": 1, "outcome": "passed", "entered": True, **fields})


def unfinished(test="test_a", process=1):
    return Attempt(test=test, process=process)


def record(*processes, attempts=None, selected=None, status=0, description=None, **fields):
    attempts = [passed()] if attempts is None else attempts
    tests = tuple(dict.fromkeys(one.test for one in attempts)) if selected is None else tuple(selected)
    usual = {
        "description": replace(DESCRIPTION, **(description or {})),
        "processes": {process.number: process for process in processes or [RUNNER]},
        "attempts": tuple(attempts),
        "selections": (Selected(tests=tests, total=len(tests)),),
        "steps": (Step(status=status),),
        "modules": (MODULE,),
    }
    return Record(**usual | fields)


def script(*processes, **fields):
    """A command that runs no tests."""
    return record(
        *processes or [SCRIPT], attempts=[], selections=(), description={"expects_tests": False}, **fields
    )


def seen(kind="heap-buffer-overflow", *, process=1, origin="project", test="test_a", details=None, **fields):
    sanitizer = fields.pop("sanitizer", {"leak": "leak", "data-race": "thread"}.get(kind, "address"))
    frame = Frame(
        function=fields.pop("function", "peek"), file="ring.c", line=4, module="ring.so", origin=origin
    )
    report = Report(
        sanitizer=sanitizer, kind=kind, stacks=(Stack(role="access", frames=(frame,)),), details=details or {}
    )
    return Observation(report=report, process=process, context=ContextBegan(test=test, pid=10), **fields)


def verdict(of):
    result = judge(of)
    return result.exit_code, [problem.code for problem in result.problems]


def once_accepted(of):
    """The exit code when a baseline holds every finding."""
    return replace(judge(of), findings=()).exit_code
