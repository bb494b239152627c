"""Makes sure that the instrumented build is imported, whatever the source tree puts ahead of it on sys.path."""

import _frozen_importlib_external as external
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any


def _is_within(path: str, folders: "tuple[str, ...]") -> bool:
    return (os.path.realpath(path) + os.sep).startswith(folders)


def _is_test_code(name: str) -> bool:
    *packages, last = name.split(".")[1:] or [""]
    in_tests = any(part in {"test", "tests"} for part in (*packages, last))
    return in_tests or last.startswith("test_") or last.endswith("_test") or last == "conftest"


class InstalledFirst:
    def __init__(self, names: "list[str]", built: "list[str]") -> None:
        self.names = frozenset(names)
        self.built = tuple(folder + os.sep for folder in built)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name.partition(".")[0] not in self.names:
            return None
        if spec := self.find_test_code(name):
            return spec
        if "." in name and any(_is_within(entry, self.built) for entry in path or ()):
            return None
        ours = [entry for entry in sys.path if _is_within(entry, self.built)]
        if "." in name:
            # Its package was loaded from the source tree by path, as pytest's importlib mode does.
            folders = [os.path.join(entry, *name.split(".")[:-1]) for entry in ours]
            spec = external.PathFinder.find_spec(name, folders)
            return spec if spec and spec.origin else None
        spec = external.PathFinder.find_spec(name, ours)
        # Editable installs add finders of their own at the end.
        for finder in sys.meta_path[sys.meta_path.index(self) + 2 :]:
            spec = spec or finder.find_spec(name, None)
        if spec and spec.submodule_search_locations is not None:
            # Tests and data that live in the source package, but are not installed, stay importable.
            installed = list(spec.submodule_search_locations)
            sources = [os.path.abspath(os.path.join(entry, name)) for entry in sys.path if entry not in ours]
            extra = [folder for folder in sources if os.path.isdir(folder) and folder not in installed]
            if extra:
                spec.submodule_search_locations = [*installed, *dict.fromkeys(extra)]
        return spec

    def find_test_code(self, name: str) -> "ModuleSpec | None":
        """Tests inside the package come from the source tree, where their data is."""
        if name.partition(".")[0] not in self.names or not _is_test_code(name):
            return None
        parent = name.rpartition(".")[0]
        folders = [os.path.abspath(os.path.join(entry, *parent.split("."))) for entry in sys.path]
        source = external.PathFinder.find_spec(
            name, [one for one in folders if not _is_within(one, self.built)]
        )
        places = getattr(sys.modules.get(parent), "__path__", ())
        installed = external.PathFinder.find_spec(
            name, [one for one in places if _is_within(one, self.built)]
        )
        if installed and not _is_python(installed):  # a native helper is the build's
            return installed
        if not source or not _is_python(source):
            return None
        if source.submodule_search_locations is not None:
            more = installed.submodule_search_locations if installed else None
            source.submodule_search_locations = [*source.submodule_search_locations, *(more or ())]
        return source


def _is_python(spec: "ModuleSpec") -> bool:
    return not isinstance(spec.loader, external.ExtensionFileLoader)


def is_built(path: str) -> bool:
    return any(
        _is_within(path, finder.built) for finder in sys.meta_path if isinstance(finder, InstalledFirst)
    )


def find_for_pytest(name: str, path: "Any" = None) -> "ModuleSpec | None":
    """For pytest's own import hook, which comes before all others."""
    finders = (finder for finder in sys.meta_path if isinstance(finder, InstalledFirst))
    spec = next((finder.find_test_code(name) for finder in finders), None)
    return spec or external.PathFinder.find_spec(name, path)


def prefer_installed(names: "list[str]", project: str, built: "list[str]") -> None:
    finder = InstalledFirst(names, built)
    sys.meta_path.insert(sys.meta_path.index(external.PathFinder), finder)
    write = external.SourceFileLoader.set_data

    def set_data(loader: "Any", path: str, data: bytes, **options: "Any") -> None:
        """Leave no bytecode in the user's tree."""
        if _is_within(path, finder.built) or not _is_within(path, (project + os.sep,)):
            write(loader, path, data, **options)

    external.SourceFileLoader.set_data = set_data  # type: ignore[assignment]
