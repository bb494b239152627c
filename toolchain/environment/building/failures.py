"""Why a build may have failed, and what to do about it."""

from __future__ import annotations

import re
from pathlib import Path

from toolchain.base.errors import SetupError
from toolchain.base.files import read_text
from toolchain.environment import tree
from toolchain.environment.building.inputs import Inputs, collect_inputs, script_texts
from toolchain.environment.building.system_headers import advice_on_headers
from toolchain.environment.compilers.record import BuildRecord
from toolchain.environment.dependencies import read_pyproject
from toolchain.environment.model import Workspace

_MISSING = re.compile(r"No such file|not found|cannot find")
_OTHER_COMPILERS = re.compile(r"Error compiling Cython file|error\[E\d+\]")
_VARIABLE = re.compile(
    r"""(?:environ(?:\.get\(|\[)|getenv\(|ENV\{)\s*(["']?)(\w+)|(["'])(\w+)["'] (?:not )?in (?:os\.)?environ"""
)
_USUAL = re.compile(r"(C|CXX|CPP|LD)FLAGS|CC|CXX|PATH|HOME|PYTHON\w*")


class BuildFailed(SetupError):
    """The project's own build, as opposed to installing what it needs."""


def is_in_the_code(error: SetupError, work: Path) -> bool:
    """A compiler refused a source file, so building in another way would not help."""
    reasons = (one.detail[:200] for one in BuildRecord(work).latest("failed"))
    failures = [reason for reason in reasons if reason and reason in error.details]
    return bool(_OTHER_COMPILERS.search(error.details)) or not all(map(_MISSING.search, failures))


def advice(error: SetupError, workspace: Workspace) -> str:
    failures = [event.detail for event in BuildRecord(workspace.folder / "work").latest("failed")]
    parts = [advice_on_headers(" ".join([error.details, *failures])), error.remedy]
    if isinstance(error, BuildFailed) and (empty := _empty_submodules(workspace.root)):
        parts.insert(0, f"The submodule {empty[0]} is empty: run `git submodule update --init --recursive`.")
    return " ".join(filter(None, parts))


def _empty_submodules(root: Path) -> list[str]:
    listing = root / ".gitmodules"
    paths = re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", read_text(listing)) if listing.is_file() else []
    return [path for path in paths if (root / path).is_dir() and not any((root / path).iterdir())]


def no_native_module(workspace: Workspace, installed: set[str], error: SetupError | None) -> BuildFailed:
    """`error` is what there is to say about the dependencies."""
    error = error or SetupError(
        "the build made no native module, so there is nothing to check",
        f"If the package falls back to pure Python when its compiler fails, see why in {workspace.log}. "
        "To check a dependency, name it with --instrument.",
    )
    remedy = error.remedy
    if names := _variables_read(workspace, installed):
        remedy = (
            f"Its build reads these variables: {', '.join(names)}. If one switches native code on, give it in the "
            f"setting `environment`, or as in: SANENV_ENVIRONMENT={names[0]}=1 sanenv test ... {remedy}"
        )
    return BuildFailed(error.message, remedy, details=error.details)


def _variables_read(workspace: Workspace, installed: set[str]) -> list[str]:
    """The likeliest switch comes first."""
    inputs = collect_inputs(workspace, tree.list_sources(workspace.root), Inputs())
    code, names = script_texts(workspace, inputs, installed).decode(errors="replace"), set()
    for quote, word, _, tested in _VARIABLE.findall(code):
        constant = re.search(rf"""\b{word}(?:: \w+)? = ["'](\w+)["']""", code) if word and not quote else None
        names.add(constant[1] if constant else word or tested)
    if "'enable-by-default': False" in str(read_pyproject(workspace.package_copy).get("tool")):
        names.add("HATCH_BUILD_HOOKS_ENABLE")
    own = (name for name in names if name.isupper() and not _USUAL.fullmatch(name))
    return sorted(own, key=lambda name: (not re.search("(^|_)(USE|ENABLE|WITH|COMPILE)(_|$)", name), name))
