"""Whose code a frame is."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from toolchain.findings.model import Frame, Origin
from toolchain.findings.vocabulary import known
from toolchain.findings.vocabulary.names import basename, is_rust


@dataclass(frozen=True)
class Context:
    """What a run knows and a bare log does not. Without it, all unrecognised code is the project's."""

    project_modules: frozenset[str] = frozenset()  # full paths of the project's own ELF files
    interpreter_prefix: str | None = None


NO_CONTEXT = Context()


def classify(frame: Frame, context: Context = NO_CONTEXT) -> Frame:
    """The frame with its `origin` and `glue` set."""
    if frame.origin == "python":
        return frame
    function = frame.function or ""
    file = (frame.raw_file or frame.file or "").replace("\\", "/")
    module = (frame.raw_module or frame.module or "").replace("\\", "/")
    rust = is_rust(frame.raw_function or function, file)
    origin = _origin(function, file, module, rust, context)
    glue = origin in ("project", "dependency") and _is_glue(function, file)
    return replace(frame, origin="dependency" if glue else origin, glue=glue)


def _origin(function: str, file: str, module: str, rust: bool, context: Context) -> Origin:
    owner = _module_owner(module, context)
    if owner == "sanitizer" or known.SANITIZER_FUNCTION.match(function):
        return "sanitizer"
    place = _file_owner(file)
    if owner == "project":
        # Only headers and statically linked libraries bring foreign code into a project's module.
        if place == "interpreter" and known.PYTHON_HEADER.search(file):
            return "interpreter"
        if known.SYSTEM_HEADER.search(file) or _is_standard(function, rust):
            return "system"
        if known.CRATE_FILE.search(file):
            return "dependency"
        if not file and function in known.LIBC_FUNCTIONS:
            return "sanitizer"  # clang links its interceptors into the program
        return "interpreter" if not file and known.PYTHON_INLINE.match(function) else "project"
    if place == "sanitizer":
        return place
    if function in known.LIBC_FUNCTIONS and owner != "system" and (not file or place == "system"):
        return "system" if file else "sanitizer"  # clang links its interceptors into the program
    if owner:
        return owner
    if place:
        return place
    if _is_standard(function, rust) or ("/" not in file and known.SYSTEM_FUNCTION.match(function)):
        return "system"
    if _is_interpreter(function, file, module):
        return "interpreter"
    if not (function or file or module):
        return "system"  # generated code, or a library that was unloaded
    return "dependency" if context.project_modules and module else "project"


@lru_cache(maxsize=4096)
def _module_owner(module: str, context: Context) -> Origin | None:
    if not module:
        return None
    name, path = basename(module), posixpath.normpath(module)
    if any(path == posixpath.normpath(own) or module == basename(own) for own in context.project_modules):
        return "project"
    if known.SANITIZER_MODULE.match(name):
        return "sanitizer"
    if known.SYSTEM_MODULE.match(name):
        return "system"
    if known.PYTHON_MODULE.match(name) or "/lib-dynload/" in module:
        return "interpreter"
    prefix = context.interpreter_prefix
    if prefix and path.startswith(prefix.rstrip("/") + "/") and "-packages/" not in path:
        return "interpreter"
    return None


@lru_cache(maxsize=4096)
def _file_owner(file: str) -> Origin | None:
    if known.SANITIZER_FILE.search(file):
        return "sanitizer"
    if known.PYTHON_HEADER.search(file) or known.PYTHON_SOURCE.search(file):
        return "interpreter"
    if known.SYSTEM_HEADER.search(file) or known.LIBC_SOURCE.search(file):
        return "system"
    return None


def _is_standard(function: str, rust: bool) -> bool:
    return bool((known.RUST_STANDARD if rust else known.CXX_STANDARD).match(function))


def _is_interpreter(function: str, file: str, module: str) -> bool:
    """For frames whose paths do not tell: macOS prints bare file names, stripped builds none."""
    if known.PYTHON_INLINE.match(function):
        return True
    name = basename(file)
    in_python_folder = bool(re.search(r"(?:^|/)(?:Objects|Python|Modules|Parser|Programs|Include)/", file))
    if file != name and not in_python_folder:
        return False
    if known.PYTHON_FILE_NAME.fullmatch(name):
        return True
    if file:
        plain = in_python_folder or known.PYTHON_PLAIN_FILE_NAME.fullmatch(name)
        return bool(plain and known.PYTHON_FUNCTION.match(function))
    return not module and bool(known.PYTHON_FUNCTION.match(function))


def _is_glue(function: str, file: str) -> bool:
    if known.TYPE_CASTER.match(function) and "/" in file:
        return bool(known.BINDING_FOLDER.search(file))
    return bool(
        known.GLUE_FUNCTION.match(function)
        or known.GLUE_IN_CRATE.search(function)
        or known.GLUE_FILE.search(file)
    )
