"""`ci init`: writes a project's workflows, and says what is left for the user to do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolchain.base.console import say, warn
from toolchain.base.errors import ConfigError, Exit
from toolchain.base.files import read_text, write_atomic
from toolchain.base.text import inert
from toolchain.ci import gitlab, stamps
from toolchain.ci.config import CiTable, load_ci_table
from toolchain.ci.installation import install_source
from toolchain.ci.matrix import expand_matrix
from toolchain.ci.repository import survey_repository
from toolchain.ci.workflows import TOOLCHAIN_RELEASE, Workflows
from toolchain.recipe.settings import Settings

_NO_SOURCE = """CI does not know yet where to install sanenv from, and its jobs will fail until it does.
  Set install = "git+https://HOST/PATH@COMMIT" (or a wheel's address, or its path in this repository)
  in [tool.sanenv.ci] and run this again; or put that value into a CI variable or secret named SANENV_INSTALL."""
_OFFERS = {
    "since": "pull requests get deeper checks, and fail only on the findings that they add",
    "nightly": "a nightly job runs all the deeper checks, and the fuzzer",
    "races": "a nightly job looks for data races on free-threaded Python",
}
_PUBLISHED_TO = {
    "github": f"on GitHub, in a new pre-release named {TOOLCHAIN_RELEASE} and in every release that you publish",
    "gitlab": "on GitLab, in the project's package registry, with a link from every release",
}


def initialise(
    settings: Settings, flags: Mapping[str, Any], services: Sequence[str], *, force: bool, check: bool
) -> Exit:
    table, repository = load_ci_table(settings, flags), survey_repository(settings)
    where = "--install" if flags.get("install") else f"{settings.source}: ci.install"
    install = install_source(table.install, where, settings, repository.root)
    cells = expand_matrix(table, settings)
    for cell in cells:
        if not (settings.project / cell.recipe).resolve().is_relative_to(repository.root):
            raise ConfigError(
                f"the recipe {cell.recipe} is outside the repository, where CI cannot see it",
                "Move it inside.",
            )
    workflows = Workflows(settings, table, repository, cells, install)
    services = services or repository.services
    files = (workflows.github() if "github" in services else {}) | (
        workflows.gitlab() if "gitlab" in services else {}
    )
    decided = {service: workflows.decided(service) for service in services}
    states = {name: stamps.state_of(repository.root / name, text) for name, text in files.items()}
    if check:
        for name, state in states.items():
            _tell(state, name)
        return Exit.FINDINGS if {"absent", "outdated"} & set(states.values()) else Exit.CLEAN
    for name, text in files.items():
        _update(repository.root, name, text, states[name], force=force)
    if "gitlab" in services:
        _include_in_pipeline(repository.root, workflows)
        if any(cell.container.volumes or cell.container.options for cell in cells):
            warn(
                "GitLab takes a container's volumes and options from the runner's config.toml, not from here"
            )
    if workflows.packed:
        places = " and ".join(_PUBLISHED_TO[service] for service in dict.fromkeys(services))
        say(
            f"these workflows will publish each instrumented interpreter {places}.\n"
            "  To publish nothing, add --no-release, or set release = false in [tool.sanenv.ci]."
        )
    if not workflows.packed and (repository.root / workflows.github_release_file).exists():
        warn(f"no toolchain is to be released any more; remove {workflows.github_release_file}")
    _explain_checks(decided, table)
    nightly = workflows.github_nightly_file
    if "github" in services and nightly not in files and (repository.root / nightly).exists():
        warn(f"no nightly job is to run any more; remove {nightly}")
    if not install:
        warn(_NO_SOURCE)
    if not force and (kept := [name for name, state in states.items() if state == "edited"]):
        raise ConfigError(
            f"not replaced, because of your edits: {', '.join(kept)}",
            "To replace them anyway, add --force; your version is then kept beside each as .orig.",
        )
    return Exit.CLEAN


def _explain_checks(decided: Mapping[str, CiTable], asked: CiTable) -> None:
    for key, what in _OFFERS.items():
        if all(getattr(table, key) for table in decided.values()):
            say(f"{what}; --no-{key} leaves that out")
        elif getattr(asked, key) is None:
            say(f"with --{key}, {what}")
    if (table := decided.get("gitlab")) and (table.nightly or table.races):
        say("on GitLab, nightly jobs run once you add a schedule under Build > Pipeline schedules")


def _update(root: Path, name: str, text: str, state: stamps.State, *, force: bool) -> None:
    if state == "current" or (state == "edited" and not force):
        _tell("unchanged" if state == "current" else "kept", name)
        return
    if state == "edited":
        say(f"your version is now {stamps.keep_copy(root / name)}")
    write_atomic(root / name, stamps.stamped(text), executable=text.startswith("#!"))
    _tell("wrote", name)


def _include_in_pipeline(root: Path, workflows: Workflows) -> None:
    """.gitlab-ci.yml is the user's from the start."""
    pipeline = root / gitlab.PIPELINE
    if not pipeline.exists():
        write_atomic(pipeline, workflows.gitlab_pipeline())
        _tell("wrote", pipeline.name)
    elif workflows.gitlab_file not in read_text(pipeline):
        warn(
            f"GitLab runs none of this until you add these lines to {pipeline.name}:\n{workflows.gitlab_include}"
        )
    if workflows.table.merge_requests is None and not workflows.joins_merge_requests:
        tell = warn if gitlab.has_merge_request_jobs(root) else say
        tell(
            "on GitLab the jobs run in branch pipelines. If merge request pipelines decide what you merge, set "
            "merge-requests = true in [tool.sanenv.ci]"
        )


def _tell(what: str, name: str) -> None:
    print(inert(f"{what:9} {name}"), flush=True)
