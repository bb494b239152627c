"""Names the processes that wait for a debugger. Only their logs say so, and the run would seem to hang."""

from __future__ import annotations

import re
from pathlib import Path

from toolchain.base.console import say

_SLEEPING = re.compile(rb"==(\d+)==Sleeping for (\d+) second")
_TAIL = 200


class SleeperWatch:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.done = set(logs.iterdir())  # those of earlier commands

    def look(self) -> None:
        for log in set(self.logs.iterdir()) - self.done:
            with log.open("rb") as file:
                file.seek(max(0, log.stat().st_size - _TAIL))
                found = _SLEEPING.search(file.read())
            if found:
                self.done.add(log)
                process, seconds = map(int, found.groups())
                say(
                    f"process {process} met an error and waits {seconds} s: "
                    f"attach with `gdb -p {process}`, or go on with `kill {process}`",
                    fresh_line=True,
                )
