"""Checks options against what the chosen runtime says it supports."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from toolchain.base.errors import ConfigError, SetupError, suggest
from toolchain.base.files import fingerprint, write_atomic
from toolchain.base.home import store_root
from toolchain.base.process import capture
from toolchain.interpreter import host
from toolchain.interpreter.compilers import Compiler
from toolchain.recipe.options import variable_of
from toolchain.recipe.profiles import Option
from toolchain.recipe.sanitizers import TOOLS

_SANITIZER_OF = {tool: name for name, tool in TOOLS.items()}
_BOOLEANS = ("0", "1", "no", "yes", "false", "true")
_DEEPEST_STACK = 255


class Supported(msgspec.Struct, frozen=True):
    description: str
    default: str


def supported_options(compiler: Compiler, tool: str) -> dict[str, Supported]:
    saved = store_root() / "options" / f"{tool}-{fingerprint(compiler.family, compiler.banner)}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(saved.read_bytes(), type=dict[str, Supported])
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("native") / "options.c", Path(folder, "help")
        compiler.compile(
            "a program that lists the runtime's options",
            f"-fsanitize={_SANITIZER_OF[tool]}",
            source,
            "-o",
            program,
        )
        text = capture([program], env={**host.scrubbed_environment(), variable_of(tool): "help=1"}).stderr
    listed = re.findall(r"^\t(\w+)\n\t\t- (.*?)(?: \(Current Value: (.*)\))?$", text, re.MULTILINE)
    if not listed:
        raise SetupError(
            f"the {tool} runtime of {compiler} does not start", "Run `sanenv doctor`.", details=text[:2000]
        )
    supported = {name: Supported(description, default) for name, description, default in listed}
    write_atomic(saved, msgspec.json.encode(supported))
    return supported


def check_options(options: Iterable[Option], compiler: Compiler) -> None:
    """The runtime passes over a misspelt name in silence, and some bad values make it exit with status 0."""
    for option in options:
        if option.shipped:
            continue
        supported = supported_options(compiler, option.tool)
        if option.name not in supported:
            raise ConfigError(
                f"{option.origin}: the {option.tool} runtime of {compiler} has no option '{option.name}'",
                _home_of(option.name, compiler) or suggest(option.name, supported),
            )
        default, where = supported[option.name].default, f"{option.origin}: {option.name}={option.value}"
        if default in {"true", "false"} and option.value not in _BOOLEANS:
            raise ConfigError(f"{where} is not a switch", f"Write one of: {', '.join(_BOOLEANS)}.")
        is_mode = option.name.startswith("handle_") and option.value in _BOOLEANS
        if re.fullmatch(r"-?\d+|0x\w+", default) and not re.fullmatch(r"-?\d+", option.value) and not is_mode:
            raise ConfigError(f"{where} is not a number", "Write a whole decimal number.")
        if option.name == "malloc_context_size" and int(option.value) > _DEEPEST_STACK:
            raise ConfigError(f"{where} is too deep", f"The most is {_DEEPEST_STACK}.")


def _home_of(name: str, compiler: Compiler) -> str:
    for tool in _SANITIZER_OF:
        with suppress(SetupError):
            if name in supported_options(compiler, tool):
                return f"It belongs in {variable_of(tool)}."
    return ""
