"""What a check does in a run. Each method is a moment at which it may act, whether it is on or not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from toolchain.environment.model import CheckFlags, Environment
from toolchain.findings.model import Finding, Result
from toolchain.findings.needs import ASSERTIONS, needed
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import Settings
from toolchain.record.model import Record
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite
from toolchain.run.watchers import Watchers

if TYPE_CHECKING:
    from toolchain.interpreter import doctor


class Again(NamedTuple):
    """A run that may show a finding again."""

    flags: dict[str, Any]  # beside the original run's, in which every check is first switched off
    tests: tuple[str, ...] | None  # None for all that the original run ran
    runs_scripts: bool = False  # the finding's reproducers too, after those tests


class Work:
    def claims(self, settings: Settings) -> tuple[str, ...]:
        """Its words in the summary's "checked" line, each named as a flag. `judge` takes back those not earned."""
        return ()

    def examine(self, settings: Settings) -> Iterable[doctor.Check]:
        """Its lines in `sanenv doctor`. What it lacks is a failure only if it is on."""
        return ()

    def build_flags(self, interpreter: Interpreter, settings: Settings) -> CheckFlags:
        return CheckFlags()

    def watchers(self, environment: Environment) -> Watchers:
        """What each process of the plain pass starts."""
        return {}

    def run(self, folder: RunFolder, suite: Suite) -> None:
        """Its pass, after the plain one and those of the checks above it in the registry."""

    def judge(self, record: Record, result: Result) -> Result:
        """Its rule. The findings that it adds are marked as its own."""
        return result

    def again(self, finding: Finding) -> Sequence[Again]:
        """For a finding of its own, the quickest first. The last must be sure to show it, unless it is mended."""
        flags = {need: True for need in needed(finding) if need != ASSERTIONS}
        return [Again(flags, finding.tests or None), Again(flags, None)]

    def doubts(self, finding: Finding, now: Result) -> Iterable[str]:
        """Why the absence of its finding from such a run proves nothing."""
        return ()
