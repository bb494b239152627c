"""Recorded test durations, by which shards are evened out: JSON, from test id to seconds."""

from __future__ import annotations

import json
from pathlib import Path

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.files import read_text, write_atomic
from toolchain.recipe.settings import Settings
from toolchain.record import progress
from toolchain.record.model import Record

NAME = "durations.json"
# The second is pytest-split's, in the same format.
_USUAL_FILES = (".sanenv-durations.json", ".test_durations")


def read_durations(settings: Settings) -> dict[str, float]:
    """Never from the last run here: every shard must split the tests by the same figures."""
    chosen = Path(settings.values.durations) if settings.values.durations else None
    if chosen:
        files = sorted(chosen.rglob(NAME)) if chosen.is_dir() else [chosen]
    else:
        files = [path for name in _USUAL_FILES if (path := settings.project / name).is_file()][:1]
    durations: dict[str, float] = {}
    for path in files:
        try:
            durations |= msgspec.json.decode(read_text(path), type=dict[str, float])
        except msgspec.DecodeError as error:
            raise ConfigError(f"{path}: {error}", f"Use the {NAME} of an earlier run.") from error
    return durations


def write_durations(folder: Path, record: Record) -> None:
    seconds = {test: attempt.seconds for test, attempt in progress.endings(record).items()}
    if seconds:
        write_atomic(folder / NAME, json.dumps(seconds, indent=0, sort_keys=True))
