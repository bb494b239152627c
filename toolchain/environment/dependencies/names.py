"""Names of packages, extras and groups."""

from __future__ import annotations

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

TEST_NAMES = ("test", "tests", "testing")
_NOT_FOR_TESTS = re.compile(r"docs?|documentation|lint(ing)?|style|typing|typecheck|mypy|release")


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


def may_serve_tests(extra_or_group: str) -> bool:
    """One tox environment often runs the tests and builds the manual."""
    return not _NOT_FOR_TESTS.fullmatch(normalise(extra_or_group))
