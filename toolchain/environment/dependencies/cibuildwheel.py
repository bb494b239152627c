"""cibuildwheel's settings, as they apply to a manylinux wheel for the CPython under test."""

from __future__ import annotations

import fnmatch
import platform
import re
from collections.abc import Iterator

from toolchain.environment.dependencies.documents import Table, Words, toml_file
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import requirement_in
from toolchain.environment.dependencies.pip_arguments import split_words
from toolchain.recipe.settings import SettingsFile

# Keys that bear on the build or the tests, each with the setting that does the same here.
_NOT_FOLLOWED = {
    "before-all": "before_build",
    "before-build": "before_build",
    "before-test": "before_build",
    "config-settings": "config_settings",
    "environment": "environment",
    "test-command": "test_command",
    "test-environment": "environment",
}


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


def keys_not_followed(project: Project, values: SettingsFile) -> list[str]:
    content = {key: value for layer in _layers(project) for key, value in layer.content.items()}
    return [
        key for key, setting in _NOT_FOLLOWED.items() if content.get(key) and not getattr(values, setting)
    ]


def _layers(project: Project) -> list[Table]:
    own_file = toml_file(project.package / "cibuildwheel.toml").table("tool", "cibuildwheel")
    general = project.tool("cibuildwheel") or own_file
    abi = project.python.replace(".", "") + "t" * project.free_threaded
    identifier = f"cp{abi}-manylinux_{platform.machine()}"
    overrides = [table for table in general.tables("overrides") if _selects(table, identifier)]
    return [general, general.table("linux"), *overrides]


def _selects(override: Table, identifier: str) -> bool:
    select = override.get("select", Words)
    patterns = (select if isinstance(select, str) else " ".join(select)).split()
    return any(fnmatch.fnmatch(identifier, one) for pattern in patterns for one in expand_braces(pattern))


def expand_braces(pattern: str) -> list[str]:
    choice = re.search(r"\{([^{}]*)\}", pattern)
    if not choice:
        return [pattern]
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    return [one for part in choice[1].split(",") for one in expand_braces(before + part.strip() + after)]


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
