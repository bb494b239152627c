"""Whose code a finding points at."""

from __future__ import annotations

import re

from toolchain.findings.identity import place
from toolchain.findings.model import Finding, Frame
from toolchain.findings.vocabulary import known

PROJECT, SANITIZER, UNKNOWN = "this project", "the sanitizer", "unknown"
_INSTALLED = re.compile(r"-packages/([\w.]+?)(?:\.libs)?/")
_CRATE = re.compile(r"/registry/src/[^/]+/([^/]+)/")


def owner(finding: Finding) -> str:
    """The project, another distribution, a library that the project carries or calls, or "unknown"."""
    if "distribution" in finding.details:
        return str(finding.details["distribution"])
    if finding.sanitizer == "runtime":
        return SANITIZER
    frame = place(finding)
    if frame is None:
        return PROJECT if finding.file else UNKNOWN
    if frame.origin == "dependency":
        return _library(frame)
    return f"{name} (vendored)" if (name := vendored(frame)) else PROJECT


def vendored(frame: Frame) -> str | None:
    """In a whole path, the folder that holds the checkout could be taken for a library's."""
    found = known.VENDORED.search(frame.file) if frame.file and not frame.file.startswith("/") else None
    return found[1] if found else None


def _library(frame: Frame) -> str:
    found = _CRATE.search(frame.raw_file or frame.file or "") or _INSTALLED.search(frame.raw_module or "")
    return found[1] if found else (frame.module or "a dependency").partition(".")[0]
