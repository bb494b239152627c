"""tox's environment for tests, from tox.ini, setup.cfg, tox.toml or pyproject.toml."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from configparser import ConfigParser
from pathlib import Path
from typing import Any

from toolchain.environment.dependencies.cibuildwheel import expand_braces
from toolchain.environment.dependencies.documents import Table, ini_file, toml_file
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES, may_serve_tests
from toolchain.environment.dependencies.pip_arguments import arguments_of

_KEYS = ("deps", "extras", "dependency_groups")
_ENVIRONMENTS = (*TEST_NAMES, "pytest", "py", "py3")
_CONDITION = re.compile(r"([\w.!{}, -]+):(?:\s+|$)(.*)")
_REFERENCE = re.compile(r"\{\[([^\]]+)\]([\w-]+)\}")
_ROOT = re.compile(r"\{(toxinidir|tox_root|toxroot)\}")
_DEFAULT_OF_VARIABLE = re.compile(r"\{env:\w+:([^{}]*)\}")


def declared(project: Project) -> Iterator[Declared]:
    for folder in project.folders:
        table = toml_file(folder / "pyproject.toml").table("tool", "tox")
        places = (
            ("tox.ini", None),
            ("setup.cfg", None),
            ("pyproject.toml", table.get("legacy_tox_ini", str, " ")),
        )
        for name, text in places:
            ini = ini_file(folder / name, text)
            if sections := [
                f"testenv{end}"
                for end in (*(f":{one}" for one in _ENVIRONMENTS), "")
                if f"testenv{end}" in ini
            ]:
                yield _declaration(name, folder, _from_ini(ini, sections, project.python))
        for document in (table, toml_file(folder / "tox.toml")):
            yield _declaration(document.file.name, folder, _from_toml(document))


def _declaration(file: str, folder: Path, values: Mapping[str, list[str]]) -> Declared:
    lines = (
        _DEFAULT_OF_VARIABLE.sub(r"\1", _ROOT.sub(".", line.replace("{/}", "/"))) for line in values["deps"]
    )
    extras, groups = (
        tuple(
            filter(
                may_serve_tests,
                ",".join(name for name in values[key] if "{" not in name).replace(",", " ").split(),
            )
        )
        for key in _KEYS[1:]
    )
    arguments = arguments_of(line for line in lines if "{" not in line)
    return Declared(source=f"tox in {file}", folder=folder, arguments=arguments, extras=extras, groups=groups)


def _from_toml(document: Table) -> dict[str, list[str]]:
    named = [document.table("env", name) for name in _ENVIRONMENTS]
    values: dict[str, list[str]] = {key: [] for key in _KEYS}
    for table in (document.table("env_run_base"), *reversed(named)):
        for key in _KEYS:
            if key in table.content:  # a table among the items is a substitution, which only tox can make
                values[key] = [item for item in table.get(key, list[Any]) if isinstance(item, str)]
    return values


def _from_ini(ini: ConfigParser, sections: list[str], python: str) -> dict[str, list[str]]:
    digits = python.replace(".", "")
    factors = {*_ENVIRONMENTS, "linux", python, f"py{python}", f"py{digits}", f"cpython{digits}"}
    values = {}
    for key in _KEYS:
        section = next((name for name in sections if ini.has_option(name, key)), sections[0])
        values[key] = list(_lines(ini, section, key, factors, ()))
    return values


def _lines(
    ini: ConfigParser, section: str, key: str, factors: set[str], within: tuple[tuple[str, str], ...]
) -> Iterator[str]:
    if (section, key) in within:
        return
    for line in ini.get(section, key, fallback="").replace("\\\n", " ").splitlines():
        line = line.partition(" #")[0].strip()
        if conditional := _CONDITION.fullmatch(line):
            line = conditional[2] if _holds(conditional[1], factors) else ""
        if reference := _REFERENCE.fullmatch(line):
            yield from _lines(ini, reference[1], reference[2], factors, (*within, (section, key)))
        else:
            yield line


def _holds(condition: str, factors: set[str]) -> bool:
    """Commas mean "or", hyphens "and"."""
    return any(
        all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in choice.strip().split("-"))
        for expanded in expand_braces(condition)
        for choice in expanded.split(",")
    )
