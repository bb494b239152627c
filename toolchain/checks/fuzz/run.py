"""After the plain pass: the search, then each fault alone, and then its reproducer in a new process."""

from __future__ import annotations

import os
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from toolchain.base.console import step, warn
from toolchain.base.errors import ConfigError
from toolchain.base.files import fingerprint, write_atomic
from toolchain.base.home import store_root
from toolchain.checks.calls.passes import Script, confirm, open_pass, run_inside
from toolchain.checks.calls.recording import matches, recording_of
from toolchain.checks.fuzz import CALLS, CORPUS, FUZZ, ONLY, SEED, engine, progress
from toolchain.checks.fuzz.inside import blame, corpus
from toolchain.checks.fuzz.inside.events import (
    HUNG,
    PASS,
    SHRINKING_PASS,
    FaultMet,
    FaultShrunk,
    LeakBlamed,
    Planned,
)
from toolchain.checks.fuzz.inside.harnesses import Target, as_plain
from toolchain.checks.fuzz.reproducers import with_input
from toolchain.checks.fuzz.targets import targets_of
from toolchain.probe.calls.model import Recording
from toolchain.probe.calls.source import imports, script
from toolchain.probe.protocol import JOURNAL
from toolchain.recipe.settings import Settings
from toolchain.run.folder import RunFolder
from toolchain.run.further import jobs_of
from toolchain.run.pytest_runner import Suite, tests_folder
from toolchain.verdict.adding import some

_MOST_SEEDS = 200
_ALONE = {"symbolize": "0", "max_allocation_size_mb": "3072"}
# The search writes no report, so it needs no stacks; and it looks for no fault that lies further back than a call.
_SEARCH = _ALONE | {"max_allocation_size_mb": "64", "malloc_context_size": "0", "quarantine_size_mb": "4"}
# ASan goes round its stand-in stack frames, and with the default 11 MB of them each misses the processor's cache.
_SEARCH |= {"max_uar_stack_size_log": "16"}


def corpus_folder(settings: Settings) -> Path:
    """Made if need be. By default it lies beside the results."""
    given = CORPUS.of(settings)
    home = settings.out.parent if settings.out.parent.name == ".sanenv" else settings.project / ".sanenv"
    if not os.access(home if home.exists() else home.parent, os.W_OK):
        home = store_root() / "results" / fingerprint(home)
    folder = Path(given) if given else home / "corpus"
    try:
        (folder / corpus.VERSION).mkdir(parents=True, exist_ok=True)
        if not os.access(folder / corpus.VERSION, os.W_OK):
            raise PermissionError(0, "it is read-only")
        if not given and not (folder / ".gitignore").exists():
            write_atomic(folder / ".gitignore", "*\n")
    except OSError as error:
        remedy = f"Name a writable folder with --{CORPUS.key}."
        raise ConfigError(f"the corpus cannot be kept in {folder}: {error.strerror}", remedy) from None
    return folder.resolve()


def fuzz(folder: RunFolder, suite: Suite) -> None:
    settings = folder.environment.settings
    if not (seconds := FUZZ.of(settings)):
        return
    recording = recording_of(folder, _MOST_SEEDS)
    targets, left = _chosen(recording, folder)
    counters = engine.counters_of({*folder.environment.built.modules, *_loaded(folder)})
    if not counters:
        left |= dict.fromkeys(
            (one.callable for one in targets), "the build left out the counters that guide it"
        )
        targets = []
    kept, jobs = corpus_folder(settings), jobs_of(folder, suite) if targets else 0
    # Where the time does not reach every target, those that it never has come first.
    targets = sorted((_housed(one, kept) for one in targets), key=lambda one: _home(one, kept).exists())
    skipped = list(corpus.unusable_files(str(kept)))
    notes = [f"skipped in the corpus {kept}, as damaged or not sanenv's: {some(skipped)}"] * bool(skipped)
    own = open_pass(folder, PASS, _SEARCH, python_frames=False)
    own.write(
        Planned(callables=tuple(one.callable for one in targets), left=left, notes=tuple(notes), jobs=jobs)
    )
    if not targets:
        return
    lines = [line for target in targets for harness in target.harnesses for line in harness.lines]
    orders = {
        "targets": as_plain(targets),
        "imports": imports(lines, recording.modules),
        "engine": str(engine.library_for(folder.environment.interpreter.compiler)),
        "counters": counters,
        "corpus": str(kept),
        "seconds": seconds,
        "most_calls": CALLS.of(settings),
        "seed": SEED.of(settings) or random.getrandbits(32),
    }
    title = f"fuzzing {len(targets)} target{'s' * (len(targets) != 1)} for {seconds:g} s"
    with progress.showing(title, own.path / JOURNAL, seconds, sum(size for _, size, _ in counters.values())):
        run_inside(own, "fuzz.main", orders, jobs)
    search = own.so_far()
    if faults := [one for one in search.events(FaultMet) if one.reason != HUNG]:
        blamed = {one.signature: one for one in search.events(LeakBlamed)}
        with step(f"confirming {len(faults)} possible finding{'s' * (len(faults) != 1)}"):
            confirm(folder, FUZZ.key, _scripts(folder, faults, blamed, targets, recording, jobs), jobs)


def _home(target: Target, kept: Path) -> Path:
    return kept / corpus.VERSION / target.folder


def _housed(target: Target, kept: Path) -> Target:
    """With another folder, if someone's file stands where its own would be."""
    paths = (_home(target, kept) / part for part in ("", corpus.INPUTS, corpus.CRASHES))
    is_blocked = any(os.path.lexists(path) and not path.is_dir() for path in paths)
    return _housed(target._replace(folder=f"{target.folder}_"), kept) if is_blocked else target


def _loaded(folder: RunFolder) -> list[str]:
    return [module.path for module in folder.record().modules if module.is_own]


def _chosen(recording: Recording, folder: RunFolder) -> tuple[list[Target], dict[str, str]]:
    patterns = ONLY.of(folder.environment.settings)
    targets = [
        one for one in targets_of(recording, tests_folder(folder)) if one.callable not in recording.spared
    ]
    for pattern in patterns:
        if not any(matches(one.callable, [pattern]) for one in targets):
            warn(f"{ONLY.key}: '{pattern}' names no native callable to which a test passed bytes or text")
    others = {one.callable for one in targets if patterns and not matches(one.callable, patterns)}
    left = (recording.left if targets else {}) | dict.fromkeys(others, f"not named by {ONLY.key}")
    return [one for one in targets if one.callable not in others], left


def _scripts(
    folder: RunFolder,
    faults: Sequence[FaultMet],
    blamed: Mapping[int, LeakBlamed],
    targets: Sequence[Target],
    recording: Recording,
    jobs: int,
) -> list[Script]:
    trials = []
    for number, fault in sorted(enumerate(faults), key=lambda pair: len(pair[1].data)):
        target = targets[fault.target]
        lines = list(fault.lines)
        lines[fault.place] = target.harnesses[fault.harness].plain_line or lines[fault.place]
        met, plain = (
            with_input(one, bytes.fromhex(fault.data), target.is_text) for one in (fault.lines, lines)
        )
        trials.append((number, target.callable, met, plain, fault.place + len(met) - len(lines)))
    modules = imports((line for trial in trials for line in trial[2]), recording.modules)
    own = open_pass(folder, SHRINKING_PASS, _ALONE, python_frames=False)
    run_inside(own, "fuzz.alone", {"faults": trials, "imports": modules}, min(jobs, len(trials)))
    scripts, shown = [], [one for one in own.so_far().events(FaultShrunk) if one.lines]
    signatures = (faults[one.number].signatures[0] for one in shown)
    causes = blame.causes({signature: blamed[signature] for signature in signatures if signature in blamed})
    for shrunk in shown:
        fault = faults[shrunk.number]
        target = targets[fault.target]
        harness = target.harnesses[fault.harness]
        varied = f"other {'text' if target.is_text else 'bytes'} in {target.argument} of {target.callable}"
        varied += ", in a buffer of the exact size" * (bool(harness.plain_line) and not shrunk.is_plain)
        text = script(shrunk.lines, recording.modules, shrunk.raising)
        details: dict[str, str] = {}
        if cause := causes.get(signature := fault.signatures[0]):
            details = {"cause": f"shared branch {cause}", "precedence": str(blamed[signature].precedence)}
        scripts.append(Script(text, target.callable, varied, (harness.test,) * bool(harness.test), details))
    return scripts
