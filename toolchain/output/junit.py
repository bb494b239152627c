"""JUnit XML: one test case for each finding and each problem."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from toolchain.base.text import inert_line
from toolchain.findings import severity
from toolchain.findings.model import Finding, Result
from toolchain.output import stacks, summary, wording
from toolchain.output.terminal import Page
from toolchain.symbols import location
from toolchain.symbols.source_files import SourceFiles

MAX_DETAIL = 15_000_000  # characters of stacks in all; GitLab refuses a file of 30 MB


def render(result: Result) -> str:
    sources = stacks.sources_of(result)
    root = Element("testsuites", name="sanenv")
    suite = SubElement(root, "testsuite", name="sanenv")
    room = MAX_DETAIL
    for finding in result.findings:
        tag = "error" if finding.sanitizer == "runtime" else "failure"
        case = _finding_case(suite, finding, sources)
        grade = severity.of(finding).severity
        SubElement(SubElement(case, "properties"), "property", name="severity", value=grade)
        message = f"[{grade}] {wording.sentence(finding)}"
        if result.fails(finding):
            outcome = SubElement(case, tag, type=_safe(finding.kind), message=_safe(message))
        else:
            outcome = SubElement(
                case, "skipped", message=_safe(f"below --fail-on {result.fail_on}: {message}")
            )
        outcome.text = _details(finding, sources) if room > 0 else "The stacks are in --format json."
        room -= len(outcome.text)
    for number, problem in enumerate(summary.obstacles(result), 1):
        case = SubElement(suite, "testcase", classname="sanenv.run", name=_safe(f"{problem.code} ({number})"))
        error = SubElement(case, "error", type=_safe(problem.code), message=_safe(problem.message))
        error.text = inert_line(summary.problem_text(problem))
    for label, findings in (("suppressed", result.suppressed), ("set aside", result.set_aside)):
        for finding in findings:
            why = ": ".join(filter(None, (label, finding.rule, finding.reason)))
            SubElement(_finding_case(suite, finding, sources, f" ({why})"), "skipped", message=_safe(why))
    lines = [f"{label}: {text}" for label, text in summary.overview(result)] + [summary.verdict(result)]
    passed = "no failing findings" if result.findings else "no findings"
    # A suite without a case reads as "no tests ran"; beside faults, a passing one would mislead.
    holder = suite if result.exit_code else SubElement(suite, "testcase", classname="sanenv.run", name=passed)
    SubElement(holder, "system-out").text = "\n".join(map(inert_line, lines))
    tags = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for attribute, path in tags.items():
        suite.set(attribute, str(len(suite.findall(path))))
        if attribute != "skipped":
            root.set(attribute, suite.attrib[attribute])
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _finding_case(suite: Element, finding: Finding, sources: SourceFiles, remark: str = "") -> Element:
    at = location.of_finding(finding, sources)
    name = f"{_safe(wording.title(finding))} [{_safe(finding.id)}]{_safe(remark)}"
    classname = f"sanenv.{finding.sanitizer}"
    return SubElement(
        suite, "testcase", classname=classname, name=name, file=_safe(at.path), line=str(at.line)
    )


def _details(finding: Finding, sources: SourceFiles) -> str:
    page = Page(sources)
    page.finding(finding)
    return page.text()


def _safe(text: str) -> str:
    return wording.shorten(inert_line(text), 500)
