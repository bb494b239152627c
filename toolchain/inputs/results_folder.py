"""The folder of a run that has not written its result yet."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from toolchain.findings.model import Result
from toolchain.findings.remarks import with_remarks
from toolchain.inputs.suppression_files import apply_files, shipped_files
from toolchain.record.model import Record
from toolchain.record.reading import read_record
from toolchain.verdict.judge import judge


class Judged(NamedTuple):
    result: Result  # with the run's suppression files applied
    baseline: str  # the one that the run was started with, still to be applied


def judge_folder(folder: Path) -> Judged:
    return judge_record(read_record(folder))


def judge_record(record: Record) -> Judged:
    of_processes = (path for process in record.processes.values() for path in process.options.suppressions)
    files = [*shipped_files(), *map(Path, (*record.description.suppressions, *of_processes))]
    return Judged(apply_files(with_remarks(judge(record)), files), record.description.baseline)
