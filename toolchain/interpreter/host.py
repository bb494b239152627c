"""Facts about this machine, and an environment free of the user's build settings."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from toolchain.base.console import say_once

_KEPT = ("HOME", "USER", "LOGNAME", "DISTCC_", "SCCACHE_")
_PERSONALITY_QUERY, _ADDR_NO_RANDOMIZE = 0xFFFFFFFF, 0x40000
LAYOUT_REMEDY = (
    "In Docker, add --security-opt seccomp=unconfined. Or, on the host: sudo sysctl vm.mmap_rnd_bits=28"
)
COMPILER_MARKER = ".sanenv-compilers"


def architecture() -> str:
    return os.uname().machine


def libc() -> str:
    with suppress(ValueError, OSError):
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").replace(" ", "-")
    return "musl"


def os_release() -> dict[str, str]:
    with suppress(OSError):
        pairs = (line.partition("=") for line in Path("/etc/os-release").read_text().splitlines())
        return {name: value.strip("\"'") for name, _, value in pairs}
    return {}


def clean_path() -> str:
    """PATH without virtual environments, conda, pyenv's shims and stand-ins for compilers."""

    def is_foreign(folder: Path) -> bool:
        markers = folder.parent / "pyvenv.cfg", folder.parent / "conda-meta", folder / COMPILER_MARKER
        return folder.name in {"shims", "ccache"} or any(map(os.path.exists, markers))

    folders = [Path(entry) for entry in os.environ.get("PATH", os.defpath).split(os.pathsep)]
    return os.pathsep.join(
        str(folder) for folder in folders if folder.is_absolute() and not is_foreign(folder)
    )


def which(name: str) -> str | None:
    return shutil.which(name, path=clean_path())


def scrubbed_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name.startswith(_KEPT)}
    return {**kept, "PATH": clean_path(), "LC_ALL": "C.UTF-8"}


def uses_dnf() -> bool:
    return not shutil.which("apt-get") and bool(shutil.which("dnf"))


def install_command(packages: Iterable[tuple[str, str]]) -> str:
    """The line that installs these packages, each given by its apt and its dnf name."""
    dnf = uses_dnf()
    names = " ".join(dict.fromkeys(" ".join(package[dnf] for package in packages).split()))
    return f"{'sudo ' if os.getuid() else ''}{'dnf' if dnf else 'apt-get'} install -y {names}"


def fix_address_layout() -> bool:
    """Switch address randomisation off for child processes: the runtimes cannot start under its widest."""
    import ctypes

    personality = ctypes.CDLL(None).personality
    personality.argtypes = [ctypes.c_ulong]
    current = personality(_PERSONALITY_QUERY)
    if current != -1 and personality(current | _ADDR_NO_RANDOMIZE) != -1:
        return True
    say_once(
        "warning: personality() is refused here, as by Docker's default seccomp profile, so addresses stay "
        f"random and a sanitizer may fail to start.\n  {LAYOUT_REMEDY}"
    )
    return False
