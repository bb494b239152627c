"""Turns pip's arguments, and the files that they name, into the lines of one requirements file."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from toolchain.base.errors import ConfigError
from toolchain.base.files import read_text
from toolchain.environment.dependencies import groups
from toolchain.environment.dependencies.model import Declared, Project

_LONG = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url"}
_LONG |= {"-f": "--find-links", "-C": "--config-settings"}
_PASSED_ON = {"--index-url", "--extra-index-url", "--only-binary", "--no-binary"}
_WITH_VALUE = {*_LONG.values(), *_PASSED_ON, "--group", "--trusted-host", "--upgrade-strategy", "--timeout"}
_WITH_VALUE |= {"--retries", "--use-feature", "--use-deprecated", "--progress-bar", "--cache-dir", "--cert"}
_WITH_VALUE |= {"--proxy", "--platform", "--python-version", "--build-constraint", "--uploaded-prior-to"}
_WITHOUT_EFFECT = re.compile(r"-[qvU]+|--(quiet|verbose|upgrade|no-cache-dir|require-hashes|force-reinstall)")
_PATH_WITH_EXTRAS = re.compile(r"(?:file:(?://)?)?([./][^\[;]*)(?:\[(.*)\])?")
# With hashes for some packages, an installer wants them for all, the project's own dependencies too.
_COMMENT_OR_HASH = re.compile(r"(^|\s)#.*|\s--hash[= ]\S+")


def split_words(text: str, source: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ConfigError(f"{source}: {text}: {error}", "Quote it as a shell would.") from error


def arguments_of(lines: Iterable[str]) -> tuple[str, ...]:
    """A line of a requirements file is one argument, or an option with its value."""
    words: list[str] = []
    for line in filter(None, (_COMMENT_OR_HASH.sub("", line).strip() for line in lines)):
        words += (
            re.split(r"\s+", line, maxsplit=1 if line.startswith(tuple(_LONG)) else 0)
            if line[0] == "-"
            else [line]
        )
    return tuple(word.strip("\"'") if word[0] in "\"'" else word for word in words)


class Flattened:
    """Files are read in, so that `-e .` can be taken out: the project is built apart, instrumented."""

    def __init__(self, declared: Declared, project: Project) -> None:
        self._project, self._declared = project, declared
        self.lines: list[str] = []
        self.extras = list(declared.extras)
        self.ignored_options: list[str] = []
        self._read(declared.arguments, declared.folder, ())
        for name in declared.groups:
            self._add_group(name)

    def _read(self, arguments: Iterable[str], folder: Path, within: tuple[Path, ...]) -> None:
        for option, value in _options(map(self._without_placeholders, arguments)):
            if option in {"", "--editable"}:
                self._add_requirement(option, value)
            elif option == "--requirement" and "://" not in value:
                if (path := (folder / value).resolve()) not in within:
                    lines = read_text(path).replace("\\\n", " ").splitlines()
                    self._read(arguments_of(lines), path.parent, (*within, path))
            elif option in {"--requirement", "--constraint"}:
                if "://" not in value:
                    read_text(folder / value)  # an sdist may lack it
                self.lines.append(f"{option[1:3]} {value}" if "://" in value else f'-c "{folder / value}"')
            elif option == "--find-links":
                self.lines.append(f"{option} {value if '://' in value else (folder / value).as_uri()}")
            elif option == "--group":
                self._add_group(value.rpartition(":")[2])
            elif option in _PASSED_ON or option == "--no-index":
                self.lines.append(f"{option} {value}".strip())
            elif not _WITHOUT_EFFECT.fullmatch(option):
                self.ignored_options.append(option)

    def _without_placeholders(self, word: str) -> str:
        """Relative, since the installer works in a copy of the project."""
        package = os.path.relpath(self._project.package, self._project.folder)
        return word.replace("{project}", ".").replace("{package}", f"./{package}")

    def _add_group(self, name: str) -> None:
        for line in groups.members(name, self._project, self._declared.source):
            self._add_requirement("", line)

    def _add_requirement(self, option: str, text: str) -> None:
        project = self._project
        if local := _PATH_WITH_EXTRAS.fullmatch(text):
            path = (self._declared.folder / local[1]).resolve()
            if path in (project.folder, project.package.resolve()) or local[1].rstrip("/") == "..":
                self.extras += (local[2] or "").replace(",", " ").split()
                return
            if path.is_relative_to(project.folder):
                text = f"./{path.relative_to(project.folder)}{f'[{local[2]}]' if local[2] else ''}"
        self.lines.append(f"-e {text}" if option else text)


def _options(arguments: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each long option with its value; a requirement has no option. An empty word is unknown, and is left out."""
    remaining = iter(arguments)
    for word in filter(None, remaining):
        if not word.startswith("-"):
            yield "", word
            continue
        option, value = (
            (_LONG[word[:2]], word[2:].lstrip("= ")) if word[:2] in _LONG else word.partition("=")[::2]
        )
        if option not in _WITH_VALUE:
            yield option, ""
        elif value := value or next(remaining, ""):
            yield option, value
