"""The three caches that a CI job keeps, each with a key that changes when its content would."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from toolchain.base.files import file_sha256, fingerprint, read_text, table_at
from toolchain.base.home import LAYOUT, store_root
from toolchain.ci.requirements import declared_requirements, has_hidden_requirements
from toolchain.environment import lockfile, tree
from toolchain.environment.dependencies import read_pyproject
from toolchain.interpreter import host, store
from toolchain.interpreter.ccache import ccache_folder
from toolchain.interpreter.model import Plan
from toolchain.output.tables import table
from toolchain.output.variables import render_variables
from toolchain.recipe.settings import Settings

_COMPILED_FROM = re.compile(
    r"\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tpp|tcc|def|s|cu|cuh|i|pyx|pxd|pxi|in|cmake)$"
    r"|(^|/)(setup\.py|setup\.cfg|CMakeLists\.txt|meson\.build|meson\.options|meson_options\.txt|Makefile)$",
    re.IGNORECASE,
)
_BUILD_TABLES = ("setuptools", "scikit-build", "meson-python", "maturin", "cython")
_CONSTRAINTS = re.compile(r'-c "(.*)"')


class Layer(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    key: str
    restore_keys: tuple[str, ...] = ()  # prefixes of older keys whose content still helps, best first
    paths: tuple[str, ...]


def cache_layers(plan: Plan, settings: Settings) -> list[Layer]:
    """No key depends on where the checkout or the store is, or on the time."""
    root, dependencies = store_root(), _dependencies(plan, settings)
    compiler = fingerprint(plan.inputs["compiler"], length=8)
    uses_ccache = plan.recipe.compiler.launcher == "auto" or re.search(
        r"\bccache", plan.recipe.compiler.launcher
    )
    return [
        _layer("interpreter", [plan.key], [store.prefix_of(plan.key)]),
        _layer("dependencies", [plan.key, dependencies], [root / "uv", root / "wheels"]),
        _layer(
            "ccache",
            [compiler, plan.key, fingerprint(dependencies, _compilations(plan, settings))],
            [ccache_folder().absolute()] if uses_ccache else [],
        ),
    ]


def layer_outputs(layers: Sequence[Layer]) -> dict[str, str]:
    outputs = {}
    for layer in layers:
        outputs[f"{layer.name}-key"] = layer.key
        outputs[f"{layer.name}-restore-keys"] = "\n".join(layer.restore_keys)
        outputs[f"{layer.name}-paths"] = "\n".join(layer.paths)
    return outputs


def render_layers(layers: Sequence[Layer], format: str) -> str:
    if format == "github":
        return render_variables(layer_outputs(layers), "github")
    if format == "json":
        return json.dumps({layer.name: msgspec.to_builtins(layer) for layer in layers}, indent=2) + "\n"
    return table((layer.name, layer.key) for layer in layers) + "\n"


def _layer(name: str, parts: Sequence[str], paths: Sequence[Path]) -> Layer:
    start = f"sanenv-{LAYOUT}-{name}-{host.architecture()}"
    return Layer(
        name=name,
        key="-".join([start, *parts]),
        restore_keys=tuple("-".join([start, *parts[:length], ""]) for length in range(len(parts) - 1, 0, -1)),
        paths=tuple(map(str, paths)),
    )


def _dependencies(plan: Plan, settings: Settings) -> str:
    values, package = settings.values, settings.project / settings.values.package_dir
    lines = [
        read_text(Path(file[1])) if (file := _CONSTRAINTS.fullmatch(line)) else line
        for line in declared_requirements(settings)
    ]
    scripts = [package / "setup.py", package / "setup.cfg", *sorted(package.glob("requirements*.txt"))]
    hidden = (
        [_content(path) for path in scripts if path.is_file()] if has_hidden_requirements(settings) else []
    )
    locked = lockfile.locked_for(plan, settings.project) if values.locked else lockfile.Locked()
    instrumented = [_instrumented(line, settings) for line in sorted(values.instrument)]
    return fingerprint(
        sorted(line.replace(str(settings.project), ".") for line in lines),
        hidden,
        (locked.packages, locked.build_packages),
        (instrumented, _flags(plan, settings)) if instrumented else None,
    )


def _instrumented(requirement: str, settings: Settings) -> object:
    path = settings.project / requirement
    if os.path.isfile(path):
        return _content(path)
    return _sources(path) if "/" in requirement and os.path.isdir(path) else requirement


def _compilations(plan: Plan, settings: Settings) -> object:
    values, package = settings.values, (settings.project / settings.values.package_dir).resolve()
    pyproject = read_pyproject(package)
    return (
        _sources(tree.source_root(settings.project, package)),
        _flags(plan, settings),
        [table_at(pyproject, "pyproject.toml", "tool").get(name) for name in _BUILD_TABLES],
        (values.config_settings, values.before_build, values.build_command),
        {name: repository.ref for name, repository in values.repositories.items()},
    )


def _flags(plan: Plan, settings: Settings) -> object:
    values, recipe = settings.values, plan.recipe
    own = recipe.extensions
    return (
        sorted(recipe.sanitizers),
        own.cflags,
        own.ldflags,
        values.cflags,
        values.ldflags,
        values.environment,
    )


def _sources(root: Path) -> dict[str, str]:
    names = filter(_COMPILED_FROM.search, tree.list_sources(root))
    return {name: _content(root / name) for name in names if os.access(root / name, os.R_OK)}


def _content(path: Path) -> str:
    return file_sha256(path) if path.is_file() else ""
