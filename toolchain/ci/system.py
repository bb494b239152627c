"""Installs the system packages that a recipe and a project need and this machine lacks."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from toolchain.base.console import say, step, warn
from toolchain.base.errors import SetupError
from toolchain.base.home import store_root
from toolchain.base.process import capture, run_logged
from toolchain.interpreter import host, preflight
from toolchain.interpreter.compilers import compiler_packages, find_compiler, packages_for
from toolchain.recipe.settings import Settings

# A compiler that sanenv fetches still links with the system's start files and libstdc++.
_BESIDE_FETCHED = compiler_packages("gcc")


def install_missing(settings: Settings, wanted: Sequence[str]) -> None:
    """The compiler comes first: only it can tell which headers and runtimes are missing."""
    recipe, installer = settings.load_recipe(), _Installer()
    pin, fetch = recipe.compiler, settings.values.fetch_compiler
    first = [(name, name) for name in wanted if not _is_installed(name)]
    try:
        find_compiler(pin)
    except SetupError:
        if not fetch or pin.family == "auto":
            installer.update()  # so that the versions on offer are known
            first += filter(None, [packages_for(pin)])
        elif not host.which("g++"):
            first.append(_BESIDE_FETCHED)
    installer.install(first)
    second = [missing.packages for missing in preflight.missing_for(recipe, find_compiler(pin, fetch=fetch))]
    launcher = "" if pin.launcher in {"auto", "none", ""} else shlex.split(pin.launcher)[0]
    if launcher.isalnum() and not host.which(launcher):
        second.append((launcher, launcher))
    installer.install(second)
    if pin.launcher == "auto" and not host.which("ccache"):
        try:
            installer.install([("ccache", "ccache")])
        except SetupError as error:
            warn(f"{error.message}; builds go without it")
    if not installer.used:
        say("no system package is missing")


def _is_installed(name: str) -> bool:
    if host.uses_dnf():
        return capture(["rpm", "-q", "--whatprovides", name]).returncode == 0
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", name]
    return bool(shutil.which(query[0])) and capture(query).stdout.startswith("installed")


class _Installer:
    def __init__(self) -> None:
        self.used = False
        self.log: Path = store_root() / "logs" / "system-packages.log"

    def update(self) -> None:
        if not self.used and shutil.which("apt-get") and (not os.getuid() or shutil.which("sudo")):
            capture([*_apt(), "update"], timeout=600)  # one dead source fails this, yet the rest may do
        self.used = True

    def install(self, packages: Iterable[tuple[str, str]]) -> None:
        dnf = host.uses_dnf()
        names = list(dict.fromkeys(name for package in packages for name in package[dnf].split()))
        if not names:
            return
        failure = f"could not install {' '.join(names)}"
        if not dnf and not shutil.which("apt-get"):
            raise SetupError(
                f"{failure}: this machine has neither apt-get nor dnf", "Use an image that has them."
            )
        if os.getuid() and not shutil.which("sudo"):
            raise SetupError(f"{failure}: not root, and there is no sudo", "Install them in the image.")
        with step(f"installing {' '.join(names)}"):
            self.update()
            command = (
                [*_as_root(), "dnf", "install", "-y"]
                if dnf
                else [*_apt(), "install", "-y", "--no-install-recommends"]
            )
            run_logged(
                [*command, *names], self.log, failure, remedy="Use a runner or image that offers them."
            )


def _as_root() -> list[str]:
    return [*(["sudo", "-n"] if os.getuid() else []), "env", "DEBIAN_FRONTEND=noninteractive"]


def _apt() -> list[str]:
    return [*_as_root(), "apt-get", "-q", "-o", "DPkg::Lock::Timeout=120"]
