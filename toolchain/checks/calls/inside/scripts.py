"""Runs each script, contained, in a fork of an interpreter that has imported nothing of the project."""

from __future__ import annotations

import builtins
import gc
import marshal
import os
import sys
from functools import partial
from itertools import takewhile
from types import ModuleType
from typing import Any

from ....probe import _native, journal, process, watchers
from ....probe.always import leaks
from ....probe.calls.native import native
from ....probe.calls.recorder import Hooking
from ....probe.protocol import Calls
from ....probe.trials.containment import OUT_OF_MEMORY, OUT_OF_TIME, Containment
from ....probe.trials.forks import Fork, Parent
from .errors import fault_in, message_of, note_every_error, system_error_stack
from .events import INPUT, ScriptRan
from .symptoms import ran_out_of_memory

_SECONDS = 60  # of CPU, for the imports and the reports too
_SECONDS_AFTER_REPORT = 4  # it has shown its fault, and may never end
_WAITING_SECONDS = 180
_MOST_OUTPUT = 1 << 15
_main = sys.modules["__main__"]


def main() -> None:
    with open(f"{process.folder}/{INPUT}", "rb") as stream:
        orders = marshal.loads(stream.read())
    process.leave_checks_to_forks()
    containment = Containment(is_optional=orders["uncontained"], megabytes=4096)
    if orders["is_debugged"]:  # the run that led here has proved it
        containment.enter(keeps_output=True)
        for _, path, text in orders["scripts"]:
            print(_execute(path, text).get("error", ""))
        return
    if not containment.prove():
        return
    if len(orders["scripts"]) > 1:
        _native.warm_symbolizer(True)
    gc.collect()
    gc.freeze()
    job, jobs = process.job
    is_symbolizer_sound = True
    for number, path, text in orders["scripts"][job::jobs]:
        ran = _alone(containment, path, text, None, is_symbolizer_sound)
        if ran.pop("fault", ""):  # once more, with hooks that tell where the error came from
            again = _alone(containment, path, text, orders["packages"], is_symbolizer_sound)
            journal.write(Calls(key=f"script {number}", native=again.get("native", ())))
            ran |= {
                "stack": f"script {number}",
                "entry": again.get("entry", ""),
                "output": again.get("output", ""),
            }
        is_symbolizer_sound &= ran["ending"] != "hung"
        journal.write(ScriptRan(number=number, **ran))


def _alone(
    containment: Containment, path: str, text: str, packages: list[str] | None, lends: bool
) -> dict[str, Any]:
    with Fork(partial(_serve, containment, path, text, packages), lends_symbolizer=lends) as fork:
        ran: dict[str, Any] = {"process": fork.hear(_WAITING_SECONDS) or 0}
        answer = _answer(fork)
        if answer is not None:
            fork.hear(_WAITING_SECONDS)  # until it has saved its coverage
        elif fork.status in (None, OUT_OF_TIME, OUT_OF_MEMORY):
            answer = {"ending": "hung"}
    ran["ran_out_of_memory"] = ran_out_of_memory(fork.log(0))
    containment.tidy()
    if answer is None or answer.get("fault") == "panic":
        output = containment.output(1 << 20)
        ran["output"] = output[output.rfind("panicked at ") if answer else -_MOST_OUTPUT :][:_MOST_OUTPUT]
    return ran | (answer or {"ending": "died", "status": fork.status})


def _answer(fork: Fork) -> Any:
    if (log_start := fork.hear(_WAITING_SECONDS)) is None:
        return None
    deadline = 0.0
    for _ in range(_WAITING_SECONDS):
        if (answer := fork.hear(1)) is not None or fork.status is not None:
            return answer
        if deadline and fork.cpu_seconds() > deadline:
            break
        if not deadline and ": runtime error: " in fork.log(log_start):
            deadline = fork.cpu_seconds() + _SECONDS_AFTER_REPORT
    return None


def _serve(
    containment: Containment, path: str, text: str, packages: list[str] | None, parent: Parent
) -> None:
    containment.enter(parent)
    parent.tell(_native.identity()[1])
    os.environ["RUST_BACKTRACE"] = "0" if packages is None else "1"
    if packages is not None:
        watchers.active.append(hooking := Hooking(packages))
        native.note_system_errors()
        note_every_error()
    containment.allow(_SECONDS)
    _execute(path, "\n".join(takewhile(lambda line: line.startswith("import "), text.splitlines())))
    parent.tell(_native.append_log(b""))  # a report of the imports is no reason to stop
    answer = _execute(path, text)
    containment.allow(0)
    if packages is not None:
        number, *entry = answer.pop("hook") or (None,)
        _, owner, name = hooking.catalogue.hooks.get(number, ("", "", ""))  # type: ignore[arg-type]
        answer |= {
            "entry": f"{owner}.{name}".lstrip("."),
            "native": system_error_stack(answer.get("error", "")) or (tuple(entry),) * bool(entry),
        }
    else:
        answer.pop("hook", None)
        if any(isinstance(watcher, leaks.Leaks) for watcher in watchers.active):
            answer["leaks_unchecked"] = leaks.check_now(unfreezes=False)
    parent.tell(answer)


def _execute(path: str, text: str) -> dict[str, Any]:
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    size = len(vars(module))
    answer: dict[str, Any] = {"ending": "ended", "hook": None}
    try:
        native.run_code(compile(text, path, "exec"), vars(module))
    except BaseException as error:
        answer |= {"ending": "raised", "fault": fault_in(error), "hook": native.last_hook_left()}
        answer["error"] = f"{type(error).__name__}: {message_of(error)}"[:500]
    native.forget_names(vars(module), size)
    gc.collect()
    return answer
