"""A resolved recipe, format 1."""

from __future__ import annotations

from typing import Any, Literal

from toolchain.recipe.sanitizers import RUNTIMES, TOOLS, Runtime
from toolchain.recipe.tables import Table

FORMAT = 1
SANITIZERS = tuple(TOOLS)
FAMILIES = ("auto", "gcc", "clang")


class Pyenv(Table, frozen=True):
    commit: str = ""
    url: str = "https://github.com/pyenv/pyenv.git"


class Python(Table, frozen=True):
    version: str = ""
    sha256: tuple[str, ...] = ()  # any of these; without one, those in the pinned pyenv's definition
    tarball: str = ""  # a path or an address
    git: str = ""
    ref: str = ""
    checkout: str = ""
    patches: tuple[str, ...] = ()
    debug: bool = False
    shared: bool = False
    free_threaded: bool = False
    stock: bool = False  # build nothing: preload the runtime into an existing interpreter

    @property
    def series(self) -> tuple[int, int]:
        major, minor = self.version.split(".")[:2]
        return int(major), int(minor)

    @property
    def has_own_source(self) -> bool:
        return bool(self.tarball or self.git or self.checkout)

    @property
    def label(self) -> str:
        """As `--python` takes it: 3.14, or 3.14t."""
        return "{}.{}".format(*self.series) + "t" * self.free_threaded


class CompilerPin(Table, frozen=True):
    family: Literal["auto", "gcc", "clang"] = "auto"
    version: str = ""  # "19" takes any 19.x; "18.1.8" only that; ">=19" the next best too
    launcher: str = "auto"  # ccache when present; "none"; or a command such as sccache or distcc

    @property
    def preferred(self) -> str:
        return self.version.removeprefix(">=")

    @property
    def major(self) -> str:
        return self.preferred.partition(".")[0]

    @property
    def is_floor(self) -> bool:
        return self.version != self.preferred

    def accepts(self, version: str) -> bool:
        if not self.version:
            return True
        from packaging.specifiers import SpecifierSet

        return version in SpecifierSet(self.version if self.is_floor else f"=={self.version}.*")


class InterpreterFlags(Table, frozen=True):
    configure: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    uninstrumented: tuple[str, ...] = ()  # patterns of CPython source files


class ExtensionFlags(Table, frozen=True):
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()


class RecipeFile(Table, frozen=True):
    """The keys that a recipe file may hold."""

    format: int = FORMAT
    extend: str = ""
    description: str = ""
    sanitizers: tuple[str, ...] = ()
    profile: tuple[str, ...] = ()
    pyenv: Pyenv = Pyenv()
    python: Python = Python()
    compiler: CompilerPin = CompilerPin()
    build: InterpreterFlags = InterpreterFlags()
    extensions: ExtensionFlags = ExtensionFlags()


class Recipe(RecipeFile, frozen=True):
    name: str = ""
    files: tuple[str, ...] = ()  # every file that went into it: recipes, version files and patches
    origins: dict[str, str] = {}  # dotted key to the files that set it
    own: dict[str, Any] = {}  # by dotted key, what the files that are not shipped set or added

    @property
    def has_free_lists(self) -> bool:
        """Whether the interpreter starts with them. Only 3.10 to 3.13 can be built without."""
        return self.python.stock or not self.needs.watches_freed_memory or self.python.series > (3, 13)

    @property
    def has_test_modules(self) -> bool:
        return self.python.stock or "--disable-test-modules" not in self.build.configure

    @property
    def needs(self) -> Runtime:
        return next((RUNTIMES[name] for name in self.sanitizers if name in RUNTIMES), RUNTIMES["address"])

    @property
    def runtime(self) -> Literal["address", "thread"]:
        """The sanitizer that the interpreter itself is built with."""
        return self.needs.name
