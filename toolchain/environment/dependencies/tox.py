"""tox's environment for tests, from tox.ini, setup.cfg, tox.toml or pyproject.toml."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from configparser import ConfigParser
from pathlib import Path
from typing import Any

from toolchain.environment.dependencies.documents import Table, Words, ini_file, toml_file
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES, expand_braces, may_serve_tests
from toolchain.environment.dependencies.pip_arguments import arguments_of

_KEYS = ("deps", "extras", "dependency_groups")
_ENVIRONMENTS = (*TEST_NAMES, "pytest", "py", "py3")
_CONDITION = re.compile(r"([\w.!{}, -]+):(?:\s+|$)(.*)")
_REFERENCE = re.compile(r"\{\[([^\]]+)\]([\w-]+)\}")
_ROOT = re.compile(r"\{(toxinidir|tox_root|toxroot)\}")
_DEFAULT_OF_VARIABLE = re.compile(r"\{env:\w+:([^{}]*)\}")
_PYTHON = re.compile(r"(py|cpython)?3\.?\d+t?")
_NAMES = re.compile(r"(?:[^\s,{]|\{[^}]*\})+")

_Place = tuple[str, ...]


def declared(project: Project) -> Iterator[Declared]:
    for folder in project.folders:
        table = toml_file(folder / "pyproject.toml").table("tool", "tox")
        places = (
            ("tox.ini", None),
            ("setup.cfg", None),
            ("pyproject.toml", table.get("legacy_tox_ini", str, " ")),
        )
        for name, text in places:
            yield _declaration(name, folder, _from_ini(ini_file(folder / name, text), project.python))
        for document in (table, toml_file(folder / "tox.toml")):
            yield _declaration(document.file.name, folder, _from_toml(document, project.python))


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


def _environments(listed: Iterable[str], python: str) -> list[str]:
    """The names that the tests' environment may have. The first in env_list for this Python leads."""
    digits = python.replace(".", "")
    spellings = [f"py{digits}", f"py{python}", python, f"cpython{digits}"]
    factors = (
        name.split("-") for text in listed for one in _NAMES.findall(text) for name in expand_braces(one)
    )
    for_tests = [one for one in factors if all(map(may_serve_tests, one))]
    chosen = [one for one in for_tests if set(one) & {*spellings}] or [
        [spellings[0] if _PYTHON.fullmatch(factor) else factor for factor in one]
        for one in for_tests
        if any(_PYTHON.fullmatch(factor) or factor in {"py", "py3"} for factor in one)
    ]
    return [*map("-".join, chosen[:1]), *_ENVIRONMENTS, *spellings]


def _from_toml(document: Table, python: str) -> dict[str, list[str]]:
    listed = [name for name in document.get("env_list", list[Any]) if isinstance(name, str)]
    places: list[_Place] = [("env", name) for name in _environments(listed, python)]
    places = [place for place in places if document.table(*place)]
    return {key: list(_toml_items(document, places, key, ())) for key in _KEYS}


def _toml_items(document: Table, places: list[_Place], key: str, within: tuple[_Place, ...]) -> Iterator[str]:
    bases = (document.table(*place).get("base", Words) for place in places)
    names = [name for base in bases for name in ([base] if isinstance(base, str) else base)]
    places = [*places, *(place for name in names for place in (("env", name), (*name.split("."),)))]
    place = next((one for one in places if key in document.table(*one).content), ("env_run_base",))
    if (*place, key) in within:
        return
    value = document.table(*place).get(key, list[Any] | dict[str, Any])
    for item in [value] if isinstance(value, dict) else value:
        match item:  # any other table is a substitution that only tox can make
            case str():
                yield item
            case {"replace": "ref", "env": str(name), "key": str(other)}:
                yield from _toml_items(document, [("env", name)], other, (*within, (*place, key)))
            case {"replace": "ref", "of": [*path, str(other)]} if path := [*map(str, path)]:
                inner = tuple(path[2:] if path[:2] == ["tool", "tox"] else path)
                yield from _toml_items(document, [inner] if inner else [], other, (*within, (*place, key)))


def _from_ini(ini: ConfigParser, python: str) -> dict[str, list[str]]:
    listed = (ini.get(one, key, fallback="") for one in ("tox", "tox:tox") for key in ("env_list", "envlist"))
    names = _environments((re.sub("#.*", "", text) for text in listed), python)
    factors = {"linux", *(factor for name in names for factor in name.split("-"))}
    own = [
        section
        for name in names
        for section in ini.sections()
        if section.startswith("testenv:") and name in expand_braces(section.removeprefix("testenv:"))
    ]
    bases = [name for section in own for name in _NAMES.findall(ini.get(section, "base", fallback=""))]
    sections = [*own, *(section for name in bases for section in (name, f"testenv:{name}")), "testenv"]
    values = {}
    for key in _KEYS:
        section = next((name for name in sections if ini.has_option(name, key)), "testenv")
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
