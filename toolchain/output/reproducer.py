"""A finding's scripts, to run by hand or as regression tests."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from textwrap import indent

from toolchain.base.text import inert_line
from toolchain.findings.model import Finding
from toolchain.output import wording

_GUARD = """try:
{body}
except SystemError:
    raise
except Exception:
    pass  # to refuse the call is a good fix"""


def as_script(finding: Finding, scripts: Sequence[str]) -> str:
    return f"{_heading(finding)}# `sanenv run -- python FILE` shows it. An ordinary build may hide it.\n{scripts[0]}"


def as_pytest(finding: Finding, scripts: Sequence[str]) -> str:
    """A test for each of its places."""
    lines = [line for script in scripts for line in script.splitlines()]
    imports = sorted({line for line in lines if line.startswith("import ")})
    stem = re.sub(r"\W+", "_", finding.function or finding.kind, flags=re.ASCII).strip("_")[-40:]
    tests = (
        f"def test_{stem}_{finding.id[:6]}{f'_{number}' * (number > 1)}():\n{indent(_body(script), '    ')}\n"
        for number, script in enumerate(scripts, 1)
    )
    head = f"{_heading(finding)}# Under `sanenv test`, this fails until the bug is mended.\n" + "\n".join(
        imports
    )
    return f"{head}\n\n\n" + "\n\n".join(tests)


def _heading(finding: Finding) -> str:
    lines = f"{wording.title(finding)} [{finding.id}]", str(finding.details.get("varied", ""))
    return "".join(f"# {inert_line(line)}\n" for line in lines if line)


def _body(script: str) -> str:
    own = "\n".join(line for line in script.splitlines() if not line.startswith("import ")).strip("\n")
    # Like the end of a script, any call brings out an exception that native code has left set.
    guarded = _GUARD.format(body=indent(f"{own}\ndir()", "    "))
    held = " = ".join(dict.fromkeys(_held_by_functions(ast.parse(own))))
    return guarded + f"\n{held} = None  # the functions above must not keep it alive" * bool(held)


def _held_by_functions(tree: ast.Module) -> Iterator[str]:
    assigned = {
        name.id
        for one in tree.body
        if isinstance(one, ast.Assign)
        for name in one.targets
        if isinstance(name, ast.Name)
    }
    for function in (one for one in ast.walk(tree) if isinstance(one, ast.FunctionDef)):
        yield from (one.id for one in ast.walk(function) if isinstance(one, ast.Name) and one.id in assigned)


FORMATS: dict[str, Callable[[Finding, Sequence[str]], str]] = {"script": as_script, "pytest": as_pytest}
