"""A pair as text: a script with plain threads, for anybody, and the driver that has sanenv take strict turns."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from toolchain.checks.calls.passes import Script
from toolchain.checks.races.inside.events import OVERLAP
from toolchain.checks.races.pairing import ARGUMENT, OBJECT, Pair
from toolchain.environment.venvs.probe import PACKAGE
from toolchain.probe.calls.source import imports

_THREADS = """\
{imports}


def repeat(call, gate):
    gate.wait()
    for _ in range(100):
        with contextlib.suppress(Exception):
            call()


for _ in range(200):
{setup}    def first():
        {first}

    def second():
        {second}

    gate = threading.Barrier(2)
    threads = [threading.Thread(target=repeat, args=(call, gate)) for call in (first, second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
"""
_DRIVER = """\
from {package}.checks.races.inside.pairs import replay

replay({modules!r}, {setup!r}, {first!r}, {second!r}, {mode!r})
"""
_WITHOUT_GIL = "# Run this on free-threaded Python, with PYTHON_GIL=0.\n"
_CALL = re.compile(r"^    def (?:first|second)\(\):\n +(.*)$", re.MULTILINE)
_LONGEST_CALL = 70


def script_of(
    pair: Pair, modules: Collection[str], details: Mapping[str, str], *, is_gil_needed: bool
) -> Script:
    trial = pair.trial
    needed = imports([*trial.setup, trial.first, trial.second], modules)
    text = _THREADS.format(
        imports="\n".join(f"import {name}" for name in dict.fromkeys(["contextlib", "threading", *needed])),
        setup="".join(f"    {line}\n" for line in trial.setup) + "\n" * bool(trial.setup),
        first=trial.first,
        second=trial.second,
    )
    return Script(
        text=_WITHOUT_GIL * is_gil_needed + text,
        callable=trial.callables[0],
        varied=_varied(pair),
        tests=pair.tests,
        details={"cause": pair.cause, **details},
        driver=_DRIVER.format(package=PACKAGE, modules=needed, **trial._asdict()),
    )


def calls_in(text: str) -> list[str]:
    """The two statements of a script, short enough for a heading."""
    return [_short(call) for call in _CALL.findall(text)]


def _short(call: str) -> str:
    return call if len(call) <= _LONGEST_CALL else f"{call[: _LONGEST_CALL - 3]}..."


def _varied(pair: Pair) -> str:
    trial = pair.trial
    first, second = _short(trial.first), _short(trial.second)
    calls = (
        f"Two threads run `{first}`"
        if first == second
        else f"One thread runs `{first}` and another `{second}`"
    )
    shared = {OBJECT: f"on one {pair.subject}", ARGUMENT: f"on one {pair.subject}"}.get(
        pair.shares, "with no object in common"
    )
    return f"{calls}, {shared}{', and one call comes in the middle of the other' * (trial.mode == OVERLAP)}."
