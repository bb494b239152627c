"""Speed and memory of `sanenv report` on generated logs: python benchmarks/parser.py [--quick]

Each figure is the CPU time and peak memory of the whole command, start-up included.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

MIN_SPEED = 15  # MB/s
MAX_GROWTH = 12  # for ten times the log
MAX_MEMORY = 300  # MB
BUGS = 40


def stack(number: int, *functions: str, depth: int) -> str:
    calls = [f"{name} /src/project/native/{name}.c:{10 + len(name)}:7" for name in functions]
    calls += [
        f"_PyEval_Step{level} /src/Python-3.13.5/Python/ceval.c:{level + 900}:16" for level in range(depth)
    ]
    return "".join(
        f"    #{n} {0x7F0000000000 + number * 4096 + n:#x} in {call}\n" for n, call in enumerate(calls)
    )


def error(number: int) -> str:
    bug, address = number % BUGS, f"{0x602000000000 + number * 32:#x}"
    return (
        f"{'=' * 65}\n=={number}==ERROR: AddressSanitizer: heap-use-after-free on address {address} at pc 0x1\n"
        f"READ of size 8 at {address} thread T0\n{stack(number, f'peek_{bug}', depth=24)}\n"
        f"{address} is located 0 bytes inside of 32-byte region [{address},{address})\n"
        f"freed by thread T0 here:\n{stack(number, f'drop_{bug}', depth=24)}\n"
        f"previously allocated by thread T0 here:\n{stack(number, f'make_{bug}', depth=24)}\n"
        f"SUMMARY: AddressSanitizer: heap-use-after-free /src/project/native/peek.c:16:7 in peek_{bug}\n"
        + f"  {address}:{' fa' * 16}\n" * 11
        + f"=={number}==ABORTING\n"
    )


def leak(number: int) -> str:
    header = f"Direct leak of {number % 900 + 8} byte(s) in 1 object(s) allocated from:\n"
    return f"{header}{stack(number, f'make_{number % BUGS}', depth=12)}\n"


def in_ci(number: int) -> str:
    stamp = f"2025-01-01T10:{number % 60:02}:00.{number:07}Z "
    return "".join(f"{stamp}\x1b[1m{line}\x1b[0m\r\n" for line in error(number).splitlines())


def mostly_tests(number: int) -> str:
    tests = "".join(
        f"tests/test_api.py::test_case[{number}-{n}] PASSED{' ' * 20}[ 50%]\n" for n in range(500)
    )
    return tests + error(number)


def one_liners(number: int) -> str:
    return f"src/sum_{number % BUGS}.c:7:9: runtime error: signed integer overflow: {number} + 2147483647 cannot be represented in type 'int'\n"  # noqa: E501


def measure(make: Callable[[int], str], megabytes: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        log, result = Path(folder, "log"), Path(folder, "findings.json")
        with log.open("w", newline="") as stream:
            written = number = 0
            while written < megabytes * 1_000_000:
                number += 1
                written += stream.write(make(number))
        command = [sys.executable, "-m", "toolchain", "report", str(log), "-o", str(result)]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        findings = json.loads(result.read_text())["findings"]
        if len(findings) != BUGS or sum(finding["count"] for finding in findings) != number:
            sys.exit(f"{make.__name__}: wrong findings")
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    large = 50 if "--quick" in sys.argv else 200
    missed = []
    print(
        f"| Log | {large // 10} MB | {large} MB | Growth | Speed | Peak memory |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, make in (
        ("use-after-free reports", error),
        ("leak records", leak),
        ("reports with timestamps, colour and CRLF", in_ci),
        ("mostly pytest output", mostly_tests),
        ("UBSan lines without stacks", one_liners),
    ):
        (short, _), (long, memory) = measure(make, large // 10), measure(make, large)
        speed, growth = large / long, long / short
        print(
            f"| {name} | {short:.1f} s | {long:.1f} s | {growth:.1f}x | {speed:.0f} MB/s | {memory:.0f} MB |"
        )
        if speed < MIN_SPEED or growth > MAX_GROWTH or memory > MAX_MEMORY:
            missed.append(name)
    marks = f"{MIN_SPEED} MB/s, {MAX_GROWTH}x, {MAX_MEMORY} MB"
    print(f"\nOutside the marks ({marks}): {', '.join(missed) or 'none'}")


if __name__ == "__main__":
    main()
