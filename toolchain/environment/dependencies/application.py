"""What a program needs to run, where no built wheel says so."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from toolchain.environment.dependencies import poetry
from toolchain.environment.dependencies.documents import Table, read_pyproject
from toolchain.environment.dependencies.locks import from_pipenv
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import package_in
from toolchain.environment.dependencies.pip_arguments import Flattened

_FILES = (
    "requirements.txt",
    *(f"requirements/{name}.txt" for name in ("prod", "production", "main", "base", "common")),
    "requirements.in",
)
# These compile nothing unless the project tells them to.
_PACKAGERS = {
    "setuptools",
    "setuptools-scm",
    "wheel",
    "hatchling",
    "hatch-vcs",
    "flit-core",
    "pdm-backend",
    "uv-build",
    "poetry",
    "poetry-core",
    "poetry-dynamic-versioning",
}
_BUILD_SCRIPTS = ("setup.py", "hatch_build.py", "pdm_build.py")


def is_application(folder: Path) -> bool:
    """It runs from its folder, and has nothing to build or install."""
    document = Table(folder / "pyproject.toml", read_pyproject(folder))
    tool = document.table("tool")
    if not (
        tool.table("uv").get("package", bool, True) and tool.table("poetry").get("package-mode", bool, True)
    ):
        # Extensions say so too, where uv or Poetry only installs their developers' tools.
        return not _may_compile(document)
    if "build-system" in document.content or (folder / "setup.py").is_file():
        return False
    has_layout = "setuptools" in tool.content or (folder / "src").is_dir() or (folder / "setup.cfg").is_file()
    return not (has_layout and "project" in document.content)


def _may_compile(pyproject: Table) -> bool:
    tools = set(map(package_in, pyproject.table("build-system").get("requires", list[str])))
    return (
        not tools <= _PACKAGERS
        or "ext-modules" in pyproject.table("tool", "setuptools").content
        or any(pyproject.file.with_name(name).is_file() for name in _BUILD_SCRIPTS)
    )


def runtime_requirements(project: Project) -> Iterator[str]:
    for path in [folder / name for folder in project.folders for name in _FILES if (folder / name).is_file()][
        :1
    ]:
        declared = Declared(source=path.name, folder=project.folder, arguments=("-r", str(path)))
        yield from Flattened(declared, project).lines
    if is_application(project.package):
        yield from project.pyprojects[0].table("project").get("dependencies", list[str])
        group = project.tool("poetry").table("dependencies")
        yield from (line for name in group.content if name != "python" for line in poetry.lines(name, group))
        if (lock := project.package / "Pipfile.lock").is_file():
            yield from from_pipenv(lock, project)
