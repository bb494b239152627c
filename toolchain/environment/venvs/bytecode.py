"""Lends a new venv the bytecode that others in the store have compiled, which under ASan takes many seconds."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from glob import glob
from itertools import islice
from pathlib import Path

_LENDERS_ASKED = 3


def other_site_packages(site: Path, environments: Path) -> list[Path]:
    """Those of the same Python version, free-threaded or not, the newest first."""
    times = {}
    # Any of them may be removed at any moment, which Path.glob does not allow for.
    for name in glob(f"*/*venv/lib/{site.parent.name.rstrip('t')}*/site-packages", root_dir=environments):
        other = environments / name
        with suppress(OSError):
            if not other.samefile(site):
                times[other] = other.stat().st_mtime
    return sorted(times, key=times.__getitem__, reverse=True)


def borrow_bytecode(info: Path, files: Iterable[str], others: Iterable[Path]) -> None:
    """For the `files` of the package whose .dist-info folder is `info`."""
    site = info.parent
    tag = "cpython-" + "".join(filter(str.isdigit, site.parent.name))
    sources = [os.path.split(name) for name in files if name.endswith(".py")]
    for lender in islice((other for other in others if os.path.isdir(other / info.name)), _LENDERS_ASKED):
        for folder, name in sources:
            theirs, ours = os.path.join(lender, folder), os.path.join(site, folder)
            compiled = f"__pycache__/{name[:-3]}.{tag}.pyc"
            with suppress(OSError):
                # uv links both to one file of its cache, so the bytecode is for this very source.
                if os.path.getsize(f"{theirs}/{compiled}") and os.path.samefile(
                    f"{theirs}/{name}", f"{ours}/{name}"
                ):
                    os.makedirs(f"{ours}/__pycache__", exist_ok=True)
                    os.link(f"{theirs}/{compiled}", f"{ours}/{compiled}")
