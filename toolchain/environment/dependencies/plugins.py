"""Well-known pytest plugins that a project's pytest settings or tests use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from toolchain.base.files import read_text
from toolchain.environment.dependencies.model import Plugin, Project
from toolchain.environment.dependencies.pytest_settings import pytest_settings


class _Known(msgspec.Struct, frozen=True):
    """How a plugin is named. Each field is a pattern."""

    option: str = ""
    setting: str = ""
    marker: str = ""
    fixture: str = ""
    hook: str = ""
    module: str = ""
    alternatives: tuple[str, ...] = ()


_KNOWN = {
    "hypothesis": _Known(option="--hypothesis-", module="hypothesis"),
    "pytest-asyncio": _Known(
        option="--asyncio-", setting="asyncio_", marker="asyncio", module="pytest_asyncio"
    ),
    "pytest-benchmark": _Known(
        option="--benchmark-",
        marker="benchmark",
        fixture="benchmark",
        hook="pytest_benchmark_",
        alternatives=("pytest-codspeed",),
    ),
    "pytest-cov": _Known(option="--cov|--no-cov", marker="no_cover"),
    "pytest-mock": _Known(setting="mock_", fixture="mocker", module="pytest_mock"),
    "pytest-repeat": _Known(marker="repeat"),
    "pytest-rerunfailures": _Known(option="--reruns", marker="flaky", alternatives=("flaky",)),
    "pytest-run-parallel": _Known(
        option="--parallel-threads", setting="thread_unsafe_", marker="thread_unsafe|parallel_threads"
    ),
    "pytest-timeout": _Known(option="--timeout", setting="timeout", marker="timeout"),
    "pytest-xdist": _Known(
        option=r"-n(\b|\d|auto)|--numprocesses|--dist",
        marker="xdist_group",
        fixture="worker_id",
        hook="pytest_xdist_|pytest_configure_node",
    ),
}
_TEST_FILE = re.compile(r"(^|/)((tests?|testing)/.*|test[^/]*|[^/]*_test|conftest)\.py$")
_NOT_OWN = re.compile(r"(^|/)(third[-_]?party|_?vendor(ed)?|extern(al)?|subprojects)/")
_MARKER = re.compile(r"mark\.(\w+)")
_DEFINITION = re.compile(r"def (\w+)\(([^)]*)")
_IMPORT = re.compile(r"\n(?:from|import) (\w+)")
_PARAMETERS = re.compile(r"parametrize\(\s*(\[[^\]]*|\([^)]*|\"[^\"]*|'[^']*)")
_REGISTERED = re.compile(r"[\"']markers[\"'],\s*f?[\"'](\w+)")


def plugins_in_use(project: Project, pytest_args: Sequence[str], files: Iterable[str]) -> tuple[Plugin, ...]:
    """`files` are the project's, relative to its folder."""
    found: dict[str, Plugin] = {}
    for (kind, name), place in _names_used(project, pytest_args, files).items():
        for package, known in _KNOWN.items():
            if kind == "plugin":
                named = name.replace("_", "-").startswith(package)
            else:
                is_prefix = kind in {"option", "setting", "hook"}
                pattern = getattr(known, kind)
                named = bool(pattern and (re.match if is_prefix else re.fullmatch)(pattern, name))
            if named:
                found.setdefault(
                    package, Plugin(package, f"the {kind} `{name}` in {place}", known.alternatives)
                )
    return tuple(found[package] for package in sorted(found))


def _names_used(
    project: Project, pytest_args: Sequence[str], files: Iterable[str]
) -> dict[tuple[str, str], str]:
    """The first place of each kind and name, less those that the project defines for itself."""
    file, settings = pytest_settings(project.folders)
    used = {("option", word): "pytest-args" for word in pytest_args}
    used |= {("option", word.partition("=")[0]): file for word in settings.get("addopts", "").split()}
    used |= {("setting", key): file for key in settings}
    required = settings.get("required_plugins", "").split() + re.findall(
        r"-p\s*(\w+)", settings.get("addopts", "")
    )
    used |= {("plugin", name): file for name in required}
    own = {("marker", name) for name in re.findall(r"^\s*(\w+)", settings.get("markers", ""), re.MULTILINE)}
    for name in sorted(files):
        if (
            name.endswith(".py")
            and _TEST_FILE.search(name)
            and not _NOT_OWN.search(name)
            and (project.folder / name).is_file()
        ):
            text = read_text(project.folder / name)
            own |= {("marker", marker) for marker in _REGISTERED.findall(text)}
            for kind, word in _names_in(text):
                if kind == "function":
                    own.add(("fixture", word))
                else:
                    used.setdefault((kind, word), name)
    return {key: place for key, place in used.items() if key not in own}


def _names_in(text: str) -> Iterator[tuple[str, str]]:
    yield from (("marker", name) for name in _MARKER.findall(text))
    yield from (("module", name) for name in _IMPORT.findall(f"\n{text}"))
    parameters = set(re.findall(r"\w+", " ".join(_PARAMETERS.findall(text))))
    for function, arguments in _DEFINITION.findall(text):
        if function.startswith("test"):
            names = re.findall(r"(?:^|,)\s*(\w+)", arguments)
            yield from (("fixture", name) for name in names if name not in parameters)
        else:
            yield "hook" if function.startswith("pytest_") else "function", function
