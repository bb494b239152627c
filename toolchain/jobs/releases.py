"""Makes a project of what `sanenv test` was given: a folder, or a release, which is unpacked in the store."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.console import say, step
from toolchain.base.errors import ConfigError, SanenvError, SetupError
from toolchain.base.files import read_text, remove_tree
from toolchain.base.home import lock_path, store_root
from toolchain.base.locks import exclusive, in_use
from toolchain.checks.registry import load_settings
from toolchain.environment import tree
from toolchain.environment.dependencies.pytest_settings import pytest_settings
from toolchain.environment.releases.names import find_release
from toolchain.environment.releases.sources import unpack
from toolchain.recipe.settings import Settings
from toolchain.run.claiming import RESULT, claim_folder

_REPOSITORY = re.compile(
    r"^(?:Project-URL|Home-page|Download-URL):.*?(https://(?:github\.com|gitlab\.com|codeberg\.org)"
    r"/(?!sponsors/)[\w.-]+/[\w.-]+)",
    re.MULTILINE | re.IGNORECASE,
)


@contextmanager
def open_project(
    given: str, flags: Mapping[str, Any], pytest_args: Sequence[str] = ()
) -> Iterator[tuple[Settings, str]]:
    """The settings, and the name that leads to the same project in a later command."""
    is_folder = os.path.isdir(given or ".")
    with ExitStack() as held:
        try:
            if is_folder:
                settings, name = load_settings(Path(given), flags), str(Path(given))
            else:
                held.enter_context(in_use(lock_path("store.use")))
                settings, name = _release(given, flags)
            if not pytest_args:
                _refuse_sdist_without_tests(settings, str(settings.project) if is_folder else name)
        except (SanenvError, KeyboardInterrupt) as error:
            # A mistyped name is no run, and the results in this folder are some other project's.
            if is_folder or _chosen_out(flags) or not isinstance(error, ConfigError):
                _forget_last_result(Path(given if is_folder else "."), flags, has_settings=is_folder)
            raise
        yield settings, name


def _release(given: str, flags: Mapping[str, Any]) -> tuple[Settings, str]:
    folder = store_root() / "releases"
    folder.mkdir(parents=True, exist_ok=True)
    # The release's own settings are not known yet; the flags' are, and a fault in them costs no download.
    python = load_settings(folder, flags).load_recipe().python.version
    release = find_release(given, ".".join(python.split(".")[:2]) or "{}.{}".format(*sys.version_info))
    source, folder = release.source, folder / release.source.key
    with exclusive(lock_path(folder.name), f"fetching {release.name}"):
        is_pinned = source.digest or source.commit
        if not (is_pinned and (folder / "finished").exists() and (folder / "source").is_dir()):
            remove_tree(folder)
            with step(f"fetching {release.name}"):
                unpack(source, folder / "source")
        (folder / "finished").touch()
    project = source.package_in(folder / "source")
    say(f"the sources are in {project}")
    settings = load_settings(project, {**flags, "test_extras": release.extras})
    if os.access(".", os.W_OK) or _chosen_out(flags):
        values = msgspec.structs.replace(settings.values, out=str(_results_folder(Path(), flags)))
        settings = msgspec.structs.replace(settings, values=values)
    else:
        say(f"this folder is read-only; results go to {settings.out}")
    return settings, release.name


def _chosen_out(flags: Mapping[str, Any]) -> str:
    return str(flags.get("out") or os.environ.get("SANENV_OUT", ""))


def _results_folder(folder: Path, flags: Mapping[str, Any]) -> Path:
    """Where `sanenv report` and `sanenv rerun` look next."""
    return Path(_chosen_out(flags) or folder / ".sanenv" / "last").expanduser().absolute()


def _forget_last_result(folder: Path, flags: Mapping[str, Any], *, has_settings: bool) -> None:
    out = _results_folder(folder, flags)
    if has_settings and not _chosen_out(flags):
        with suppress(ConfigError):  # the settings may be what is wrong
            out = load_settings(folder).out
    if (out / RESULT).exists():
        with suppress(ConfigError), claim_folder(out, is_default=True):
            pass


def _refuse_sdist_without_tests(settings: Settings, name: str) -> None:
    """Said before the build, which may be long."""
    values, metadata = settings.values, settings.project / "PKG-INFO"
    if not metadata.is_file() or values.test_command or values.native_tests or values.pytest_args:
        return
    if any(re.search(r"(?i)test.*\.pyx?$", file) for file in tree.list_sources(settings.project)):
        return
    options = pytest_settings([settings.project])[1]
    if "python_files" in options or re.search("--doctest|--pyargs", options.get("addopts", "")):
        return
    home = _REPOSITORY.search(read_text(metadata))
    command = shlex.join(["sanenv", "test", f"git+{home[1] if home else 'URL'}@TAG"])
    raise SetupError(
        f"the sdist {name} holds no tests", f"Run those of its repository, at the release's tag: {command}"
    )
