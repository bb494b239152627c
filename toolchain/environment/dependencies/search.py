"""Puts a project's declarations together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from toolchain.base.errors import ConfigError
from toolchain.environment import tree
from toolchain.environment.dependencies import (
    cibuildwheel,
    groups,
    hatch,
    nox,
    pdm,
    poetry,
    requirement_files,
    tests_require,
    tox,
)
from toolchain.environment.dependencies.application import is_application, runtime_requirements
from toolchain.environment.dependencies.documents import Table, read_pyproject
from toolchain.environment.dependencies.locks import locked_versions
from toolchain.environment.dependencies.model import Declared, Plugin, Project, Spare, Wanted
from toolchain.environment.dependencies.names import TEST_NAMES, normalise, package_in, requirement_in
from toolchain.environment.dependencies.pip_arguments import Flattened, arguments_of
from toolchain.environment.dependencies.plugins import plugins_in_use
from toolchain.environment.dependencies.spare import spares
from toolchain.recipe.settings import Settings

# What these declare must install.
_MAIN_KINDS = (cibuildwheel, groups, requirement_files)
# These are often stale, or serve other jobs too. They add what the others do not name, where it installs.
_FURTHER_KINDS = (hatch, poetry, pdm, tox, nox, tests_require)
_OLDEST_PYTEST = 7  # that the probe works in


def find_test_dependencies(settings: Settings, files: Iterable[str] | None = None) -> Wanted:
    """`files` are the project's, if they have been listed already."""
    project = project_of(settings)
    values, wanted = settings.values, _for_tests(project, settings, files)
    if values.dependencies or runs_in_place(settings):
        wanted = replace(wanted, lines=tuple(dict.fromkeys([*runtime_requirements(project), *wanted.lines])))
    names = None if values.dependencies else set(filter(None, map(package_in, values.instrument)))
    return replace(wanted, locked=tuple(locked_versions(project, names)), spare=tuple(_spare(project)))


def runs_in_place(settings: Settings) -> bool:
    """An application is not built. With no dependency to check, its needs are installed only to name some."""
    values = settings.values
    is_chosen = values.dependencies or not values.instrument
    return is_chosen and not values.build_command and is_application(settings.project / values.package_dir)


def _spare(project: Project) -> Iterator[Spare]:
    for name in groups.all_groups(project):
        with suppress(ConfigError):
            yield from spares(groups.members(name, project, ""), f"the group `{name}`")
    with suppress(ConfigError):
        for name in (table := project.tool("poetry", "group")).content:
            yield from spares(poetry.lines_of(table.table(name, "dependencies")), f"the group `{name}`")
    for kind in (*_MAIN_KINDS, *_FURTHER_KINDS):
        with suppress(ConfigError):
            for declared in kind.declared(project):
                yield from spares(Flattened(declared, project).lines, declared.source)
    for document in project.pyprojects:
        for name, lines in document.table("project", "optional-dependencies").content.items():
            yield from spares(lines, f"the extra `{name}`")
        yield from spares(document.table("build-system").get("requires", list[str]), "the build requirements")


def _for_tests(project: Project, settings: Settings, files: Iterable[str] | None) -> Wanted:
    values = settings.values
    given = values.test_requires, values.test_extras, values.test_groups, values.requirements
    if all(value is None for value in given):
        return _Search(project, settings).wanted(
            tree.list_sources(project.folder) if files is None else files
        )
    requires, extras, chosen, files = (value or () for value in given)
    arguments = (*arguments_of(requires), *(word for file in files for word in ("-r", file)))
    found = Flattened(
        Declared(
            source=settings.source, folder=project.folder, arguments=arguments, extras=extras, groups=chosen
        ),
        project,
    )
    notes = tuple(_about_options(found, "test-requires"))
    return Wanted(lines=tuple(dict.fromkeys(found.lines)), extras=tuple(found.extras), notes=notes)


def project_of(settings: Settings) -> Project:
    package, python = settings.project / settings.values.package_dir, settings.load_recipe().python
    folders = dict.fromkeys([package, settings.project])
    return Project(
        folder=settings.project,
        package=package,
        pyprojects=tuple(Table(folder / "pyproject.toml", read_pyproject(folder)) for folder in folders),
        python=".".join(python.version.split(".")[:2]),
        free_threaded=python.free_threaded,
    )


class _Search:
    def __init__(self, project: Project, settings: Settings) -> None:
        self.project, self.values = project, settings.values
        self.notes: list[str] = []

    def wanted(self, files: Iterable[str]) -> Wanted:
        main = [one for kind in _MAIN_KINDS for one in kind.declared(self.project) if one]
        further: list[Declared] = []
        for kind in _FURTHER_KINDS:
            with self._skipping_faults():
                further += filter(None, kind.declared(self.project))
        extras = self.project.pyprojects[0].table("project", "optional-dependencies").content
        is_specific = any(not one.for_development for one in main) or set(map(normalise, extras)) & {
            *TEST_NAMES
        }
        if is_specific:
            main, further = ([one for one in kind if not one.for_development] for kind in (main, further))
        lines, needed_extras = self._flatten(main if is_specific else main[:1])
        more, more_extras = self._flatten(further, known=lines)
        if keys := cibuildwheel.keys_not_followed(self.project, self.values):
            self.notes.append(f"cibuildwheel's settings that are not followed: {', '.join(keys)}")
        plugins: tuple[Plugin, ...] = ()
        with self._skipping_faults():
            plugins = plugins_in_use(self.project, self.values.pytest_args, files)
        return Wanted(
            lines=(*lines, *more),
            extras=needed_extras,
            guessed_extras=TEST_NAMES if is_specific or main else (*TEST_NAMES, "dev"),
            dispensable=more,
            dispensable_extras=more_extras,
            plugins=plugins,
            notes=tuple(dict.fromkeys(self.notes)),
        )

    def _flatten(
        self, declarations: Iterable[Declared], known: Iterable[str] | None = None
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Lines and extras. With `known` lines, the first declaration to name a package chooses its version."""
        lines: list[str] = []
        extras: list[str] = []
        for declared in declarations:
            with self._skipping_faults():
                found = Flattened(declared, self.project)
                taken = set() if known is None else {*known, *lines, *map(package_in, [*known, *lines])}
                for line in found.lines:
                    if _is_old_pytest(line):
                        self.notes.append(
                            f"not followed, as sanenv needs pytest {_OLDEST_PYTEST} or later: {line}"
                        )
                    elif (package_in(line) or line) not in taken:
                        lines.append(line)
                extras += found.extras
                self.notes += _about_options(found, declared.source)
        return tuple(dict.fromkeys(lines)), tuple(dict.fromkeys(extras))

    @contextmanager
    def _skipping_faults(self) -> Iterator[None]:
        """An sdist often lacks a file that its settings name, and the tests may not need it."""
        try:
            yield
        except ConfigError as error:
            fault = error.message.replace(f"{self.project.folder}/", "")
            self.notes.append(f"skipped in the search for test dependencies: {fault}")


def _about_options(found: Flattened, source: str) -> Iterator[str]:
    if found.ignored_options:
        yield f"pip's options in {source} that are not followed: {', '.join(dict.fromkeys(found.ignored_options))}"


def _is_old_pytest(line: str) -> bool:
    requirement = requirement_in(line)
    if not requirement or normalise(requirement.name) != "pytest" or requirement.marker:
        return False
    # A range that admits a newer pytest admits the oldest, one of its own bounds, or what lies just above one.
    bounds = [one.version.removesuffix(".*") for one in requirement.specifier]
    newer = list(SpecifierSet(f">={_OLDEST_PYTEST}").filter(bounds))
    return not any(
        requirement.specifier.filter([f"{_OLDEST_PYTEST}.0", *newer, *(f"{one}.1" for one in newer)])
    )
