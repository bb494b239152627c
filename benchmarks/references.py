"""What --references costs on released packages. Prints the figures for docs/benchmarks.md.

python benchmarks/references.py WORK_FOLDER [RELEASE...]

It fails if a run takes over twice a plain one. A release is anything that `sanenv test` takes. The two runs need
builds of their own, which are made first, so that no time here includes one.
"""

import sys
from pathlib import Path

from error_paths import Run, run
from releases import work_folders

RELEASES = ("ujson==6.1.0", "simplejson==4.3.0", "msgpack==1.2.4")
MOST_TIMES_PLAIN = 2


def warm_run(release: str, out: Path, *flags: str) -> Run:
    """The median of three."""
    run(release, out, *flags, "--", "--collect-only")
    return sorted((run(release, out, *flags) for _ in range(3)), key=lambda one: one.wall)[1]


def measure(release: str, folder: Path) -> bool:
    plain = warm_run(release, folder / "plain")
    audited = warm_run(release, folder / "references", "--references")
    if not any("references" in one.get("checks", ()) for one in audited.result.get("runs", ())):
        print(f"| {release} | no audit: see {folder} |", flush=True)
        return False
    cells = [
        Path(release).name.replace("==", " "),
        str(audited.result["tests"]["passed"]),
        f"{plain.cpu:.1f}, {audited.cpu:.1f}",
        f"{audited.cpu / plain.cpu:.2f}",
        f"{audited.wall / plain.wall:.2f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return audited.wall <= MOST_TIMES_PLAIN * plain.wall


def main() -> int:
    folders = work_folders(__doc__, RELEASES)
    print("| Package | Tests | CPU seconds, plain and with the flag | Ratio of CPU | Ratio of wall time |")
    print("|---|--:|--:|--:|--:|")
    met = [measure(release, folder) for release, folder in folders]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
