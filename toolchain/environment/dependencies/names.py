"""Names of packages, extras and groups."""

from __future__ import annotations

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

TEST_NAMES = ("test", "tests", "testing")
_NOT_FOR_TESTS = re.compile(r"docs?|documentation|lint(ing)?|style|typing|typecheck|mypy|release|flake8|ruff")


def normalise(name: str) -> str:
    return canonicalize_name(name)


def requirement_in(line: str) -> Requirement | None:
    """None for an option, a path or a bare address."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def package_in(line: str) -> str | None:
    requirement = requirement_in(line)
    return normalise(requirement.name) if requirement else None


def expand_braces(pattern: str) -> list[str]:
    """`py3{9,11-13}`, as cibuildwheel and tox write it."""
    choice = re.search(r"\{([^{}]*)\}", pattern)
    if not choice:
        return [pattern]
    before, after, parts = pattern[: choice.start()], pattern[choice.end() :], list[str]()
    for part in map(str.strip, choice[1].split(",")):
        if (span := re.fullmatch(r"(\d{0,3})-(\d{0,3})", part)) and part != "-":
            first = int(span[1] or int(span[2]) // 100 * 100)
            parts += map(str, range(first, int(span[2] or first + 20) + 1))
        else:
            parts.append(part)
    return [one for part in parts for one in expand_braces(before + part + after)]


def may_serve_tests(extra_or_group: str) -> bool:
    """One tox environment often runs the tests and builds the manual."""
    return not _NOT_FOR_TESTS.fullmatch(normalise(extra_or_group))
