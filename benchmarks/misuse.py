"""What --misuse costs and finds on released packages. Prints a table in Markdown.

python benchmarks/misuse.py WORK_FOLDER [RELEASE...]

It fails if the releases together take over 200 CPU seconds beyond their plain runs, or if a run checked nothing.
A release is anything that `sanenv test` takes. It is built first, so that no time here includes a build.
"""

import sys
from pathlib import Path

from error_paths import run
from releases import work_folders

RELEASES = (
    *("lru-dict==1.4.1", "pyahocorasick==2.3.1", "hiredis==3.5.0", "bitarray==3.13.0", "mmh3==5.3.2"),
    *("msgpack==1.2.4", "simplejson==4.3.0", "kiwisolver==1.5.1", "ujson==6.1.0", "xxhash==4.1.0"),
)
MOST_SECONDS = 200


def measure(release: str, folder: Path) -> float | None:
    """The CPU seconds that the flag adds."""
    run(release, folder / "plain", "--", "--collect-only")
    plain, varied = run(release, folder / "plain"), run(release, folder / "misuse", "--misuse")
    if not (counts := varied.result.get("misuse")) or not counts["tried"]:
        print(f"| {release} | nothing was tried: see {folder} |", flush=True)
        return None
    found = sum(finding["check"] == "misuse" for finding in varied.result["findings"])
    cells = (
        counts["tried"],
        f"{counts['calls']:,}",
        found,
        f"{plain.cpu:.0f}",
        f"{varied.cpu - plain.cpu:.0f}",
    )
    print(f"| {Path(release).name.replace('==', ' ')} | {' | '.join(map(str, cells))} |", flush=True)
    return varied.cpu - plain.cpu


def main() -> int:
    folders = work_folders(__doc__, RELEASES)
    print("| Package | Callables | Trials | Findings | CPU seconds, plain | Added by the flag |")
    print("|---|--:|--:|--:|--:|--:|")
    added = [measure(release, folder) for release, folder in folders]
    print(f"| All | | | | | {(total := sum(filter(None, added))):.0f} |")
    return None in added or total > MOST_SECONDS


if __name__ == "__main__":
    sys.exit(main())
