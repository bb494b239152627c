"""How far the tests have got, as the runner and the verdict both need to know."""

from __future__ import annotations

from toolchain.record.model import Attempt, Record


def endings(record: Record) -> dict[str, Attempt]:
    """The last turn of each test that came to an end, second runs apart."""
    return {
        attempt.test: attempt
        for attempt in record.attempts
        if attempt.outcome != "unfinished" and not record.processes[attempt.process].second_run
    }


def deaths(record: Record) -> dict[str, Attempt]:
    """The tests in which their runner died. One that ended in good order was stopped by pytest.exit or Ctrl-C."""
    ended = endings(record)
    return {
        attempt.test: attempt
        for attempt in record.attempts
        if attempt.outcome == "unfinished" and attempt.test not in ended
        if (process := record.processes[attempt.process]).finished is None and not process.second_run
    }


def fatal_collectors(record: Record) -> list[str]:
    """The files in whose collection a process died."""
    return sorted({process.collecting for process in record.processes.values() if process.collecting})


def unchecked_for_leaks(record: Record) -> list[str]:
    """Tests that ran to their end, but only in processes that never got to their leak check."""
    looked = {
        number
        for number, process in record.processes.items()
        if "leak" in process.proved or "leak" in process.lapses
    }
    covered = {one.test for one in record.attempts if one.process in looked and one.outcome != "unfinished"}
    return [test for test, attempt in endings(record).items() if attempt.entered and test not in covered]


def selected(record: Record) -> set[str]:
    return {test for selection in record.selections for test in selection.tests}


def is_empty_shard(record: Record) -> bool:
    return bool(
        record.description.shard and record.selections and record.selections[0].total
    ) and not selected(record)
