"""Times projects' first builds against an older sanenv's: python benchmarks/builds.py --older OLDER_SANENV

PyYAML needs libyaml's headers.
No compiler cache takes part. A time is that of all of `sanenv run -- python -c pass`, with the interpreter and the
downloads already in the store; "build" is the part that sanenv shows as "building the project".
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import cpu_seconds

from toolchain.base.download import download
from toolchain.base.files import read_toml

THIS = [sys.executable, "-m", "toolchain"]
FIRST_BUILDS = ["cytoolz==1.2.0", "pyyaml==6.0.5"]


def unpack(requirement: str, folder: Path) -> Path:
    project, lock = folder / "project", folder / "pylock.toml"
    project.mkdir(parents=True)
    resolve = [sys.executable, "-m", "uv", "pip", "compile", "-q", "--no-deps", "--python-version=3.13", "-"]
    subprocess.run([*resolve, "-o", lock], input=requirement.encode(), check=True)
    sdist = read_toml(lock)["packages"][0]["sdist"]
    download(sdist["url"], folder / "sdist", [sdist["hashes"]["sha256"]])
    subprocess.run(["tar", "-xf", folder / "sdist", "--strip-components=1", "-C", project], check=True)
    (folder / "recipe.toml").write_text('extend = "asan"\n[compiler]\nlauncher = "none"\n')
    (project / "sanenv.toml").write_text('recipe = "../recipe.toml"\ntest-requires = []\n')
    return project


def measure(sanenv: list[str], project: Path) -> dict[str, float]:
    subprocess.run([*sanenv, "build"], cwd=project, check=True, capture_output=True)
    cpu, started = cpu_seconds(), time.monotonic()
    done = subprocess.run(
        [*sanenv, "run", "--", "python", "-c", "pass"], cwd=project, capture_output=True, text=True
    )
    build = re.search(r"building the project: done in ([\d.]+) s", done.stderr)
    if not build or "sanenv: error:" in done.stderr:
        sys.exit(done.stderr)
    return {"build": float(build[1]), "wall": time.monotonic() - started, "CPU": cpu_seconds() - cpu}


def compare(title: str, before: dict[str, float], after: dict[str, float]) -> None:
    cells = (
        f"{after[name]:.1f} s of {before[name]:.1f} s = {after[name] / before[name]:.2f}" for name in before
    )
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--older", type=os.path.abspath, required=True, help="the older sanenv's command")
    arguments = parser.parse_args()
    print("| | Build | Wall | CPU |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for number, requirement in enumerate(FIRST_BUILDS):
            older = measure([arguments.older], unpack(requirement, Path(scratch, f"older-{number}")))
            this = measure(THIS, unpack(requirement, Path(scratch, f"this-{number}")))
            compare(f"{requirement}, against the older sanenv", older, this)


if __name__ == "__main__":
    main()
