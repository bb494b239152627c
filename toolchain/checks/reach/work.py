from __future__ import annotations

from typing import Any

from toolchain.checks.reach.inside.events import Entered, Focused
from toolchain.checks.reach.sources import Doubt, callers_of, changed_functions
from toolchain.checks.registry import CHECKS
from toolchain.checks.work import Work
from toolchain.environment.model import CheckFlags, Environment
from toolchain.findings.model import Result
from toolchain.history import SINCE
from toolchain.history.changes import Changes
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import Settings
from toolchain.record.model import Record
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite
from toolchain.run.watchers import Watchers
from toolchain.verdict.adding import added, some, with_run

_WATCHER = "reach.watcher"
# Each function calls mcount as it begins. Unlike -pg, these add nothing to a link.
_FLAGS = {"gcc": ("-fprofile",), "clang": ("-Qunused-arguments", "-Xclang", "-pg")}
_LAST_MARK = 255  # a mark is a byte, and this one is shared by all callers that are left without


class _Reach(Work):
    def build_flags(self, interpreter: Interpreter, settings: Settings) -> CheckFlags:
        if not _is_on(settings):
            return CheckFlags()
        flags = _FLAGS[interpreter.compiler.family]
        others = (check.work.build_flags(interpreter, settings) for check in CHECKS if check.work is not self)
        # Flags that are there already would only make for another build.
        return CheckFlags(() if any(flags[-1] in one.compile for one in others) else flags)

    def watchers(self, environment: Environment) -> Watchers:
        if not _is_on(environment.settings):
            return {}
        try:
            return {_WATCHER: _plan(environment)}
        except Doubt as doubt:
            return {_WATCHER: {"doubt": str(doubt), "code": {}}}

    def run(self, folder: RunFolder, suite: Suite) -> None:
        if plan := folder.watchers.get(_WATCHER):
            try:
                folder.write(_focus(plan, folder.so_far()))
            except Doubt as doubt:
                folder.write(Focused(doubt=str(doubt)))

    def judge(self, record: Record, result: Result) -> Result:
        for focus in record.events(Focused):
            if focus.doubt:
                return added(result, [f"the deeper checks tried everything: {focus.doubt}"])
            note = (
                f"the deeper checks tried only what reaches the changed code ({some(focus.functions)}): "
                f"{focus.reaching:,} of {focus.reaching + len(focus.spared):,} tests"
            )
            # So that no finding counts as fixed, and no rule as unused, for not showing here.
            return added(with_run(result, complete=False), [note])
        return result


def _is_on(settings: Settings) -> bool:
    return bool(SINCE.of(settings)) and any(check.work.claims(settings) for check in CHECKS)


def _plan(environment: Environment) -> dict[str, Any]:
    """Each compiled function that holds changed lines, or a caller's, gets a mark."""
    from toolchain.checks.reach.machine_code import holders_of  # pyelftools is slow to import

    changed = changed_functions(Changes(environment.settings.project, SINCE.of(environment.settings)))
    spans = {*changed, *callers_of(changed, environment.workspace.copy)}
    holders = [
        (held.intersection(changed), module, symbol)
        for module in environment.built.modules
        for symbol, held in holders_of(spans, module).items()
    ]
    marks: dict[object, list[int]] = {span: [] for span in changed}
    code: dict[str, list[tuple[int, int, int]]] = {}
    for mark, (own, module, symbol) in enumerate(sorted(holders, key=lambda one: not one[0]), 1):
        if own and mark >= _LAST_MARK:
            raise Doubt("the changed code is in too many places")
        for span in own:
            marks[span].append(mark)
        code.setdefault(module, []).append((symbol.start, symbol.size, min(mark, _LAST_MARK)))
    return {"code": code, "functions": [(span.name, marks[span]) for span in changed], "count": len(holders)}


def _focus(plan: dict[str, Any], plain: Record) -> Focused:
    if "doubt" in plan:
        raise Doubt(plan["doubt"])
    entered = list(plain.events(Entered))
    of_changes = {mark for _, marks in plan["functions"] for mark in marks}
    if any(of_changes.intersection(one.marks) for one in entered if not one.test):
        raise Doubt("the changed code runs outside the tests too, as during an import")
    seen = {mark for one in entered for mark in one.marks}
    for name, marks in plan["functions"]:
        if seen.isdisjoint(marks):
            raise Doubt(f"no test was seen to run {name}")
    # A test that died has said nothing, and so is not spared.
    spared = {one.test for one in entered if one.test} - {one.test for one in entered if one.marks}
    return Focused(
        functions=tuple(dict.fromkeys(name for name, _ in plan["functions"])),
        spared=tuple(sorted(spared)),
        has_idle_caller=len(seen) < plan["count"],
        reaching=len({attempt.test for attempt in plain.attempts} - spared),
    )


WORK = _Reach()
