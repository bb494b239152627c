"""What `rerun` prints."""

from __future__ import annotations

from toolchain.base.errors import Exit
from toolchain.output import stacks, terminal, wording
from toolchain.verdict.rerun import Rerun

_MOST_TESTS = 5


def show(rerun: Rerun, *, all_frames: bool = False) -> None:
    page = terminal.page_for_stdout(stacks.sources_of(rerun.result), all_frames=all_frames)
    page.line()
    leads = [("Still there: ", rerun.still_there)] if rerun.still_there else []
    for lead, finding in (*leads, *(("New: ", finding) for finding in rerun.new)):
        page.finding(finding, lead)
        page.line()
    for problem in rerun.doubts:
        page.problem(problem)
    if rerun.broken_tests and rerun.exit_code == Exit.TESTS_FAILED:
        page.labelled("now failing", rerun.broken_tests[:_MOST_TESTS], "warn", 0, 12)
    page.line((terminal.style_of(rerun.exit_code), verdict(rerun)))
    terminal.write_stdout(page.text())


def verdict(rerun: Rerun) -> str:
    state = "still there" if rerun.still_there else "could not check" if rerun.doubts else "gone"
    if rerun.new:
        state += f", with {wording.counted(len(rerun.new), 'new finding')}"
    elif rerun.exit_code == Exit.TESTS_FAILED:
        state = "could not check: its test now fails"
    title = wording.shorten(wording.title(rerun.wanted), 200)
    return f"{title} [{rerun.wanted.id}]: {state} (exit {rerun.exit_code:d})"
