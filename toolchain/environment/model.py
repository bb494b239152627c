"""A project's environment: where its parts are, and what was built into it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import msgspec

from toolchain.environment.dependencies.model import Followed
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import Settings


class CheckFlags(NamedTuple):
    """What checks add to a project's build. A build system's feature tests go without them.

    They are the key of the build, so a file that they name must be at a plain path that changes with its content.
    """

    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    rust: tuple[str, ...] = ()


class Workspace(msgspec.Struct, frozen=True, kw_only=True):
    """One project's folder in the store, for one interpreter. Its path is plain."""

    folder: Path
    interpreter: Interpreter
    settings: Settings
    root: Path  # what is copied for the build: the project, or the repository round it
    build_options: dict[str, str]  # ASAN_OPTIONS and its kin while building
    check_flags: CheckFlags = CheckFlags()
    command: tuple[str, ...] = ()  # of `sanenv run`; --dependencies follows its imports
    followed: Followed = msgspec.field(default_factory=Followed)

    @property
    def venv(self) -> Path:
        return self.folder / "venv"

    @property
    def copy(self) -> Path:
        return self.folder / "source"

    @property
    def project_copy(self) -> Path:
        return self.copy / self.settings.project.relative_to(self.root)

    @property
    def package_copy(self) -> Path:
        return self.project_copy / self.settings.values.package_dir

    @property
    def log(self) -> Path:
        return self.folder / "build.log"

    @property
    def missed_modules(self) -> Path:
        """Lists what tests failed to import, and the project names a package for."""
        return self.folder / "missed-modules"

    def repository(self, name: str) -> Path:
        return self.folder / "repositories" / name.replace("/", "-")


class Built(msgspec.Struct, frozen=True, kw_only=True):
    """What preparing an environment made. Paths are real ones."""

    modules: tuple[str, ...] = ()  # the project's own ELF files
    rust_modules: tuple[str, ...] = ()  # those of them with Rust code
    linked: tuple[str, ...] = ()  # the names of the other libraries that they link
    is_all_rust: bool = False  # no C or C++ in them has UBSan
    names: tuple[str, ...] = ()  # its top-level import names
    files: tuple[str, ...] = ()  # its installed files, relative to site-packages
    source_roots: tuple[str, ...] = ()  # the sources of --instrument packages
    packages: dict[str, str] = {}  # all that is installed, by normalised name
    from_source: tuple[str, ...] = ()  # those of them that were built here
    instrumented: dict[str, str] = {}  # those of these that have native code
    local: dict[str, str] = {}  # the state of each file or folder that a dependency came from
    suspects: tuple[str, ...] = ()  # the packages that --dependencies built, or tried to
    libraries: dict[str, str] = {}  # "NAME VERSION" for each ELF file of a dependency, by its installed name
    own_packages: tuple[str, ...] = ()
    build_packages: dict[str, str] = {}
    spare_modules: tuple[str, ...] = ()  # those that would be installed if a test missed them
    lacks_followed: bool = False  # the build failed with cibuildwheel's settings, and went without
    in_place: bool = False  # a build script left the modules in the copy, and installed nothing
    wraps_usually: bool = False  # the project's usual build takes -fwrapv from CPython, as setuptools does
    notes: tuple[str, ...] = ()  # for the summary: what was left uninstrumented, or installed unasked


class Environment(msgspec.Struct, frozen=True, kw_only=True):
    workspace: Workspace
    built: Built

    @property
    def interpreter(self) -> Interpreter:
        return self.workspace.interpreter

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    @property
    def python(self) -> Path:
        return self.workspace.venv / "bin" / "python"
