"""What a project's own .gitlab-ci.yml says about merge request pipelines.

One of those starts as soon as any job asks for it, holds only the jobs that do, and alone decides whether the
request may be merged. So sanenv's jobs join one only where all of the project's jobs are in it too.
"""

from __future__ import annotations

import re
from pathlib import Path

from toolchain.base.files import read_text

PIPELINE = ".gitlab-ci.yml"

_MERGE_REQUEST = re.compile(
    r"""==\s*["']merge_request_event|\$CI_MERGE_REQUEST_I?ID\b(?!\s*[=!])|\bmerge_requests\b"""
)


def runs_merge_request_pipelines(root: Path) -> bool:
    """Whether its `workflow` rules let them in, which takes along each job without rules of its own."""
    if not (root / PIPELINE).exists():
        return True  # the one that sanenv writes does
    workflow = re.search(r"(?ms)^workflow:.*?(?=^\w|\Z)", _without_comments(root))
    return _asks_for_them(workflow[0] if workflow else "")


def has_merge_request_jobs(root: Path) -> bool:
    return (root / PIPELINE).exists() and _asks_for_them(_without_comments(root))


def _without_comments(root: Path) -> str:
    return re.sub(r"(?m)(^|\s)#.*", "", read_text(root / PIPELINE))


def _asks_for_them(text: str) -> bool:
    rules = re.split(r"(?m)^\s*- |^(?=\w)", text)
    return any(_MERGE_REQUEST.search(rule) and not re.search(r"when:\W*never", rule) for rule in rules)
