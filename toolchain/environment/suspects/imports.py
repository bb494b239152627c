"""The top-level names that a program imports, read from its text."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

# Not `ast`, which would refuse the syntax of a Python newer than sanenv's own.
_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(?P<package>[\w.]+)[ \t]+)?import\b[ \t]*(?P<names>\([^)]*\)|[\w., \t*]+)"
    r"|\b(?:import_module|importorskip|__import__)\(\s*['\"](?P<by_name>[\w.]+)",
    re.MULTILINE,
)
_TESTS = re.compile(r"(^|/)(test[^/]*|[^/]*_test|conftest)\.py$|(^|/)(tests?|testing)/")


def imports_in(text: str) -> Iterator[str]:
    """Dotted names, of which a relative one starts with a dot. `from a import b` gives a and a.b."""
    for found in _IMPORT.finditer(re.sub(r"#.*|\\\r?\n", " ", text)):
        names = [part.split()[0] for part in (found["names"] or "").strip("()").split(",") if part.split()]
        if package := found["package"]:
            yield package
            yield from (
                f"{package.removesuffix('.') if set(package) == {'.'} else package}.{name}" for name in names
            )
        else:
            yield from filter(None, [*names, found["by_name"]])


def imported_names(project: Path, sources: Collection[str], command: Sequence[str]) -> set[str]:
    """By the command or else the tests, and by the project's modules that those lead to."""
    files = {project / name for name in sources if name.endswith(".py")}
    scripts = [Path(word).resolve() for word in command if word.endswith(".py") and os.path.isfile(word)]
    pairs = list(pairwise(command))
    wanted = [word for flag, word in pairs if flag == "-m" and word not in ("pytest", "unittest")]
    wanted = [*wanted, *(f"{name}.__main__" for name in wanted)]
    wanted += [name for flag, code in pairs if flag == "-c" for name in imports_in(code)]
    roots = [project, project / "src", Path.cwd(), *(script.parent for script in scripts)]
    waiting = [*scripts, *(path for name in wanted for path in _files_of(name, roots, files))]
    if not command:
        waiting = [path for path in files if _TESTS.search(str(path.relative_to(project)))]
    if not waiting and not wanted:  # such as a shell script, which may start any of them
        waiting = list(files)
    names, seen = set(wanted), set(waiting)
    while waiting:
        path = waiting.pop()
        with suppress(OSError):
            for name in imports_in(path.read_text(errors="replace")):
                names.add(name)
                level = len(name) - len(name.lstrip("."))
                folders = path.parents[level - 1 : level] if level else [*roots, *path.parents]
                waiting += (more := set(_files_of(name.lstrip("."), folders, files)) - seen)
                seen |= more
    return {name for name in names if not name.startswith(".")}


def _files_of(name: str, folders: Sequence[Path], files: Collection[Path]) -> Iterator[Path]:
    """The module, and the packages round it."""
    for folder in folders:
        for part in ("", *name.split(".")):
            folder = folder / part
            yield from (path for path in (Path(f"{folder}.py"), folder / "__init__.py") if path in files)
