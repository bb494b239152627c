"""`--references` with `--error-paths`: audits counts where the calls fail that the project lived through."""

from __future__ import annotations

from toolchain.base.console import step
from toolchain.findings.checks import REFERENCES
from toolchain.record.references import FAILING_PASS
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite
from toolchain.run.references import run_audit
from toolchain.verdict.error_paths import survived


def audit_failing_paths(folder: RunFolder, suite: Suite) -> None:
    if (
        REFERENCES not in folder.description.checks
        or not {"error_paths", "api_rules"} <= folder.checks.keys()
    ):
        return
    sites = survived(folder.record())
    trials = [(test, number) for number, test, _, _, _ in sites]
    operands = {number: (argument, call) for number, _, argument, call, _ in sites}
    with step("auditing reference counts where calls fail"):
        run_audit(folder, suite, FAILING_PASS, trials, operands=operands)
