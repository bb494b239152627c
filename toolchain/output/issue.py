"""A report about one finding, in Markdown, for the package's own tracker."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from toolchain import __version__
from toolchain.base.text import inert
from toolchain.findings import severity
from toolchain.findings.model import Finding, Result
from toolchain.output import stacks, wording
from toolchain.output.markdown import code_span, fenced
from toolchain.output.terminal import Page

_PATH = re.compile(r"(?<![\w./~-])/(?:[^\s/'\"`:,;()<>]+/)+([^\s/'\"`:,;()<>]*)")
_EVERYONES = ("/dev/", "/proc/", "/sys/", "/etc/")


def render(finding: Finding, result: Result, *, packages: dict[str, str], script: str, remark: str) -> str:
    """`remark` says what the script does without sanitizers, or why there is none."""
    page = Page(sources := stacks.sources_of(result))
    page.stacks(finding)
    grade, takes = severity.of(finding)
    place = stacks.finding_place(finding, sources)
    versions = [f"{name} {version}" for name, version in packages.items()]
    for run in result.runs[:1]:
        versions += [
            f"CPython {run.python}",
            f"{run.compiler}, with the sanitizers {', '.join(run.sanitizers)}",
        ]
    versions += [f"{platform.system()} {platform.machine()}", f"sanenv {__version__}, finding {finding.id}"]
    shows = "This script shows it:" if script else "This shows it, in the package's folder:"
    sections = [
        f"# {code_span(wording.title(finding), 200)}",
        " ".join(
            filter(
                None, [_as_text(wording.sentence(finding)), place and f"It is at {code_span(place, 300)}."]
            )
        ),
        f"Severity: {grade}." + (f" It takes {_as_text(takes)}." if takes else ""),
        f"## To reproduce\n\n{shows}",
        fenced(script, "python") if script else fenced(finding.reproduce or "sanenv test", "console"),
        remark,
        f"## Stack\n\n{fenced(page.text(), 'text')}",
        "## Versions\n\n" + "\n".join(f"- {line}" for line in versions),
    ]
    roots = [root for run in result.runs for root in (run.project, *run.source_roots)]
    return without_local_paths(inert("\n\n".join(filter(None, sections))), roots) + "\n"


def _as_text(text: str) -> str:
    """A sanitizer's words may quote the program's data."""
    return re.sub(r"[\\`*_<>\[\]@#&]", r"\\\g<0>", " ".join(text.split()))


def without_local_paths(text: str, roots: Iterable[str]) -> str:
    """A path inside one of the roots is made relative. Of any other on this machine, only the last name stays."""
    for root in sorted(set(roots) - {"", "/"}, key=len, reverse=True):
        text = re.sub(
            rf"(?<![\w.]){re.escape(root)}(?:/|(?![\w.-]))", lambda at: "" if at[0][-1] == "/" else ".", text
        )
    if (home := str(Path.home())) != "/":
        text = re.sub(rf"(?<![\w.]){re.escape(home)}(?![\w./-])", "~", text)

    def shortened(path: re.Match[str]) -> str:
        is_local = os.path.isdir("/" + path[0].split("/")[1]) and not path[0].startswith(_EVERYONES)
        return f".../{path[1]}" if is_local and path[0].split("/")[1] not in (".", "..") else path[0]

    return _PATH.sub(shortened, text)
