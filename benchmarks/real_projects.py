"""Runs sanenv, with no settings, on released packages, and prints tables for docs/packages.md.

python benchmarks/real_projects.py WORK_FOLDER [--only NAME,...] [--again] [--limit SECONDS] [--cases FOLDER]

Packages run one at a time. Each result is kept in WORK_FOLDER, so a survey that was stopped goes on where it was.
A case is a folder with a test file and case.json: package, buggy, fixed, sanitizer, kind and function.
"""

import argparse
import json
import shutil
import sys
from collections import Counter
from pathlib import Path

from timing import cpu_seconds

from toolchain.base.files import write_atomic
from toolchain.base.process import spawn, wait_for

# The exit codes that each word in the list allows.
VERDICTS = {"clean": {0, 4}, "any": {0, 1, 4}, "partial": {0, 1, 3, 4}}


def test(arguments: list[str], folder: Path, limit: float) -> dict:
    """findings.json, with the exit code and the CPU time."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "toolchain", "test", *arguments, "--out", folder / "out"]
    before = cpu_seconds()
    with (folder / "log.txt").open("wb") as log, spawn(command, stdout=log, stderr=log) as process:
        status = wait_for(process, limit)
    path = folder / "out/findings.json"
    result = json.loads(path.read_text()) if path.exists() and status is not None else {}
    return {"findings": [], "tests": {}, **result, "exit": status, "seconds": cpu_seconds() - before}


def named(findings: list[dict]) -> str:
    places = (
        f"{one['kind']} in `{one['function']}`"
        if one["function"]
        else f"{one['kind']} of `{one['object_type']}`"
        for one in findings
    )
    return (
        "; ".join(f"{place} ({count})" if count > 1 else place for place, count in Counter(places).items())
        or "none"
    )


def shortfalls(result: dict, verdict: str, least_passed: int, most_failed: int) -> list[str]:
    tests = Counter(result["tests"])
    lines = Counter((one["file"], one["line"]) for one in result["findings"] if one["line"])
    conditions = {
        "out of time" if result["exit"] is None else f"exit {result['exit']}": result["exit"]
        in VERDICTS[verdict],
        f"fewer than {least_passed} passed": tests["passed"] >= least_passed,
        f"more than {most_failed} failed or crashed": tests["failed"] + tests["crashed"] <= most_failed,
        "tests were left unrun": not tests["not_run"],
        "a line is reported twice": max(lines.values(), default=1) == 1,
    }
    return [text for text, holds in conditions.items() if not holds]


def check_release(line: str, work: Path, limit: float, again: bool) -> bool:
    expectation, _, backend = line.partition("#")
    release, verdict, least_passed, most_failed = expectation.split()
    kept = work / release / "result.json"
    if again or not kept.exists():
        write_atomic(kept, json.dumps(test([release], kept.parent, limit)))
    result = json.loads(kept.read_text())
    tests = Counter(result["tests"])
    counts = (
        f"{tests['passed']:,}",
        tests["failed"] + tests["crashed"],
        result["exit"],
        f"{result['seconds']:.0f}",
    )
    cells = release.replace("==", " "), backend.strip(), *counts, named(result["findings"])
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if missed := shortfalls(result, verdict, int(least_passed), int(most_failed)):
        print(f"{release}: {'; '.join(missed)}. See {kept.with_name('log.txt')}", file=sys.stderr)
    return not missed


def check_case(source: Path, work: Path, limit: float) -> bool:
    case, folder = json.loads((source / "case.json").read_text()), work / source.name
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.glob("*.py"):
        shutil.copyfile(path, folder / path.name)
    buggy, fixed = (
        test(
            [str(folder), "--instrument", f"{case['package']}=={case[version]}"],
            work / f"{source.name}-{version}",
            limit,
        )
        for version in ("buggy", "fixed")
    )
    cells = case["package"], case["buggy"], named(buggy["findings"]), case["fixed"], named(fixed["findings"])
    print(f"| {' | '.join(cells)} |", flush=True)
    found = any(
        one["kind"] == case["kind"] and (case["function"] or "") in (one["function"] or "") and one["tests"]
        for one in buggy["findings"]
    )
    return (
        found
        and fixed["exit"] in (0, 1)
        and all(one["sanitizer"] != case["sanitizer"] for one in fixed["findings"])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--list", type=Path, default=Path(__file__).with_suffix(".txt"))
    parser.add_argument("--only", default="", help="names, or their beginnings")
    parser.add_argument("--again", action="store_true", help="do not reuse results")
    parser.add_argument("--limit", type=float, default=1200, help="seconds for each package")
    parser.add_argument("--cases", type=Path)
    arguments = parser.parse_args()
    work, wanted = arguments.work.resolve(), tuple(arguments.only.split(","))
    lines = [line for line in arguments.list.read_text().splitlines() if line.partition("#")[0].strip()]
    print("| Package | Back end | Passed | Failed | Exit | CPU s | Findings |\n|---|---|--:|--:|--:|--:|---|")
    results = [
        check_release(line, work, arguments.limit, arguments.again)
        for line in lines
        if line.startswith(wanted)
    ]
    if arguments.cases:
        print("\n| Package | Buggy | Findings | Fixed | Findings |\n|---|---|---|---|---|")
        cases = sorted(arguments.cases.glob("*/case.json"))
        results += [check_case(path.parent, work, arguments.limit) for path in cases]
    sys.exit(not (results and all(results)))


if __name__ == "__main__":
    main()
