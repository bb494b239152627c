"""Fills the templates in ci/ for one project."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from functools import partial
from typing import Any

from toolchain.base.files import read_text, shipped
from toolchain.base.home import LAYOUT
from toolchain.ci import deeper, gitlab, quoting
from toolchain.ci.config import CiTable
from toolchain.ci.matrix import Cell, github_entries, slug
from toolchain.ci.repository import Repository
from toolchain.environment import lockfile
from toolchain.recipe.loading import load_recipe
from toolchain.recipe.settings import Settings

TOOLCHAIN_RELEASE = "sanenv-toolchains"
_ACTION = ".github/actions/sanenv"
_GITLAB_SCRIPT = ".gitlab/sanenv-bootstrap.sh"
_GITLAB_IMAGE = "debian:12"
_GITLAB_RUNNERS = {"x86_64": (), "aarch64": ("saas-linux-small-arm64",)}


class Workflows:
    """Each method gives a service's files, by their path from the repository's root."""

    def __init__(
        self, settings: Settings, table: CiTable, repository: Repository, cells: Sequence[Cell], install: str
    ) -> None:
        self.settings, self.table, self.repository = settings, table, repository
        self.cells, self.install = cells, install
        self.recipes = {cell.recipe: load_recipe(cell.recipe, settings.project) for cell in cells}
        self.packed = [cell for cell in cells if table.release and not self.recipes[cell.recipe].python.stock]
        # Each project of a monorepo gets files and jobs of its own.
        self.name = (
            "sanenv" if repository.project == "." else f"sanenv-{slug(repository.project) or 'project'}"
        )

    @property
    def gitlab_file(self) -> str:
        return f".gitlab/{self.name}.yml"

    @property
    def github_release_file(self) -> str:
        return f".github/workflows/{self.name}-toolchains.yml"

    @property
    def github_nightly_file(self) -> str:
        return f".github/workflows/{self.name}-nightly.yml"

    def decided(self, service: str) -> CiTable:
        """The settings, with what they leave open taken from that service's files."""
        github = f".github/workflows/{self.name}.yml", self.github_nightly_file
        paths = (
            self.repository.root / name for name in (github if service == "github" else [self.gitlab_file])
        )
        return deeper.as_decided(self.table, "".join(read_text(path) for path in paths if path.is_file()))

    @property
    def joins_merge_requests(self) -> bool:
        chosen = self.table.merge_requests
        return gitlab.runs_merge_request_pipelines(self.repository.root) if chosen is None else chosen

    def gitlab_pipeline(self) -> str:
        """For a project that has none."""
        if self.joins_merge_requests:
            return self._render("gitlab-pipeline.yml", included=self.gitlab_file)
        return self.gitlab_include

    @property
    def gitlab_include(self) -> str:
        return f"include:\n  - local: {quoting.yaml(self.gitlab_file)}\n"

    def github(self) -> dict[str, str]:
        tests, release = f".github/workflows/{self.name}.yml", self.github_release_file
        files = {f"{_ACTION}/{name}": _shipped_text(name) for name in ("action.yml", "bootstrap.sh")}
        table, shards = self.decided("github"), github_entries(self.cells, sharded=True)
        if table.since:
            shards = [entry | {"checks": self._checks()[entry["name"]]} for entry in shards]
        files[tests] = self._render(
            "github-test.yml",
            table=table,
            paths=self._test_paths(tests, f"{_ACTION}/**"),
            shards=shards,
            cells=github_entries(self.cells, sharded=False),
        )
        if self.packed:
            files[release] = self._render(
                "github-release.yml",
                paths=self._pin_paths(release, f"{_ACTION}/**"),
                cells=github_entries(self.packed, sharded=False),
            )
        if nightly := self._nightly(table):
            files[self.github_nightly_file] = self._render(
                "github-nightly.yml", nightly=nightly, entries_of=partial(github_entries, sharded=False)
            )
        return files

    def gitlab(self) -> dict[str, str]:
        own, table = (self.gitlab_file, _GITLAB_SCRIPT), self.decided("gitlab")
        text = self._render(
            "gitlab.yml",
            table=table,
            checks=self._checks(),
            nightly=self._nightly(table),
            paths=quoting.gitlab_patterns(self._test_paths(*own)),
            pin_paths=quoting.gitlab_patterns(self._pin_paths(*own)),
            cells=self.cells,
            merge_requests=self.joins_merge_requests,
            script=_GITLAB_SCRIPT,
            store_layout=LAYOUT,
            usual_image=_GITLAB_IMAGE,
            usual_tags=_GITLAB_RUNNERS,
        )
        return {self.gitlab_file: text, _GITLAB_SCRIPT: _shipped_text("bootstrap.sh")}

    def _checks(self) -> dict[str, str]:
        """A pull request's flags, by entry."""
        flags = partial(deeper.pull_request_flags, self.table, self.settings)
        return {cell.name: flags(self.recipes[cell.recipe]) for cell in self.cells}

    def _nightly(self, table: CiTable) -> list[deeper.NightlyJob]:
        return deeper.nightly_jobs(table, self.settings, self.repository, self.cells, self.recipes)

    def _test_paths(self, *own: str) -> list[str]:
        """All but prose, since any other file may take part in the build or the tests."""
        folder = (
            "" if self.repository.sources == "." else f"{quoting.literal_pattern(self.repository.sources)}/"
        )
        chosen = self.table.paths or (f"{folder}**", f"!{folder}**.md", f"!{folder}docs/**")
        values = self.settings.values
        read = self._patterns([*values.suppressions, values.baseline, *(values.requirements or ())])
        return list(dict.fromkeys([*chosen, *read, *self._pin_paths(*own)]))

    def _pin_paths(self, *own: str) -> list[str]:
        project = self.settings.project
        settings_file = "sanenv.toml" if (project / "sanenv.toml").is_file() else "pyproject.toml"
        files = [file for recipe in self.recipes.values() for file in recipe.files]
        files += [str(project / settings_file), str(project / lockfile.NAME)]
        files += [recipe.python.tarball or recipe.python.checkout for recipe in self.recipes.values()]
        if (copy := self.install.rpartition(" @ ")[2]).startswith("./"):
            files.append(str(self.repository.root / copy))
        return [*self._patterns(files), *own]

    def _patterns(self, files: Sequence[str]) -> list[str]:
        """A folder may be a submodule, whose change shows under its bare name."""
        patterns = []
        for name in self.repository.relative(files):
            pattern = quoting.literal_pattern(name)
            patterns += [pattern, f"{pattern}/**"] if (self.repository.root / name).is_dir() else [pattern]
        return patterns

    def _render(self, template: str, table: CiTable | None = None, **values: Any) -> str:
        import jinja2

        # Both services have a use for braces.
        engine = jinja2.Environment(
            *("<%", "%>", "<<", ">>", "<#", "#>"),
            loader=jinja2.FileSystemLoader(shipped("ci") / "templates"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        engine.filters |= {"yaml": quoting.yaml, "github": quoting.for_github, "gitlab": quoting.for_gitlab}
        engine.filters |= {"shell": shlex.quote, "pattern": quoting.literal_pattern}
        engine.filters["branch_regex"] = quoting.branch_regex
        table, repository = table or self.table, self.repository
        return engine.get_template(f"{template}.j2").render(
            name=self.name,
            table=table,
            repository=repository,
            install=self.install,
            packed=self.packed,
            submodules=repository.has_submodules if table.submodules is None else table.submodules,
            toolchain_release=TOOLCHAIN_RELEASE,
            **values,
        )


def _shipped_text(name: str) -> str:
    return (shipped("ci") / name).read_text("utf-8")
