"""The values in findings.json, format 1."""

from __future__ import annotations

from typing import Literal

import msgspec

from toolchain.base.errors import Exit

SCHEMA = 1

Sanitizer = Literal["address", "leak", "undefined", "thread", "memory", "python", "runtime"]
Origin = Literal["project", "dependency", "interpreter", "system", "sanitizer", "python"]
Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")


class Frame(msgspec.Struct, frozen=True, kw_only=True, cache_hash=True):
    """One call. The first four fields are for people; `raw_*` hold what the runtime printed."""

    function: str | None = None
    file: str | None = None
    line: int | None = None
    module: str | None = None
    origin: Origin = "project"
    column: int | None = None
    offset: int | None = None
    # Suppression rules match these. None means the same as the readable field.
    raw_function: str | None = None
    raw_file: str | None = None
    raw_module: str | None = None
    glue: bool = False  # pybind11, Cython's helpers and the like: never a finding's function
    build_id: str | None = None  # of the module, kept while the frame is still to be symbolized


class Stack(msgspec.Struct, frozen=True, kw_only=True):
    """Frames, innermost first. Python-level frames have origin "python", and follow the native ones."""

    role: str  # access, allocation, free, previous-access, thread-creation, ...
    frames: tuple[Frame, ...] = ()
    label: str = ""
    left_out: int = 0  # frames that only the raw log has: repeats, and in a variant those that no rule sees


class Injected(msgspec.Struct, frozen=True, kw_only=True):
    """The call that was made to fail, and the place it was made from."""

    call: str
    function: str | None = None
    file: str | None = None
    line: int | None = None
    # What makes it fail in real life: an exception from Python code, text with a lone surrogate, an integer that
    # is too large, bytes that are no text, or only running out of memory.
    cause: Literal["exception", "memory", "surrogate", "overflow", "bytes"] = "memory"


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """One report as a sanitizer printed it, with what a run knows about it. The first stack is the fault."""

    sanitizer: Sanitizer
    kind: str
    message: str = ""
    stacks: tuple[Stack, ...] = ()
    count: int = 1  # reports; for a leak, blocks
    bytes: int | None = None
    tests: tuple[str, ...] = ()
    phases: tuple[str, ...] = ()  # collection, import, "fixture NAME", shutdown, ...
    object_type: str | None = None  # of a leaked Python object
    indirect: bool = False  # a leak that only other leaks point to, not yet folded under its root
    reproduce: str | None = None
    details: dict[str, str | int] = {}  # access size, region, ...
    injected: Injected | None = None
    aliases: tuple[str, ...] = ()  # the ids that this bug has where less is known of it
    check: str | None = None  # what found it: "tests", or a check's name; None in logs and older files
    needs: tuple[str, ...] = ()  # the flags, without dashes, that a run must have to show it
    reproducer: str | None = None  # a script that shows it; the path starts at the folder of findings.json


class Finding(Report, frozen=True, kw_only=True):
    """One distinct bug: all the reports that share an id."""

    id: str
    function: str | None = None
    file: str | None = None
    line: int | None = None
    severity: Severity | None = None  # None only in older files, until they are read
    takes: str = ""  # what it takes to happen
    script: str | None = None  # the text of `reproducer`, unless it is long
    # Set when the reports had different stacks: a rule may hide some and leave the others.
    variants: tuple[Report, ...] = ()
    rule: str | None = None  # under `suppressed`: the rule's text, or "baseline"
    rule_source: str | None = None  # its file:line
    reason: str | None = None  # under `suppressed` and `set_aside`


class TestCounts(msgspec.Struct, frozen=True, kw_only=True):
    passed: int = 0
    failed: int = 0  # errors and time-outs included, crashes not
    crashed: int = 0
    skipped: int = 0
    not_run: int = 0


class Module(msgspec.Struct, frozen=True, kw_only=True):
    """A native module that the tests really loaded."""

    path: str
    instrumented: bool
    origin: Origin = "project"


class Problem(msgspec.Struct, frozen=True, kw_only=True):
    """A reason why the run cannot be called clean."""

    code: str
    message: str
    remedy: str = ""
    # A decisive problem is exit 3 even beside findings; the others only stand in the way of exit 0 and 4.
    decisive: bool = True


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What one run covered. Plain logs have none."""

    project: str = ""
    recipe: str = ""
    python: str = ""  # "3.13.5"
    compiler: str = ""  # "gcc 12.2.0"
    sanitizers: tuple[str, ...] = ()  # those that were in force; "leak" only if leaks were checked
    checks: tuple[str, ...] = ()  # of "error-paths" (at every site), "references", "deep" and "assertions"
    packages: dict[str, str] = {}  # normalised name to version
    instrumented: dict[str, str] = {}  # those of them that were built with the sanitizers
    complete: bool = False  # the whole suite (or this shard of it) ran: no selection, no early stop
    shard: tuple[int, int] | None = None  # I and N, from 1
    suite: str = ""  # a hash of all collected test ids, equal across the shards of one run
    status: int = 0  # the command's own failure, where test counts and findings do not explain it
    commit: str = ""  # of its checkout; ends in "-dirty" if tracked files differed
    wraps_usually: bool = False  # the project's usual build has -fwrapv, and this one had not
    source_roots: tuple[str, ...] = ()  # where frames' relative file names can be found


class ErrorPaths(msgspec.Struct, frozen=True, kw_only=True):
    """Counts of call sites."""

    reached: int = 0
    failed: int = 0
    left: dict[str, int] = {}  # those that were not failed, by reason
    # Each site reached, by a name that every shard gives it, and why it was left; "" if it was failed.
    sites: dict[str, str] = {}


class Left(msgspec.Struct, frozen=True, kw_only=True):
    """A test or a call site that a check did not check."""

    check: str
    name: str
    reason: str


class LeftCallable(msgspec.Struct, frozen=True, kw_only=True):
    callable: str
    reason: str


class VariedCalls(msgspec.Struct, frozen=True, kw_only=True):
    """What a check that varies the tests' calls got to."""

    callables: int = 0  # that it saw
    tried: int = 0
    calls: int = 0
    left: tuple[LeftCallable, ...] = ()


class FileCoverage(msgspec.Struct, frozen=True, kw_only=True):
    file: str
    covered: tuple[int, ...] = ()  # line numbers
    missed: tuple[int, ...] = ()
    beyond_tests: tuple[int, ...] = ()  # those of `covered` that only a further pass reached


class Coverage(msgspec.Struct, frozen=True, kw_only=True):
    lines: int = 0
    covered: int = 0
    files: tuple[FileCoverage, ...] = ()


class Result(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    findings: tuple[Finding, ...] = ()
    suppressed: tuple[Finding, ...] = ()
    set_aside: tuple[Finding, ...] = ()
    fixed: tuple[Finding, ...] = ()  # in the baseline, and gone
    hangs: tuple[Finding, ...] = ()  # tests ended at the time-out, with their stacks; counted as failed
    tests: TestCounts = TestCounts()
    modules: tuple[Module, ...] = ()
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()  # what was not checked, cut or expired
    runs: tuple[RunInfo, ...] = ()
    rule_files: tuple[str, ...] = ()  # the user's suppression files that were applied
    mended_rules: tuple[str, ...] = ()  # "FILE:LINE: what it accepts", for those whose finding is gone
    left: tuple[Left, ...] = ()
    error_paths: ErrorPaths | None = None
    coverage: Coverage | None = None
    misuse: VariedCalls | None = None
    fuzz: VariedCalls | None = None
    races: VariedCalls | None = None
    fail_on: Severity | None = None  # lesser findings are counted, and do not fail; None: all fail

    def fails(self, finding: Finding) -> bool:
        """For one of `findings`."""
        if finding.sanitizer == "runtime" or not (self.fail_on and finding.severity):
            return True
        return SEVERITIES.index(finding.severity) <= SEVERITIES.index(self.fail_on)

    @property
    def failing(self) -> tuple[Finding, ...]:
        return tuple(filter(self.fails, self.findings))

    @property
    def exit_code(self) -> Exit:
        sanitizer_failed = any(finding.sanitizer == "runtime" for finding in self.findings)
        if sanitizer_failed or any(problem.decisive for problem in self.problems):
            return Exit.UNCHECKED
        if self.failing:
            return Exit.FINDINGS
        if self.problems:
            return Exit.UNCHECKED
        if self.tests.failed or self.hangs or any(run.status for run in self.runs):
            return Exit.TESTS_FAILED
        return Exit.CLEAN
