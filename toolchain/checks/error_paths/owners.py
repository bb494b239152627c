"""Faults of Cython and of binding libraries, each of which is set aside once, under the library's name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from toolchain.findings.grouping.group import combine, group
from toolchain.findings.model import Finding, Frame, Report, Result

_LIBRARIES = {
    "Cython": "__pyx",
    "pybind11": "pybind11",
    "nanobind": "nanobind",
    "PyO3": "pyo3",
    "Boost.Python": "boost(::|/)python",
    "SWIG": "swig",
    "cppy": "cppy",
}
_NOT_OURS = ", which the project cannot mend"


def library_of(frame: Frame) -> str:
    text = f"{frame.raw_function} {frame.function} {frame.file}"
    return next(
        (name for name, sign in _LIBRARIES.items() if re.search(sign, text, re.I)), "a binding library"
    )


def fault_of(owner: str, what: str) -> str:
    return f"a fault of {owner}: {what}{_NOT_OURS}"


def set_aside(result: Result, excused: Iterable[tuple[Report, str]]) -> Result:
    reports: defaultdict[str, list[Report]] = defaultdict(list)
    for report, reason in excused:
        reports[reason].append(report)
    aside = list(result.set_aside)
    for reason, same in reports.items():
        found: Iterable[Finding] = group(same)
        if reason.endswith(_NOT_OURS):
            found = [combine([*(one for one in aside if one.reason == reason), *found])]
            aside = [one for one in aside if one.reason != reason]
        aside += [replace(one, reason=reason) for one in found]
    return replace(result, set_aside=tuple(aside))
