"""What the session for tests in noxfile.py installs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from toolchain.environment.dependencies.documents import Script
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES, may_serve_tests

_SESSIONS = (*TEST_NAMES, "pytest", "unit", "unit_tests", "run_tests")


def declared(project: Project) -> Iterator[Declared]:
    for folder in project.folders:
        script = Script(folder / "noxfile.py")
        functions = {
            _name(node, script): node for node in script.tree.body if isinstance(node, ast.FunctionDef)
        }
        session = next((functions[name] for name in _SESSIONS if name in functions), None)
        arguments: list[str] = []
        chosen: dict[str, list[str]] = {"--extra": [], "--group": []}
        for call in _sure_calls(session.body if session else []):
            words = [word for argument in call.args for word in script.words(argument)]
            method = call.func.attr if isinstance(call.func, ast.Attribute) else ""
            if method == "install":
                arguments += [word for word in words if word not in {"--no-deps", "--no-build-isolation"}]
            elif method == "dependency_groups":
                chosen["--group"] += filter(None, words[1:])
            elif words[:2] == ["uv", "sync"]:
                words = [part for word in words for part in word.split("=", 1)]
                for option, value in pairwise(words):
                    if option in chosen and value:
                        chosen[option].append(value)
        extras, groups = (tuple(filter(may_serve_tests, names)) for names in chosen.values())
        yield Declared(
            source="noxfile.py", folder=folder, arguments=tuple(arguments), extras=extras, groups=groups
        )


def _name(function: ast.FunctionDef, script: Script) -> str:
    calls = (one for one in function.decorator_list if isinstance(one, ast.Call))
    names = (script.words(word.value) for call in calls for word in call.keywords if word.arg == "name")
    return ("".join(next(names, [])) or function.name).replace("-", "_")


def _sure_calls(body: list[ast.stmt]) -> Iterator[ast.Call]:
    """A call under a condition may be for another platform, or another set of arguments."""
    for statement in body:
        if isinstance(statement, ast.Expr | ast.Assign):
            yield from (node for node in ast.walk(statement) if isinstance(node, ast.Call))
