"""Poetry's dependency groups, with their constraints put as pip takes them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from toolchain.environment.dependencies.documents import Table
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES

_CLAUSE = re.compile(r"(\^|~=?|[<>!=]=?)?\s*(\d+(?:\.\d+)*)([\w.*+]*)")


def declared(project: Project) -> Iterator[Declared]:
    poetry = project.tool("poetry")
    groups = [(name, group) for name in (*TEST_NAMES, "dev") for group in _with_included(name, poetry)]
    for name, group in (*groups, ("dev", poetry.table("dev-dependencies"))):
        yield Declared(
            source="Poetry's settings",
            folder=project.package,
            arguments=lines_of(group),
            for_development=name == "dev",
        )


def _with_included(name: str, poetry: Table) -> list[Table]:
    names = [name]
    for one in names:  # grows
        names += [
            other
            for other in poetry.table("group", one).get("include-groups", list[str])
            if other not in names
        ]
    return [poetry.table("group", one, "dependencies") for one in names]


def lines_of(group: Table) -> tuple[str, ...]:
    return tuple(line for package in group.content for line in lines(package, group))


def lines(package: str, group: Table) -> Iterator[str]:
    given = group.get(package, str | dict[str, Any] | list[dict[str, Any]])
    if isinstance(given, str):
        yield package + ",".join(specifiers(given))
    else:
        for choice in group.tables(package) if isinstance(given, list) else [group.table(package)]:
            yield _line(package, choice)


def _line(package: str, choice: Table) -> str:
    version, path, git, url, python, platform, markers = (
        choice.get(key, str, "") for key in ("version", "path", "git", "url", "python", "platform", "markers")
    )
    if path:
        return f"./{path}"
    if git:
        refs = [choice.get(key, str) for key in ("rev", "tag", "branch") if key in choice.content]
        url = "@".join([f"git+{git}", *refs[:1]])
    if url and (subdirectory := choice.get("subdirectory", str, "")):
        url += f"#subdirectory={subdirectory}"
    extras = ",".join(choice.get("extras", list[str]))
    conditions = [_python_marker(clause) for clause in specifiers(python)]
    conditions += [f"sys_platform == '{platform}'"] * bool(platform) + [f"({markers})"] * bool(markers)
    line = package + f"[{extras}]" * bool(extras) + (f" @ {url}" if url else ",".join(specifiers(version)))
    return f"{line} ; {' and '.join(conditions)}" if conditions else line


def _python_marker(clause: str) -> str:
    """To Poetry, Python 3.13 is any 3.13.x."""
    version = clause.lstrip("<>=!~")
    name = "python_version" if re.fullmatch(r"\d+\.\d+", version) else "python_full_version"
    return f"{name} {clause.removesuffix(version)} '{version}'"


def specifiers(constraint: str) -> Iterator[str]:
    """pip has no "or", so the last alternative, as a rule the newest, is taken."""
    for operator, release, rest in _CLAUSE.findall(constraint.rpartition("|")[2]):
        if operator in {"^", "~"}:
            parts = [int(part) for part in release.split(".")]
            first_not_zero = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
            kept = first_not_zero if operator == "^" else min(1, len(parts) - 1)
            yield f">={release}{rest}"
            yield f"<{'.'.join(map(str, [*parts[:kept], parts[kept] + 1]))}"
        else:
            yield f"{'==' if operator in {'', '='} else operator}{release}{rest}"
