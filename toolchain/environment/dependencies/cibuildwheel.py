"""cibuildwheel's settings, as they apply to a manylinux wheel for the CPython under test."""

from __future__ import annotations

import fnmatch
import os
import platform
import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from toolchain.environment.dependencies.documents import Table, Words, toml_file
from toolchain.environment.dependencies.model import Declared, Followed, Project
from toolchain.environment.dependencies.names import expand_braces, requirement_in
from toolchain.environment.dependencies.pip_arguments import split_words
from toolchain.recipe.settings import SettingsFile

# Keys that bear on the build or the tests, each with the setting that does the same here.
_NOT_FOLLOWED = {
    "before-all": "before_build",
    "before-build": "before_build",
    "before-test": "before_build",
    "test-command": "test_command",
    "test-environment": "environment",
}
# Each would choose another compiler, allocator or folder, or is about the installer in cibuildwheel's container.
_UNDOES = re.compile(
    r"CC|CXX|CPP|LD(CXX)?SHARED|PATH|LD_PRELOAD|PYTHON(MALLOC|HOME|PATH|_GIL|OPTIMIZE)|\w+SAN_OPTIONS|RUSTC(_\w+)?"
    r"|CARGO_(BUILD_TARGET|TARGET_\w+|HOME)|RUSTUP_\w+|MATURIN_STRIP|(PIP|UV|CCACHE|SANENV)_\w+|(SKBUILD_)?(?i:build[-_]?dir)"
)
_UNDOES_WITHIN = re.compile(
    r"(?i:sanitiz)|CMAKE_\w+_COMPILER|TOOLCHAIN_FILE|--(native|cross)-file|--zig|--target\b"
)
_PYTEST_CALL = re.compile(r"(python3? (-\w+ )*-m )?pytest (?P<arguments>[^&;|\n]*)")
_TAKE_A_PATH = {"-c", "--config-file", "--rootdir", "--confcutdir", "--ignore", "--ignore-glob", "--deselect"}
_ABSOLUTE_PATH = re.compile(r"(?:^|[\s=:,;]|-[IL])(/(?!/)[^\s:,;]*)")


def declared(project: Project) -> Iterator[Declared]:
    layers = _layers(project)
    extras, groups = (
        tuple(" ".join(_value(layers, key)).replace(",", " ").split())
        for key in ("test-extras", "test-groups")
    )
    arguments = tuple(_value(layers, "test-requires"))
    yield Declared(
        source="cibuildwheel", folder=project.folder, arguments=arguments, extras=extras, groups=groups
    )


def build_settings(project: Project, values: SettingsFile) -> Followed:
    """`environment` and `config-settings`, less what sanenv's own settings name and what cannot serve here."""
    layers, left_out = _layers(project), dict[str, str]()

    def usable(key: str, own: Collection[str]) -> dict[str, list[str]]:
        kept: dict[str, list[str]] = {}
        for name, value in _pairs(layers, key):
            if name in own:
                continue
            if reason := _objection(name, value, is_variable=key == "environment"):
                left_out[name] = reason
            else:
                kept.setdefault(name, []).append(value)
        return kept

    environment = {
        name: re.sub(r"\{project\}|\$\(pwd\)|\$PWD\b", "${SANENV_SOURCE}", texts[-1])
        for name, texts in usable("environment", values.environment).items()
    }
    config = usable("config-settings", values.config_settings)
    notes = (
        [f"taken from cibuildwheel: {', '.join([*environment, *config])}"] if environment or config else []
    )
    for reason in dict.fromkeys(left_out.values()):
        names = ", ".join(name for name in left_out if left_out[name] == reason)
        notes.append(f"left out of cibuildwheel's settings: {names} ({reason})")
    return Followed(
        environment=environment,
        config_settings={name: texts if texts[1:] else texts[0] for name, texts in config.items()},
        notes=tuple(notes),
    )


def _objection(name: str, value: str, *, is_variable: bool) -> str:
    if _UNDOES.fullmatch(name) or _UNDOES_WITHIN.search(f"{name}={value}"):
        return "could undo the instrumentation"
    if "STATIC" in name.split("_"):  # such builds download them, and take many times as long
        return "bundles other libraries into a wheel"
    if re.search(r"\$\((?!pwd\))|`|\$\{\w+[^\w}]" if is_variable else r"\{(project|package)\}", value):
        return "takes a shell to fill in" if is_variable else "names a path that is not here"
    if not all(map(os.path.exists, _ABSOLUTE_PATH.findall(value))):
        return "names a path that is not here"
    return ""


def _pairs(layers: list[Table], key: str) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for layer in (layer for layer in layers if key in layer.content):
        given = layer.get(key, str | dict[str, Any])
        if isinstance(given, str):
            words = split_words(given, f"{layer.file}: {layer.prefix}{key}")
            new = [word.partition("=")[::2] for word in words if "=" in word or key != "environment"]
        else:
            lists = {name: value if isinstance(value, list) else [value] for name, value in given.items()}
            new = [(name, str(value)) for name in lists for value in lists[name]]
        rule = layer.table("inherit").get(key, str, "none")
        pairs = {"append": pairs + new, "prepend": new + pairs}.get(rule, new)
    return pairs


def keys_not_followed(project: Project, values: SettingsFile) -> list[str]:
    content = {key: value for layer in _layers(project) for key, value in layer.content.items()}
    return [
        key for key, setting in _NOT_FOLLOWED.items() if content.get(key) and not getattr(values, setting)
    ]


def tested_paths(project: Project) -> list[Path]:
    """What `test-command` gives to pytest. Nothing, unless it is one plain call whose every path is here."""
    commands: list[str] = []
    for layer in (layer for layer in _layers(project) if "test-command" in layer.content):
        given = layer.get("test-command", Words)
        inherited = commands if layer.table("inherit").get("test-command", str, "none") != "none" else []
        commands = [*inherited, *([given] if isinstance(given, str) else given)]
    call = _PYTEST_CALL.fullmatch(" && ".join(commands).strip())
    words = split_words(call["arguments"], "cibuildwheel's test-command") if call else []
    paths = [
        Path(word.replace("{project}", str(project.folder)).replace("{package}", str(project.package)))
        for before, word in pairwise(["", *words])
        if word.startswith(("{project}", "{package}")) and before not in _TAKE_A_PATH
    ]
    return [path.resolve() for path in paths] if all(map(Path.exists, paths)) else []


def _layers(project: Project) -> list[Table]:
    own_files = (toml_file(project.package / name) for name in ("cibuildwheel.toml", ".cibuildwheel.toml"))
    own, hidden = (file.table("tool", "cibuildwheel") for file in own_files)
    general = project.tool("cibuildwheel") or own or hidden
    abi = project.python.replace(".", "") + "t" * project.free_threaded
    identifier = f"cp{abi}-manylinux_{platform.machine()}"
    overrides = [table for table in general.tables("overrides") if _selects(table, identifier)]
    return [general, general.table("linux"), *overrides]


def _selects(override: Table, identifier: str) -> bool:
    select = override.get("select", Words)
    patterns = (select if isinstance(select, str) else " ".join(select)).split()
    return any(fnmatch.fnmatch(identifier, one) for pattern in patterns for one in expand_braces(pattern))


def _value(layers: list[Table], key: str) -> list[str]:
    words: list[str] = []
    for layer in layers:
        if key in layer.content:
            new, rule = _words(layer, key), layer.table("inherit").get(key, str, "none")
            words = {"append": words + new, "prepend": new + words}.get(rule, new)
    return words


def _words(layer: Table, key: str) -> list[str]:
    value, source = layer.get(key, Words), f"{layer.file}: {layer.prefix}{key}"
    if isinstance(value, str):
        return split_words(value, source)
    return [
        word for item in value for word in ([item] if requirement_in(item) else split_words(item, source))
    ]
