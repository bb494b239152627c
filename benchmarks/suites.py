"""The released suites that compare.py times, each set up for sanenv and for the hand-made recipe."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from handmade import HandMade

from toolchain.environment.releases.names import find_release
from toolchain.environment.releases.sources import unpack

Job = Callable[[], object]
SERIAL, PARALLEL, STRICT = (), ("-n", "2"), ("--profile", "strict")
# setuptools takes these from the interpreter. Other back ends must be told.
SANITIZED = dict.fromkeys(("CFLAGS", "CXXFLAGS", "LDFLAGS"), "-fsanitize=address -g")


class Suite(NamedTuple):
    release: str
    marks: dict[tuple[str, ...], float | None]  # for sanenv's flags, the most time beside the hand-made job's
    uses_setuptools: bool = True
    arguments: tuple[str, ...] = ()  # pytest's


_SHORT_MARKS = {SERIAL: 1.0, STRICT: None}
_LONG_MARKS = {SERIAL: 0.9, PARALLEL: 0.55}
# sanenv leaves these out, as lxml's own runner does. By hand they would fail, slowly.
_NO_BASE_CLASSES = (
    "not (TestCaseBase or _ElementSlicingTest or _XMLPullParserTest or _C14NTest or _XIncludeTestCase)"
)
# The whole suite takes over five minutes by hand, nearly all of it to draw images.
_QUICKER_IMAGES = "not (random or renderer or chunk_threads or test_config or test_mypy)"
SHORT = [Suite(release, _SHORT_MARKS) for release in ("ujson==6.1.0", "msgpack==1.2.4", "simplejson==4.3.0")]
LONG = [
    Suite("pybase64==1.5.3", _LONG_MARKS, uses_setuptools=False),  # C
    Suite("lxml==6.2.1", _LONG_MARKS, arguments=("src", "-k", _NO_BASE_CLASSES)),  # Cython
    Suite("contourpy==1.4.0", _LONG_MARKS, uses_setuptools=False, arguments=("-k", _QUICKER_IMAGES)),  # C++
]


class Copies:
    """One release, in a folder for each way of running it. They are kept, so that it is built only once."""

    def __init__(self, suite: Suite, work: Path, hand: HandMade, sanenv: Callable[..., object]) -> None:
        self.suite, self.hand, self.sanenv = suite, hand, sanenv
        self.folder = work / suite.release.partition("==")[0]
        self.venv = self.folder / "venv"

    def jobs(self) -> tuple[Job, dict[tuple[str, ...], Job]]:
        """The hand-made one and sanenv's, ready to run with nothing left to build or compile."""
        ours = {flags: partial(self._by_sanenv, flags) for flags in self.suite.marks}
        for job in ours.values():
            job("--collect-only", statuses=(3,))
        if not (built := self.folder / "built-by-hand").exists():
            self._install_by_hand()
            built.touch()
        self._by_hand("--collect-only")
        return self._by_hand, ours

    def _copy(self, name: str) -> Path:
        if not (copy := self.folder / name).exists():
            unpack(find_release(self.suite.release, self.hand.recipe.python.version).source, copy)
        return copy

    def _by_sanenv(self, flags: tuple[str, ...], *more: str, statuses: tuple[int, ...] = (0, 1, 4)) -> int:
        """Returns how many tests passed, as does `_by_hand`."""
        copy = self._copy("parallel" if flags == PARALLEL else "serial")  # -n changes the environment
        self.sanenv("test", copy, *flags, "--", *self.suite.arguments, *more, statuses=statuses)
        return _result(copy)["tests"]["passed"]

    def _by_hand(self, *more: str) -> int:
        command = self.venv / "bin/pytest", "-s", *self.suite.arguments, *more
        output = self.hand.run(*command, cwd=self._copy("hand"), statuses=(0, 1))
        return int((re.findall(r"(\d+) passed", output) or [0])[-1])

    def _install_by_hand(self) -> None:
        """With the versions of the test dependencies that sanenv chose."""
        (run,) = _result(self._copy("serial"))["runs"]
        pins = [
            f"{name}=={version}"
            for name, version in run["packages"].items()
            if name not in run["instrumented"]
        ]
        self.hand.make_venv(self.venv)
        self.hand.run(self.venv / "bin/pip", "install", "--no-deps", *pins)
        # These keep their tests beside the package's sources, which pytest would import instead of a wheel.
        flags, env = (["-e"], {}) if self.suite.uses_setuptools else ([], SANITIZED)
        self.hand.run(self.venv / "bin/pip", "install", "--no-deps", *flags, self._copy("hand"), env=env)


def _result(project: Path) -> dict:
    return json.loads((project / ".sanenv/last/findings.json").read_text())
