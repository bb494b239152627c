"""Starts a pass that makes up calls, and the one that runs the scripts which came of them."""

from __future__ import annotations

import marshal
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolchain.base.files import fingerprint, write_atomic
from toolchain.checks.calls import UNCONTAINED
from toolchain.checks.calls.inside.events import INPUT, LARGEST_BLOCK, ScriptPlanned
from toolchain.environment.venvs.probe import PACKAGE
from toolchain.recipe.profiles import Option
from toolchain.record.description import REPRODUCERS
from toolchain.run.folder import RunFolder
from toolchain.run.further import run_python

DRIVER = ".driver.py"  # in place of .py: what sanenv runs for a script, if that is not the script itself
_ALWAYS = ("liveness", "bad_alloc", "api_rules", "numpy_arrays", "wheel_stacks", "coverage.watcher", "leaks")
_LIMIT = {"max_allocation_size_mb": str(LARGEST_BLOCK >> 20)}


class Script(NamedTuple):
    text: str  # it needs only the package
    callable: str = ""
    varied: str = ""  # one line: what the tests did not do
    tests: tuple[str, ...] = ()
    details: Mapping[str, str] = {}  # for each of its reports
    driver: str = ""  # what sanenv runs instead of `text`; it may import the probe

    @property
    def path(self) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(self.callable.split(".")[-2:])).strip("_")[:60]
        return f"{REPRODUCERS}/{stem or 'script'}_{fingerprint(self.text, self.driver)[:6]}.py"


def open_pass(
    folder: RunFolder, name: str, options: Mapping[str, str] = {}, *, python_frames: bool = True
) -> RunFolder:
    """With the watchers of every pass, and these options for each runtime."""
    tools = ("tsan",) if folder.environment.interpreter.recipe.runtime == "thread" else ("asan",)
    given = [
        Option(tool=tool, name=key, value=value, origin="")
        for tool in tools
        for key, value in options.items()
    ]
    given += [replace(one, tool="ubsan") for one in given if one.name == "symbolize"]
    profile = replace(folder.profile, options=(*folder.profile.options, *given))
    profile = profile if python_frames else replace(profile, python_frames=False)
    watchers = {one: folder.watchers[one] for one in _ALWAYS if one in folder.watchers}
    return folder.further_pass(name, watchers, profile)


def run_inside(own: RunFolder, module: str, orders: Mapping[str, Any], jobs: int = 1) -> int:
    """Calls `main` of a check's inside module, such as "misuse.main". It finds the orders in its folder's INPUT."""
    shared = {
        "uncontained": UNCONTAINED.of(own.environment.settings),
        "is_debugged": own.launcher is not None,
        "packages": list(own.environment.built.names),
    }
    write_atomic(own.path / INPUT, marshal.dumps(shared | dict(orders), 2))
    path = f"{PACKAGE}.checks.{module.replace('.', '.inside.', 1)}"
    start = f"import sys; del sys.path[0]; from {path} import main; main()"
    try:
        return run_python(own, ["-W", "ignore", "-c", start], jobs)
    finally:
        (own.path / INPUT).unlink()


def scripts_pass(check: str) -> str:
    return f"{check}-scripts"


def confirm(folder: RunFolder, check: str, scripts: Sequence[Script], jobs: int = 1) -> None:
    """Saves each script as a reproducer, and runs it alone. findings.py reads what it showed."""
    unique = list({script.path: script for script in scripts}.values())
    if not unique:
        return
    own = open_pass(folder, scripts_pass(check), _LIMIT)
    (folder.path / REPRODUCERS).mkdir(exist_ok=True)
    orders = []
    for number, script in enumerate(unique):
        path = folder.path / script.path
        write_atomic(path, script.text)
        if script.driver:
            write_atomic(path := path.with_suffix(DRIVER), script.driver)
        planned = {name: getattr(script, name) for name in ("path", "text", "tests", "varied", "callable")}
        own.write(ScriptPlanned(number=number, details=dict(script.details), **planned))
        orders.append((number, str(path), script.driver or script.text))
    run_inside(own, "calls.scripts", {"scripts": orders}, min(jobs, len(unique)))
