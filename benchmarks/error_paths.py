"""What --error-paths costs and finds on released packages. Prints a row for each.

python benchmarks/error_paths.py WORK_FOLDER [--coverage] [--repeats 3] [RELEASE...]

Without a release it takes ujson, and fails if its three crashes are missed or the run takes over twice a plain one.
A release is anything that `sanenv test` takes. It is built first, so that no time here includes a build.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from timing import cpu_seconds

UJSON = "ujson==6.1.0"
UJSON_CRASHES = {"Object_newIntegerFromString", "Object_objectAddKey", "Object_arrayAddItem"}
MOST_TIMES_PLAIN = 2


class Run(NamedTuple):
    result: dict
    wall: float
    cpu: float

    @property
    def coverage(self) -> str:
        counts = self.result.get("coverage") or {}
        return f"{counts['covered'] / counts['lines']:.0%}" if counts.get("lines") else "-"


def run(release: str, out: Path, *flags: str) -> Run:
    wall, cpu = time.monotonic(), cpu_seconds()
    with out.with_suffix(".log").open("wb") as log:
        command = [sys.executable, "-m", "toolchain", "test", release, "--out", out, *flags]
        subprocess.run(command, stdout=log, stderr=log, check=False)
    result = json.loads((out / "findings.json").read_text()) if (out / "findings.json").exists() else {}
    return Run(result, time.monotonic() - wall, cpu_seconds() - cpu)


def measure(release: str, work: Path, flags: list[str], repeats: int) -> bool:
    folder = work / re.sub(r"\W+", "-", Path(release).name)
    folder.mkdir(parents=True, exist_ok=True)
    run(release, folder / "build", *flags, "--", "--collect-only")
    pairs = [
        (
            run(release, folder / "plain", *flags),
            run(release, folder / "error-paths", "--error-paths", *flags),
        )
        for _ in range(repeats)
    ]
    ratios = sorted(deep.wall / plain.wall for plain, deep in pairs)
    plain, deep = pairs[-1]
    sites = deep.result.get("error_paths")
    if not sites:
        print(f"| {release} | no result: see {folder} |", flush=True)
        return False
    found = [finding for finding in deep.result["findings"] if finding.get("injected")]
    cells = [
        Path(release).name.replace("==", " "),
        f"{sites['failed']} of {sites['reached']}",
        str(len(found)),
        f"{plain.coverage}, {deep.coverage}",
        f"{plain.cpu:.0f}, {deep.cpu:.0f}",
        f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    is_quick = median(ratios) <= MOST_TIMES_PLAIN
    return release != UJSON or (is_quick and {finding["function"] for finding in found} >= UJSON_CRASHES)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("releases", nargs="*", default=[UJSON])
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    flags = ["--coverage"] if arguments.coverage else []
    print(
        "| Package | Sites failed | Findings | Coverage without, with | CPU seconds without, with | Wall time ratio |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    results = [
        measure(release, arguments.work.resolve(), flags, arguments.repeats) for release in arguments.releases
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
