"""One self-contained page. It reads well without its script, which only filters."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources

import jinja2
from markupsafe import Markup

from toolchain import __version__
from toolchain.base.text import inert_line
from toolchain.findings.identity import is_own, place
from toolchain.findings.model import Finding, Result
from toolchain.output import covered_lines, stacks, summary, wording

MOST_CHARTED = 12
MOST_VARIANTS = 20
MOST_WITH_ALL_FRAMES = 300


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
        ("Findings", result.findings),
        ("Timed out", result.hangs),
        ("Suppressed", result.suppressed),
        ("Set aside", result.set_aside),
    ]
    everything = [finding for _, findings in sections for finding in findings]
    leaks = sorted((f for f in result.findings if f.bytes), key=lambda finding: -(finding.bytes or 0))
    choices = {
        "kind": sorted({finding.kind for finding in everything}),
        "module": sorted({module for finding in everything for module in _modules(finding)}),
        "test": sorted({test for finding in everything for test in finding.tests}),
    }
    numbers = {name: {value: index for index, value in enumerate(values)} for name, values in choices.items()}

    def facets(finding: Finding) -> dict[str, str]:
        """Filters compare numbers, so that no text from a log reaches the script."""
        own = {"kind": [finding.kind], "module": _modules(finding), "test": finding.tests}
        return {
            f"data-{name}": " ".join(str(numbers[name][v]) for v in values) for name, values in own.items()
        }

    page = environment.from_string(template).render(
        result=result,
        sections=sections,
        choices=choices,
        facets=facets,
        leaks=leaks[:MOST_CHARTED],
        other_leaks=leaks[MOST_CHARTED:],
        most_variants=MOST_VARIANTS,
        most_with_all_frames=MOST_WITH_ALL_FRAMES,
        sources=stacks.sources_of(result),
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


def _modules(finding: Finding) -> list[str]:
    """gcc's default frames name no module; the source file stands in for it."""
    frames = [frame for stack in finding.stacks for frame in stack.frames if is_own(frame)]
    names = {frame.module for frame in frames if frame.module}
    if not names and (frame := place(finding)) and frame.file:
        names = {frame.file.replace("\\", "/").rpartition("/")[2]}
    return sorted(names) or ["(none)"]
