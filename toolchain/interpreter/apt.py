"""The distribution's own archives, as apt is set up to reach them."""

from __future__ import annotations

import re
import shutil
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from toolchain.base.errors import ConfigError
from toolchain.base.files import read_text
from toolchain.base.process import capture
from toolchain.interpreter import host


def apt_archives() -> list[str]:
    """Their addresses, each with a closing slash."""
    codename = host.os_release().get("VERSION_CODENAME")
    if not codename or not shutil.which("apt-get"):
        return []
    listing = capture(["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"])
    targets = [line.split(maxsplit=1) for line in listing.stdout.splitlines()]
    own = sorted(target for target in targets if len(target) == 2 and target[0].startswith(codename))
    addresses = [address for _, source in own for address in _addresses_of(source)]
    return list(
        dict.fromkeys(f"{address.rstrip('/')}/" for address in addresses if address.startswith("http"))
    )


def _addresses_of(source: str) -> list[str]:
    """GitHub's runners name a file that lists mirrors: one a line, perhaps with a priority after a tab."""
    if not source.startswith("mirror+file:"):
        return [source]
    lines: list[str] = []
    with suppress(ConfigError):
        lines = read_text(Path(unquote(source.partition(":")[2]))).splitlines()
    return [line.split()[0] for line in sorted(filter(str.strip, lines), key=_priority)]


def _priority(line: str) -> float:
    given = re.search(r"\spriority:(\d+)", line)
    return int(given[1]) if given else float("inf")
