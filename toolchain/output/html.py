"""One self-contained page. It reads well without its script, which only filters, folds and copies."""

from __future__ import annotations

import base64
import hashlib
import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from importlib import resources

import jinja2
from markupsafe import Markup, escape

from toolchain import __version__
from toolchain.base.text import inert, inert_line
from toolchain.findings import needs, severity
from toolchain.findings.identity import is_own, place
from toolchain.findings.model import SEVERITIES, Finding, Result
from toolchain.findings.owners import owner
from toolchain.output import covered_lines, stacks, summary, wording
from toolchain.symbols.source_files import SourceFiles

MOST_CHARTED = 12
MOST_VARIANTS = 20
MOST_WITH_ALL_FRAMES = 300


class Filters:
    """The script compares numbers, so that no text from a log reaches it."""

    def __init__(self, findings: Sequence[Finding], sources: SourceFiles) -> None:
        self._readers: dict[str, Callable[[Finding], Sequence[str]]] = {
            "severity": lambda finding: [severity.of(finding).severity],
            "check": lambda finding: [needs.found_by(finding)],
            "file": lambda finding: [stacks.finding_file(finding, sources) or "(none)"],
            "owner": lambda finding: [owner(finding)],
            "kind": lambda finding: [finding.kind],
            "module": _modules,
            "test": lambda finding: finding.tests,
        }
        self.choices: dict[str, dict[str, int]] = {}
        for name, read in self._readers.items():
            values = {value for finding in findings for value in read(finding)}
            ordered = [one for one in SEVERITIES if one in values] if name == "severity" else sorted(values)
            self.choices[name] = {value: number for number, value in enumerate(ordered)}

    def attributes(self, finding: Finding) -> dict[str, str]:
        return {
            f"data-{name}": " ".join(str(self.choices[name][value]) for value in read(finding))
            for name, read in self._readers.items()
        }


def render(result: Result) -> str:
    folder = resources.files("toolchain.output") / "page"
    template, style, script = (
        (folder / name).read_text("utf-8") for name in ("page.html", "page.css", "page.js")
    )
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: inert_line(value) if type(value) is str else value,
    )
    sections = [
        ("f", "Findings", result.findings),
        ("t", "Timed out", result.hangs),
        ("s", "Suppressed", result.suppressed),
        ("a", "Set aside", result.set_aside),
    ]
    sources = stacks.sources_of(result)
    leaks = sorted((f for f in result.findings if f.bytes), key=lambda finding: -(finding.bytes or 0))
    page = environment.from_string(template).render(
        result=result,
        sections=sections,
        filters=Filters([finding for *_, findings in sections for finding in findings], sources),
        by_severity=Counter(severity.of(finding).severity for finding in result.findings),
        leaks=leaks[:MOST_CHARTED],
        other_leaks=leaks[MOST_CHARTED:],
        most_variants=MOST_VARIANTS,
        most_with_all_frames=MOST_WITH_ALL_FRAMES,
        sources=sources,
        commands=_commands,
        verbatim=_verbatim,
        found_by=needs.found_by,
        owner=owner,
        severity=severity,
        stacks=stacks,
        covered_lines=covered_lines,
        summary=summary,
        wording=wording,
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page + "\n"


def _commands(finding: Finding, result: Result) -> list[tuple[str, str]]:
    """Each with what it is for. All but the first need the run's folder, which a bare log has not."""
    commands = [("Show it again", finding.reproduce)] if finding.reproduce else []
    if result.runs and finding.sanitizer != "runtime" and finding.kind != "timeout" and not finding.reason:
        id_ = shlex.quote(finding.id)
        commands += [
            ("Check a fix", f"sanenv rerun {id_}"),
            ("Stop there in gdb", f"sanenv debug {id_}"),
            ("Write a bug report", f"sanenv reproduce {id_} --format issue"),
            ("Accept it", f"sanenv suppress add {id_} --reason 'WHY'"),
        ]
    return commands


def _verbatim(text: str) -> Markup:
    """Text that is copied must stay as it is, so what a CI runner would obey is written as entities."""
    pieces = re.split(r"([:#])(?=[:#])", text)
    return Markup("").join(
        Markup(f"&#{ord(piece)};") if index % 2 else escape(inert(piece))
        for index, piece in enumerate(pieces)
    )


def _modules(finding: Finding) -> list[str]:
    """gcc's default frames name no module; the source file stands in for it."""
    frames = [frame for stack in finding.stacks for frame in stack.frames if is_own(frame)]
    names = {frame.module for frame in frames if frame.module}
    if not names and (frame := place(finding)) and frame.file:
        names = {frame.file.replace("\\", "/").rpartition("/")[2]}
    return sorted(names) or ["(none)"]
