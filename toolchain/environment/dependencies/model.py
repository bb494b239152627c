"""What a project declares for its tests, and what is installed in the end."""

from __future__ import annotations

from pathlib import Path

import msgspec

from toolchain.environment.dependencies.documents import Table


class Project(msgspec.Struct, frozen=True, kw_only=True):
    folder: Path
    package: Path  # package-dir
    pyprojects: tuple[Table, ...]  # the package's comes first
    python: str  # the CPython under test, such as "3.13"; empty if that is not known yet
    free_threaded: bool = False

    @property
    def folders(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys([self.package, self.folder]))

    def tool(self, *keys: str) -> Table:
        tables = [document.table("tool", *keys) for document in self.pyprojects]
        return next(filter(None, tables), tables[0])


class Declared(msgspec.Struct, frozen=True, kw_only=True):
    source: str  # for messages
    folder: Path  # where its relative paths start
    arguments: tuple[str, ...] = ()  # as for `pip install`
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    for_development: bool = False  # all of a developer's tools; taken where nothing is meant for tests

    def __bool__(self) -> bool:
        return bool(self.arguments or self.extras or self.groups)


class Plugin(msgspec.Struct, frozen=True):
    package: str
    reason: str
    alternatives: tuple[str, ...] = ()  # packages that serve the same tests


class Spare(msgspec.Struct, frozen=True):
    """A requirement that the project names, but not for its tests."""

    package: str
    line: str
    source: str
    modules: tuple[str, ...]  # what it may provide: in lower case, and with _ for a dot


class Followed(msgspec.Struct, frozen=True, kw_only=True):
    """cibuildwheel's settings for the build."""

    environment: dict[str, str] = {}
    config_settings: dict[str, str | list[str]] = {}
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.environment or self.config_settings)

    def dropped(self) -> Followed:
        names = ", ".join([*self.environment, *self.config_settings])
        return Followed(notes=(f"built without cibuildwheel's {names}, as the build failed with them",))


class Wanted(msgspec.Struct, frozen=True, kw_only=True):
    lines: tuple[str, ...] = ()  # as in a requirements file
    extras: tuple[str, ...] = ()  # required of the project
    # Nothing was set, so the built package's own extras are searched for the first of these.
    guessed_extras: tuple[str, ...] = ()
    dispensable: tuple[str, ...] = ()  # those of the lines that are left out if they cannot be installed
    dispensable_extras: tuple[str, ...] = ()
    plugins: tuple[Plugin, ...] = ()  # used by the tests; installed unless they are declared too
    spare: tuple[Spare, ...] = ()
    missed: tuple[str, ...] = ()  # the modules that tests have failed to import
    locked: tuple[str, ...] = ()  # the project's own pins of what --instrument names
    notes: tuple[str, ...] = ()

    @property
    def needed(self) -> list[str]:
        lines = list(self.lines)
        for line in self.dispensable:
            lines.remove(line)  # once: sanenv's own tools are added to the lines, and are needed
        return lines
