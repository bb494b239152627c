"""Measures sanenv beside the hand-made recipe, and prints ratios with their spread.

python benchmarks/compare.py WORK_FOLDER [--only STEP,STEP] [--compilers gcc] [--repeats 3] [--pairs 7]
[--older SANENV]

It fails if a released suite misses its mark.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import builds
import suites
from handmade import HandMade
from suites import Job

from toolchain.base.home import store_root

ROOT = Path(__file__).resolve().parent.parent
STEPS = ("build", "setup", "real", "long", "projects", "suite", "scale", "others")
TEST = """
def test_{0}():
    values = [planted.fine(number) for number in range({0} % 7 + 10)]
    assert values[3] == [3, 8]
"""
WORKING_TEST = """
def test_{0}():
    values = [planted.fine(number) for number in range(1000)]
    assert sorted(json.loads(json.dumps(values)), key=lambda value: -value[0])[-1] == [0, 8]
"""
CRASH = "\ndef test_{0}():\n    planted.overflow()\n"


def timed(job: Job) -> tuple[float, object]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def seconds(job: Job) -> float:
    return timed(job)[0]


def show(name: str, ours: Sequence[float], theirs: Sequence[float], unit: str = "s") -> float:
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    spread = f"{min(ratios):.3f} to {max(ratios):.3f}, {len(ratios)} runs" if len(ratios) > 1 else "1 run"
    figures = " | ".join(f"{statistics.median(values):.2f} {unit}" for values in (ours, theirs))
    print(f"| {name} | {figures} | {statistics.median(ratios):.3f} ({spread}) |", flush=True)
    return statistics.median(ratios)


class Bench:
    def __init__(self, work: Path, repeats: int, pairs: int, compilers: list[str], older: str | None) -> None:
        self.work, self.repeats, self.pairs, self.compilers, self.older = (
            work,
            repeats,
            pairs,
            compilers,
            older,
        )
        self.missed: list[str] = []
        self.hand = HandMade("asan-gcc", work / "hand-asan-gcc")
        self.home = work / "store-asan-gcc"

    def pair(self, name: str, ours: Job, theirs: Job, repeats: int | None = None) -> None:
        """One round to warm up, then the two in turn, so that drift hits both."""
        ours(), theirs()
        rounds = [(seconds(ours), seconds(theirs)) for _ in range(repeats or self.repeats)]
        show(name, [mine for mine, _ in rounds], [other for _, other in rounds])

    def sanenv(self, *args: object, home: Path | None = None, statuses: tuple[int, ...] = (0,)) -> int:
        """Returns the largest process's memory in kB."""
        env = {**os.environ, "SANENV_HOME": str(home or self.home), "SANENV_RECIPE": "asan-gcc"}
        with (self.work / "last.log").open("wb") as log:
            command = [sys.executable, "-m", "toolchain", *map(str, args)]
            _, ending, usage = os.wait4(subprocess.Popen(command, env=env, stdout=log, stderr=log).pid, 0)
        assert os.waitstatus_to_exitcode(ending) in statuses, (self.work / "last.log").read_text()[-3000:]
        return usage.ru_maxrss

    def project(self, count: int, crash_every: int = 0, test: str = TEST) -> Path:
        """A suite in files of 100 tests. The package is in src/, or the hand-made run would import the sources."""
        folder = self.work / f"suite-{count}-{crash_every}-{len(test)}"
        if not folder.exists():
            shutil.copytree(ROOT / "tests/projects/planted", folder, ignore=shutil.ignore_patterns("tests"))
            for directory in ("tests", "src"):
                (folder / directory).mkdir()
            (folder / "planted").rename(folder / "src/planted")
            setup = folder / "setup.py"
            setup.write_text(setup.read_text().replace("packages=", 'package_dir={"": "src"}, packages='))
            (folder / "sanenv.toml").write_text("test-requires = []")
            for first in range(0, count, 100):
                numbers = range(first, min(first + 100, count))
                tests = ((CRASH if crash_every and n % crash_every == 0 else test).format(n) for n in numbers)
                (folder / f"tests/test_{first}.py").write_text("import json, planted\n" + "".join(tests))
        return folder

    def build(self) -> None:
        for recipe in (f"asan-{name}" for name in self.compilers):
            hand, home = HandMade(recipe, self.work / f"hand-{recipe}"), self.work / f"store-{recipe}"
            hand.fetch()
            shutil.rmtree(home, ignore_errors=True)
            shutil.copytree(store_root() / "sources", home / "v1/sources")
            ours = seconds(lambda: self.sanenv("build", "--recipe", recipe, home=home))  # noqa: B023
            theirs = seconds(hand.build)
            show(f"cold build, {recipe}", [ours], [theirs])
            if recipe == "asan-gcc":
                self.rebuild_and_restore(theirs)

    def rebuild_and_restore(self, hand_made: float) -> None:
        def rebuild(turn: int) -> float:
            changed = self.work / "changed.toml"
            changed.write_text(f'extend = "asan-gcc"\n[build]\nldflags = ["-Wl,--defsym=turn={turn}"]')
            return seconds(lambda: self.sanenv("build", "--recipe", changed))

        def restore(archive: Path) -> float:
            shutil.rmtree(self.work / "restored", ignore_errors=True)
            return seconds(lambda: self.sanenv("cache", "unpack", archive, home=self.work / "restored"))

        show("rebuild after a link flag changed", [rebuild(turn) for turn in range(3)], [hand_made] * 3)
        shutil.rmtree(self.work / "packed", ignore_errors=True)
        self.sanenv("cache", "pack", "-o", self.work / "packed")
        archive = max((self.work / "packed").iterdir(), key=lambda path: path.stat().st_size)
        show(
            f"restore from {archive.stat().st_size / 1e6:.1f} MB",
            [restore(archive) for _ in range(3)],
            [hand_made] * 3,
        )

    def setup(self) -> None:
        os.environ["SANENV_HOME"] = str(self.home)
        from toolchain.checks.registry import load_settings
        from toolchain.environment.venvs.venv import Venv
        from toolchain.jobs.opening import checked_plan, open_environment

        settings = load_settings(self.project(1), {"recipe": "asan-gcc"})
        with open_environment(checked_plan(settings)[0], settings) as environment:
            venv = Venv(environment.workspace, self.work / "venv")
            ours = lambda: (venv.create(), venv.install(["pytest"], "pytest"))  # noqa: E731
            self.pair("venv and pytest", ours, partial(self.hand.make_venv, self.hand.venv), 3)
        # The journal's first line is written just before pytest is started.
        launcher = self.project(1)
        imports = [sys.executable, "-c", "import click, rich.console"]
        waits, references = [], []
        for _ in range(self.repeats * 2 + 1):
            references.append(seconds(lambda: subprocess.run(imports, check=True)))
            start = time.time_ns()
            self.sanenv("test", launcher)
            first_line = (launcher / ".sanenv/last/journal.jsonl").read_text().partition("\n")[0]
            waits.append((json.loads(first_line)["time"] - start) / 1e9)
        show(
            "nothing changed: until pytest starts, against importing click and rich",
            waits[1:],
            references[1:],
        )

    def hand_made_suite(self, project: Path) -> Job:
        if not self.hand.venv.exists():
            self.hand.make_venv(self.hand.venv)
        self.hand.run(self.hand.venv / "bin/pip", "install", self.project(1))
        return lambda: self.hand.run(self.hand.venv / "bin/pytest", "-s", "tests", cwd=project)

    def real(self) -> None:
        self.released(suites.SHORT, at_once=1)

    def long(self) -> None:
        """The two serial jobs run at the same time, on a core each, so that the machine's drift hits both."""
        self.released(suites.LONG, at_once=2)

    def released(self, chosen: list[suites.Suite], at_once: int) -> None:
        """Each release's own suite in a folder, run again with nothing changed."""
        for suite in chosen:
            theirs, ours = suites.Copies(suite, self.work, self.hand, self.sanenv).jobs()
            serial, *others = ours.values()
            with ThreadPoolExecutor(at_once) as cores:
                rounds = [
                    [*cores.map(timed, (theirs, serial)), *map(timed, others)] for _ in range(self.pairs)
                ]
            (hand_times, hand_passed), *columns = (
                zip(*one, strict=True) for one in zip(*rounds, strict=True)
            )
            for (flags, mark), (times, passed) in zip(suite.marks.items(), columns, strict=True):
                name = " ".join(
                    [suite.release, *flags, f"({min(passed)} tests pass, {min(hand_passed)} by hand)"]
                )
                ratio = show(name, times, hand_times)
                if mark and ratio > mark:
                    self.missed.append(f"{name}: {ratio:.2f}, and the mark is {mark}")

    def projects(self) -> None:
        """First builds, without a compiler cache, against those of an older sanenv."""
        if not self.older:
            print("| projects: skipped without --older | | | |")
            return
        for release in builds.FIRST_BUILDS:
            times = []
            for sanenv in (builds.THIS, [self.older]):
                folder = Path(tempfile.mkdtemp(prefix="first-build-", dir=self.work))  # new to the store
                times.append(builds.measure(sanenv, builds.unpack(release, folder))["build"])
            show(f"first build of {release}, against the older sanenv", times[:1], times[1:])

    def suite(self) -> None:
        for kind, test in (("trivial", TEST), ("working", WORKING_TEST)):
            project = self.project(5000, test=test)
            theirs = self.hand_made_suite(project)
            self.sanenv("test", project, "-n", 2, "--", "--collect-only", statuses=(3,))
            self.hand.run(self.hand.venv / "bin/pytest", "--collect-only", "tests", cwd=project)
            variants = {"": (), ", -n 2": ("-n", 2), ", --profile fast": ("--profile", "fast")}
            times: dict[str, list[float]] = {name: [] for name in (*variants, "hand")}
            for _ in range(self.repeats if kind == "trivial" else 1):
                times["hand"].append(seconds(theirs))
                for name, flags in variants.items():
                    times[name].append(seconds(lambda: self.sanenv("test", project, *flags)))  # noqa: B023
            for name in variants:
                show(f"5,000 {kind} tests{name}", times[name], times["hand"])

    def scale(self) -> None:
        small, large, crashing = self.project(500), self.project(5000), self.project(5000, crash_every=25)
        self.pair(
            "5,000 tests against 500",
            lambda: self.sanenv("test", large),
            lambda: self.sanenv("test", small),
            1,
        )
        show(
            "their peak memory", [self.sanenv("test", large) / 1e3], [self.sanenv("test", small) / 1e3], "MB"
        )
        self.sanenv("test", crashing, "--", "--collect-only", statuses=(3,))
        with_crashes = seconds(lambda: self.sanenv("test", crashing, statuses=(1,)))
        show(
            "5,000 tests of which 200 crash, against none",
            [with_crashes],
            [seconds(lambda: self.sanenv("test", large))],
        )

    def others(self) -> None:
        """STOCK_PYTHON names an ordinary CPython of the recipe's series."""
        project, venv = self.project(500), self.work / "stock-venv"
        self.hand.run(os.environ.get("STOCK_PYTHON", "python3.13"), "-m", "venv", "--clear", venv)
        shutil.rmtree(self.project(1) / "build", ignore_errors=True)  # the hand-made run's objects
        self.hand.run(venv / "bin/pip", "install", "pytest", self.project(1))
        pytest = [venv / "bin/python", "-m", "pytest", "-s", "tests"]
        ours = lambda: self.sanenv("test", project)  # noqa: E731
        self.pair(
            "500 tests against a stock interpreter", ours, lambda: self.hand.run(*pytest, cwd=project), 3
        )
        valgrind = lambda: self.hand.run("valgrind", *pytest, cwd=project, env={"PYTHONMALLOC": "malloc"})  # noqa: E731
        show("500 tests against Valgrind", [seconds(ours)], [seconds(valgrind)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", type=Path, help="kept between runs; the later steps use what `build` left there"
    )
    parser.add_argument("--only", default=",".join(STEPS))
    parser.add_argument("--compilers", default="gcc,clang", help="for the cold builds")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=7, help="for the released suites")
    parser.add_argument(
        "--older", type=os.path.abspath, help="an older sanenv's command, for projects' builds"
    )
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    bench = Bench(
        arguments.work.resolve(),
        arguments.repeats,
        arguments.pairs,
        arguments.compilers.split(","),
        arguments.older,
    )
    print("| Step | sanenv | Compared with | Ratio |\n|---|---|---|---|")
    for step in arguments.only.split(","):
        getattr(bench, step)()
    sys.exit("\n".join(bench.missed) or None)


if __name__ == "__main__":
    main()
