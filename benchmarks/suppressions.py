"""How the commands grow with the number of suppression rules: python benchmarks/suppressions.py

Each figure is the CPU time of the whole command, start-up included, on a result of 200 leaks with 40 frames each.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from timing import cpu_seconds

SIZES = (1_000, 10_000, 100_000)
MAX_GROWTH = 15  # for ten times the rules
LEAKS, DEPTH = 200, 40
STYLES = (
    "leak:^ring_make_{}$",
    "leak:vendor_{}_alloc",
    "leak:libdep*::Table{}::grow",
    "leak:src/gen/part_{}.c",
)


def log() -> str:
    return "".join(
        "Direct leak of 8 byte(s) in 1 object(s) allocated from:\n"
        + "".join(
            f"    #{n} 0x1 in ring_make_{leak * DEPTH + n} src/ring_{leak}.c:{n + 1}\n" for n in range(DEPTH)
        )
        + "\n"
        for leak in range(LEAKS)
    )


def cost_of(folder: Path, *words: str) -> float:
    before = cpu_seconds()
    done = subprocess.run(
        [sys.executable, "-m", "toolchain", *words], cwd=folder, capture_output=True, text=True
    )
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return cpu_seconds() - before


def main() -> None:
    commands = {
        "report": ("report", "leaks.log", "--suppressions", "a.supp"),
        "suppress lint": ("suppress", "lint", "a.supp"),
        "suppress audit": ("suppress", "audit", "a.supp", "--run", "leaks.log"),
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "leaks.log").write_text(log())
        for size in SIZES:
            (folder / "a.supp").write_text(
                "".join(STYLES[n % len(STYLES)].format(n) + "\n" for n in range(size))
            )
            for command, words in commands.items():
                times[command].append(cost_of(folder, *words))
    print("| Command |", *(f"{size:,} rules |" for size in SIZES), "Last growth |")
    print("|---|" + "--:|" * (len(SIZES) + 1))
    for command, row in times.items():
        print(f"| {command} |", *(f"{seconds:.1f} s |" for seconds in row), f"{row[-1] / row[-2]:.1f}x |")
    missed = [command for command, row in times.items() if row[-1] / row[-2] > MAX_GROWTH]
    print(f"\nOutside the mark ({MAX_GROWTH}x): {', '.join(missed) or 'none'}")


if __name__ == "__main__":
    main()
