"""The command line of a benchmark that takes a work folder and releases."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path


def work_folders(description: str | None, usual: Sequence[str]) -> list[tuple[str, Path]]:
    """Each release that was asked for, with a folder of its own."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("releases", nargs="*", default=usual)
    options = parser.parse_args()
    folders = [
        (one, options.work.resolve() / re.sub(r"\W+", "-", Path(one).name)) for one in options.releases
    ]
    for _, folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    return folders
