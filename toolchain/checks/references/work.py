from __future__ import annotations

import platform
from collections.abc import Iterable, Sequence

from toolchain.checks.error_paths.work import WORK as ERROR_PATHS
from toolchain.checks.references import DEEP, REFERENCES, judge, judge_failing, run
from toolchain.checks.work import Again, Work
from toolchain.environment.model import CheckFlags
from toolchain.findings.model import Finding, Result
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import Settings
from toolchain.record.model import Record
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite

# The audit sees each write to a count, so ASan's checks must be calls instead of inline code.
_AS_CALLS = "asan-instrumentation-with-call-threshold=0"
# It sees a function only by a call that it makes, and `return Py_None;` makes none. As -pg does, the last flags
# have each function call mcount, which does nothing. Unlike it, they add nothing to a link.
_FLAGS = {
    "gcc": (f"--param={_AS_CALLS}", "-fprofile"),
    "clang": ("-mllvm", f"-{_AS_CALLS}", "-Qunused-arguments", "-Xclang", "-pg"),
}
# It replaces return addresses, which a function that has signed them would refuse.
_UNSIGNED = ("-mbranch-protection=none",) if platform.machine() == "aarch64" else ()


class _References(Work):
    def claims(self, settings: Settings) -> tuple[str, ...]:
        return tuple(option.key for option in (REFERENCES, DEEP) if option.of(settings))

    def build_flags(self, interpreter: Interpreter, settings: Settings) -> CheckFlags:
        if not REFERENCES.of(settings) or interpreter.recipe.runtime != "address":
            return CheckFlags()
        return CheckFlags(
            compile=(*_FLAGS[interpreter.compiler.family], *_UNSIGNED), rust=(f"-Cllvm-args=-{_AS_CALLS}",)
        )

    def run(self, folder: RunFolder, suite: Suite) -> None:
        if REFERENCES.of(folder.environment.settings) and "api_rules" in folder.watchers:
            run.audit_references(folder, suite)
            run.audit_failing_paths(folder, suite)

    def judge(self, record: Record, result: Result) -> Result:
        return judge_failing.rule(record, judge.rule(record, result))

    def again(self, finding: Finding) -> Sequence[Again]:
        ways = ERROR_PATHS.again(finding) if finding.injected else super().again(finding)
        return [way._replace(flags=way.flags | {REFERENCES.key: True}) for way in ways]

    def doubts(self, finding: Finding, now: Result) -> Iterable[str]:
        for left in now.left:
            if left.check == REFERENCES.key and left.name in finding.tests and left.reason != judge.ELSEWHERE:
                yield f"{left.name} was not audited: {left.reason}."


WORK = _References()
