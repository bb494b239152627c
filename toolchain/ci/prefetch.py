"""Downloads a project's wheels into the store while its interpreter is still being restored or built."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolchain.base.console import say
from toolchain.base.home import lock_path
from toolchain.base.locks import in_use
from toolchain.base.process import spawn, wait_for
from toolchain.ci.requirements import declared_requirements
from toolchain.environment import lockfile
from toolchain.environment.model import Workspace
from toolchain.environment.variables import clean_variables
from toolchain.interpreter.model import Interpreter, Plan
from toolchain.recipe.settings import Settings

# Names and index options; nothing that would have to be built to learn what it is.
_FROM_AN_INDEX = re.compile(r"(-[cif]|--(extra-)?index-url|--find-links)[ =].*|[A-Za-z0-9][^/@]*")
_PATIENCE_SECONDS = 300


@contextmanager
def prefetching(plan: Plan, settings: Settings) -> Iterator[None]:
    """Only a head start: what fails here is tried again, and reported, by the real installation."""
    lines = filter(_FROM_AN_INDEX.fullmatch, declared_requirements(settings))
    pins = lockfile.locked_for(plan, settings.project).packages if settings.values.locked else {}
    with in_use(lock_path("store.use")), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "wanted.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")
        (folder / "pins.txt").write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
        env = _variables(plan, settings, folder)
        command: list[str | Path] = [
            *(env["UV"], "pip", "install", "--only-binary=:all:", "--python", sys.executable),
            *("--python-version", plan.version, "--target", folder / "unused"),
            *("--requirements", folder / "wanted.txt", "--constraints", folder / "pins.txt"),
        ]
        with spawn(
            command, env=env, cwd=settings.project, stdin="null", stdout="null", stderr="null"
        ) as process:
            yield
            fetched = wait_for(process, _PATIENCE_SECONDS) == 0
    say(
        "the dependencies were downloaded meanwhile"
        if fetched
        else "not all dependencies could be downloaded ahead"
    )


def _variables(plan: Plan, settings: Settings, folder: Path) -> dict[str, str]:
    """The same indexes, proxies and cache that the real installation gets."""
    unbuilt = Interpreter(plan=plan, prefix=folder, python=Path(sys.executable), include=folder)
    workspace = Workspace(
        folder=folder, interpreter=unbuilt, settings=settings, root=settings.project, build_options={}
    )
    return clean_variables(workspace, str(folder / "bin"), "plain")
