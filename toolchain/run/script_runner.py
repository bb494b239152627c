"""Runs a project's own scripts, and any command."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import IO

from toolchain.environment.variables import clean_variables, shell_command, test_variables
from toolchain.run.folder import RunFolder
from toolchain.run.launch import launch


def run_script(
    folder: RunFolder, script: str, arguments: Sequence[str] = (), output: IO[bytes] | None = None
) -> int:
    """In the copy of the sources, with a clean environment."""
    workspace = folder.environment.workspace
    env = clean_variables(workspace, str(workspace.venv / "bin"), testing=True) | folder.variables()
    return launch(folder, [*shell_command(script), "sanenv", *arguments], env, workspace.project_copy, output)


def user_variables(folder: RunFolder) -> dict[str, str]:
    """The user's own environment, inside the run."""
    environment = folder.environment
    variables = test_variables(environment.workspace) | folder.variables()
    if environment.built.in_place:
        copy = environment.workspace.package_copy
        entries = str(copy), str(copy / "src"), variables.get("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, entries))
    return variables
