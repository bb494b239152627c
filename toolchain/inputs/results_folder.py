"""The folder of a run that has not written its result yet."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from toolchain.checks.stages import judge_with_checks
from toolchain.findings.grouping.group import ranked
from toolchain.findings.model import Result
from toolchain.findings.remarks import with_remarks
from toolchain.inputs.suppression_files import apply_files, shipped_files
from toolchain.record.model import Record
from toolchain.record.reading import read_record
from toolchain.verdict.adding import added
from toolchain.verdict.steps import CUT_SHORT


class Judged(NamedTuple):
    result: Result  # with the run's suppression files applied
    baseline: str  # the one that the run was started with, still to be applied


def judge_folder(folder: Path) -> Judged:
    record = read_record(folder)
    result, baseline = judge_record(record)
    # A stop between two steps leaves no other trace.
    is_cut_short = record.description.format > 1 and not record.description.is_shell
    if is_cut_short and not any(problem.code == CUT_SHORT.code for problem in result.problems):
        result = added(result, [CUT_SHORT])
    return Judged(result, baseline)


def judge_record(record: Record) -> Judged:
    of_processes = (path for process in record.processes.values() for path in process.options.suppressions)
    files = [*shipped_files(), *map(Path, (*record.description.suppressions, *of_processes))]
    result = apply_files(with_remarks(judge_with_checks(record)), files)
    return Judged(ranked(result, afresh=True), record.description.baseline)
