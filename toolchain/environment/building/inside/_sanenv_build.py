"""Speeds up and watches the Python processes of a build. It runs in the instrumented interpreter, and stands alone."""

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BUSY_PROGRAMS = {"_in_process.py", "setup.py", "cython", "cythonize", "meson", "meson.py"}
_RESTARTED = "SANENV_QUICK_ALLOCATOR"


def start(allocator: str) -> None:
    if hasattr(sys, "_sanenv_building"):  # site can read a venv's .pth files twice
        return
    sys._sanenv_building = True  # type: ignore[attr-defined]
    if os.environ.pop(_RESTARTED, None):
        os.environ.pop("PYTHONMALLOC", None)  # an older Python that the build starts would refuse it
    elif allocator and "PYTHONMALLOC" not in os.environ and _is_busy(sys.orig_argv):
        # A third of Cython's time goes on the sanitizer's allocator.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONMALLOC": allocator, _RESTARTED: "1"})
    sys.meta_path.insert(0, _AfterSetuptools())
    atexit.register(_note_libraries, os.environ["SANENV_BUILD_RECORD"])


def _note_libraries(record: str) -> None:
    """A build that loads a module of its own may make other files from it."""
    try:
        with open("/proc/self/maps", "rb") as maps, open(f"{record}/loaded", "ab", buffering=0) as loaded:
            names = {line.rpartition(b"/")[2].replace(b" (deleted)", b"") for line in maps if b".so" in line}
            loaded.write(b"".join(names))
    except OSError:
        return


def _is_busy(command: "list[str]") -> bool:
    return any(os.path.basename(word) in _BUSY_PROGRAMS for word in command[1:3])


class _AfterSetuptools:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != "setuptools":
            return None
        from importlib.util import find_spec

        sys.meta_path.remove(self)
        spec: Any = find_spec(name)
        if spec is not None and spec.origin:
            load = spec.loader.exec_module

            def load_and_adapt(module: "Any") -> None:
                load(module)
                _compile_in_parallel(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or 1))

            spec.loader.exec_module = load_and_adapt
        return spec


def _is_stock(method: "Any") -> bool:
    return (getattr(method, "__module__", None) or "").startswith(
        ("distutils", "setuptools", "Cython", __name__)
    )


def _compile_in_parallel(jobs: int) -> None:
    """Only the compilers overlap: one thread at a time runs the rest, which was not written for threads."""
    import threading
    from concurrent.futures import ThreadPoolExecutor
    from importlib import import_module

    compiler = import_module("distutils.ccompiler").CCompiler
    command = import_module("distutils.command.build_ext").build_ext
    compile_serially, build_serially = compiler.compile, command.build_extensions
    cores, turn, thread = threading.Semaphore(jobs), threading.Lock(), threading.local()

    def compile_files(self: "Any", sources: "Any", *args: "Any", **options: "Any") -> "Any":
        def compile_one(source: str) -> "Any":
            with cores:
                return compile_serially(self, [source], *args, **options)

        # Fortran's modules, and whatever a project has taught its compiler, may depend on the order.
        in_c = all(os.fspath(source).endswith((".c", ".cc", ".cpp", ".cxx")) for source in sources)
        if not (in_c and _is_stock(self._compile) and len(set(sources)) == len(sources)):
            return compile_serially(self, sources, *args, **options)
        has_turn = getattr(thread, "has_turn", False)
        if has_turn:
            turn.release()
        try:
            with ThreadPoolExecutor(jobs) as pool:
                return [name for objects in pool.map(compile_one, sources) for name in objects]
        finally:
            if has_turn:
                turn.acquire()

    def build_extensions(self: "Any") -> None:
        def build_one(extension: "Any") -> None:
            thread.has_turn = True
            with turn, self._filter_build_errors(extension):
                self.build_extension(extension)

        self.check_extensions_list(self.extensions)
        if self.parallel or not _is_stock(self.build_extension) or not _are_independent(self.extensions):
            build_serially(self)
            return
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(build_one, self.extensions))

    if jobs > 1:
        compiler.compile, command.build_extensions = compile_files, build_extensions


def _are_independent(extensions: "list[Any]") -> bool:
    """No two write the same object, and none can be waiting for another's library or generated header."""
    sources = [os.path.splitext(os.path.normpath(name)) for each in extensions for name in each.sources]
    return (
        len(dict(sources)) == len(sources)
        and all(suffix in {".c", ".cc", ".cpp", ".cxx"} for _, suffix in sources)
        and not any(
            each.extra_objects or each.library_dirs or set(each.libraries) - {"m"} for each in extensions
        )
        and not any(type(each).__name__ == "Library" for each in extensions)
    )
