"""The environment variables under which a project is built and run."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from string import Template

from toolchain.base.home import is_plain, plain_alias, store_root
from toolchain.environment.compilers.wrappers import rust_variables
from toolchain.environment.model import Workspace
from toolchain.interpreter import host

# All that a build sees of the user's environment: how to reach the network, and where tools and libraries are.
_PASSED = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSL_CERT_\w+|\w+_CA_BUNDLE|GIT_SSL\w*|SSH_AUTH_SOCK|NETRC|TMPDIR|XDG_\w+|CI"
    r"|UV_(\w*INDEX\w*|FIND_LINKS|NATIVE_TLS|SYSTEM_CERTS|HTTP_\w+|OFFLINE|EXCLUDE_NEWER|KEYRING\w+|INSECURE_HOST)"
    r"|PIP_(\w*INDEX\w*|CERT|FIND_LINKS|CONFIG_FILE)|CARGO_HOME|RUSTUP_\w+|PKG_CONFIG_PATH|SETUPTOOLS_SCM_\w+"
)
_SHAPES_THE_BUILD = re.compile(r"PKG_CONFIG_PATH|SETUPTOOLS_SCM_\w+|RUSTUP_TOOLCHAIN|CI")
_WRONG_FOR_TESTS = re.compile(
    r"PYTHON(HOME|MALLOC|DONTWRITEBYTECODE|NOUSERSITE)|(C|CXX|CPP|LD)FLAGS|LDSHARED|CONDA_PREFIX|[A-Z]+SAN_OPTIONS"
    r"|PYTEST_XDIST_(WORKER\w*|TESTRUNUID)"  # sanenv may itself be started by a test
)
_RUNTIME_LIBRARY = re.compile(r"lib(clang_rt\.)?[at]san")


def compiler_variables(
    workspace: Workspace, venv_bin: str, path: str, kind: str = "instrumenting"
) -> dict[str, str]:
    folder = workspace.folder / "compilers" / kind
    cc, cxx = workspace.interpreter.compiler.names
    # CPython hands -fwrapv to every extension, which blinds UBSan. A project's own -fwrapv comes later, and wins.
    flags = "-DNDEBUG -fno-wrapv" if kind == "instrumenting" else "-DNDEBUG -O2 -fwrapv"
    if workspace.interpreter.recipe.python.debug:
        flags = flags.removeprefix("-DNDEBUG ")
    prefix, include = workspace.interpreter.prefix, workspace.interpreter.include
    return {
        # setuptools splits the headers' real path at colons.
        **({} if is_plain(prefix) else {"CPATH": str(plain_alias(prefix) / include.relative_to(prefix))}),
        "PATH": os.pathsep.join([venv_bin, str(folder), path]),
        "VIRTUAL_ENV": os.path.dirname(venv_bin),
        "CC": str(folder / cc),
        "CXX": str(folder / cxx),
        "CFLAGS": flags,
        "CXXFLAGS": flags,
    }


def passed_variables() -> dict[str, str]:
    passed = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    for pip_name, uv_name in (
        ("PIP_INDEX_URL", "UV_INDEX_URL"),
        ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    ):
        if pip_name in passed:
            passed.setdefault(uv_name, passed[pip_name])
    return passed


def clean_variables(
    workspace: Workspace, venv_bin: str, kind: str = "instrumenting", *, testing: bool = False
) -> dict[str, str]:
    """For builds and the project's own scripts."""
    from uv import find_uv_bin

    path = host.clean_path()
    if testing:  # ctest and meson may have come with the build requirements
        path = f"{workspace.folder}/build-venv/bin{os.pathsep}{path}"
    variables = {
        **host.scrubbed_environment(),
        **passed_variables(),
        **compiler_variables(workspace, venv_bin, path, kind),
        **({} if testing else workspace.build_options),
        "SANENV_SESSION": os.devnull,  # a build is no part of a run that sanenv itself may be inside
        "UV": find_uv_bin(),
        # Never the user's own caches: a wheel from there is uninstrumented, and one of ours would break there.
        "UV_CACHE_DIR": str(store_root() / "uv"),
        "UV_LINK_MODE": "hardlink",  # which lets environments share bytecode
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_NO_CACHE_DIR": "1",
    }
    if kind == "plain":
        return variables
    variables |= rust_variables(workspace.folder / "compilers")
    return own_libpython_first(workspace, variables | project_variables(workspace, variables))


def test_variables(workspace: Workspace) -> dict[str, str]:
    """For pytest and `sanenv run`: the user's environment, less what would break or blind the run."""
    variables = {name: value for name, value in os.environ.items() if not _WRONG_FOR_TESTS.fullmatch(name)}
    if _RUNTIME_LIBRARY.search(
        variables.get("LD_PRELOAD", "")
    ):  # left from a hand-made set-up; two cannot share
        del variables["LD_PRELOAD"]
    variables |= compiler_variables(workspace, str(workspace.venv / "bin"), variables.get("PATH", os.defpath))
    return own_libpython_first(workspace, variables | project_variables(workspace, variables))


def own_libpython_first(workspace: Workspace, variables: dict[str, str]) -> dict[str, str]:
    """LD_LIBRARY_PATH beats the interpreter's RUNPATH, and may lead to another libpython of the same name."""
    interpreter, path = workspace.interpreter, variables.get("LD_LIBRARY_PATH")
    if not (path and interpreter.recipe.python.shared):
        return variables
    return variables | {"LD_LIBRARY_PATH": f"{plain_alias(interpreter.prefix) / 'lib'}{os.pathsep}{path}"}


def build_settings_from_environment() -> dict[str, str]:
    """Those of the user's variables that a build sees and that can change what it makes."""
    return {name: value for name, value in os.environ.items() if _SHAPES_THE_BUILD.fullmatch(name)}


def project_variables(workspace: Workspace, variables: Mapping[str, str]) -> dict[str, str]:
    """The `environment` setting, with $NAME filled in, and the paths that scripts need."""
    values = workspace.settings.values
    own = {"SANENV_PROJECT": str(workspace.settings.project), "SANENV_SOURCE": str(workspace.project_copy)}
    own["SANENV_PACKAGE"] = str(workspace.package_copy)
    own["SANENV_BUILD_DIR"] = str(workspace.folder / "work" / "build")
    own |= {
        spec.variable: str(workspace.repository(name))
        for name, spec in values.repositories.items()
        if spec.variable
    }
    for name, text in (workspace.followed.environment | values.environment).items():
        if not name.endswith("SAN_OPTIONS"):  # those are merged with the profiles
            value = Template(text).safe_substitute(defaultdict(str, {**os.environ, **variables, **own}))
            ours = variables.get(name, "") if name in {"CFLAGS", "CXXFLAGS"} else ""
            own[name] = value if ours in value else f"{ours} {value}"
    return own


def shell_command(script: str) -> list[str]:
    """cibuildwheel's placeholders become variables, so that no path is ever read as shell code."""
    for placeholder, name in (("{project}", "SANENV_SOURCE"), ("{package}", "SANENV_PACKAGE")):
        script = script.replace(f'"{placeholder}"', placeholder).replace(placeholder, f'"${name}"')
    return ["bash", "-e", "-o", "pipefail", "-c", script]
