"""How a project's own scripts, and any command, are started."""

from __future__ import annotations

import os
from collections.abc import Sequence

from toolchain.environment.variables import clean_variables, shell_command, test_variables
from toolchain.run.folder import RunFolder
from toolchain.run.launch import Start
from toolchain.run.tree_copy import TreeCopy


def script_command(
    folder: RunFolder, script: str, arguments: Sequence[str] = (), copy: TreeCopy | None = None
) -> Start:
    """In the build's copy of the sources, with a clean environment."""
    workspace = folder.environment.workspace
    env = clean_variables(workspace, str(workspace.venv / "bin"), testing=True)
    env = _inside(folder, env, copy) if copy else env | folder.variables()
    cwd = copy.of(copy.tree) if copy else workspace.project_copy
    return Start([*shell_command(script), "sanenv", *arguments], env, cwd)


def user_variables(folder: RunFolder, copy: TreeCopy | None = None) -> dict[str, str]:
    """The user's own environment, inside the run."""
    return _inside(folder, test_variables(folder.environment.workspace), copy)


def _inside(folder: RunFolder, given: dict[str, str], copy: TreeCopy | None) -> dict[str, str]:
    environment = folder.environment
    variables = (copy.variables(given) if copy else given) | folder.variables()
    if environment.built.in_place:
        package = environment.workspace.package_copy
        entries = str(package), str(package / "src"), variables.get("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, entries))
    return variables
