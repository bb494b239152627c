"""The interactive walk through open findings."""

from __future__ import annotations

import os
import shutil
import sys

from toolchain.base.errors import ConfigError
from toolchain.base.text import inert
from toolchain.jobs.triage import Triage
from toolchain.output.terminal import finding_text

_PROMPT = "[s]uppress, [n]ext, [e]dit, [u]ndo, [q]uit? "
_HELP = """\
s  write the rule shown, with a reason    n  leave this finding open (also: Enter)
e  open its source in $VISUAL or $EDITOR  u  take back the last decision
q  stop; every decision is already saved"""
_ANSWERS = {"": "n", "skip": "n", "suppress": "s", "next": "n", "edit": "e", "undo": "u", "quit": "q"}


def walk(triage: Triage) -> None:
    if not sys.stdin.isatty():
        raise ConfigError(
            "triage needs a terminal", "In a script, use `sanenv suppress add ID --reason TEXT`."
        )
    if not triage.findings:
        print("No open findings.")
    try:
        _loop(triage)
    except EOFError:
        print()
    finally:
        if triage.findings:
            left = len(triage.findings) - triage.suppressed
            print(inert(f"\n{triage.suppressed} suppressed in {triage.target}, {left} still open."))
        if triage.sanitizer_failures:
            print("The sanitizer itself failed in this run, which no rule can hide: see `sanenv report`.")


def _loop(triage: Triage) -> None:
    shown = -1
    while triage.findings:
        if shown != triage.position:
            shown = triage.position
            _show(triage)
        # The prompt after the last finding is what lets that decision be undone too.
        answer = input(_PROMPT if triage.current else "That was the last. [u]ndo, [q]uit? ").strip().lower()
        answer = _ANSWERS.get(answer, answer)
        if answer == "q" or (answer == "n" and not triage.current):
            return
        try:
            _act(triage, answer)
        except ConfigError as error:
            print(inert(f"{error.message}. {error.remedy}"))


def _show(triage: Triage) -> None:
    if not triage.current:
        return
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = shutil.get_terminal_size().columns
    print(f"\nFinding {triage.position + 1} of {len(triage.findings)}")
    print(finding_text(triage.current, triage.source_roots, color=color, width=width).rstrip())
    preview = triage.preview()
    why = f" (by id: {preview.why_by_id})" if preview.why_by_id else ""
    print(inert(f"\nRule: {preview.rule.text}{why}"))


def _act(triage: Triage, answer: str) -> None:
    if answer == "u":
        if not triage.position:
            print("Nothing to undo.")
        elif undone := triage.undo():
            print(inert(f"Removed {undone.rule.text}"))
    elif not triage.current or answer not in ("s", "n", "e"):
        print(_HELP)
    elif answer == "n":
        triage.skip()
    elif answer == "e":
        triage.open_editor()
    elif reason := input("Reason (empty to go back): ").strip():
        rule = triage.suppress(reason).rule
        print(inert(f"Saved {rule.text} at {rule.source}"))
