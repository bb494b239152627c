"""Rewrites the places where an installed CPython remembers its prefix. It can be moved any number of times."""

from __future__ import annotations

import ast
import json
import os
import pprint
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from toolchain.base.files import remove_tree, write_atomic

# Both a shell command and a Python string. A #! line can hold neither spaces nor a long path.
_LAUNCHER = Path(__file__).with_name("shell") / "launcher.txt"


def relocate(tree: Path, old: str, new: str) -> None:
    """Make the installation now in `tree`, which was made for `old`, right for `new`."""
    for path, text in _texts(tree, "lib/python3*/_sysconfigdata_*.py"):
        variables = ast.literal_eval(text.partition("build_time_vars =")[2].strip())
        write_atomic(path, f"build_time_vars = {pprint.pformat(_moved_data(variables, old, new))}\n")
    for path, text in _texts(tree, "lib/python3*/_sysconfig_vars_*.json", "lib/python3*/build-details.json"):
        write_atomic(path, json.dumps(_moved_data(json.loads(text), old, new), indent=2) + "\n")
    for path, text in _texts(tree, "lib/python3*/config-*/Makefile"):
        write_atomic(path, _moved(text, _for_make(old), _for_make(new)))
    for path, text in _texts(tree, "lib/pkgconfig/*.pc"):
        write_atomic(path, _moved_pkg_config(text, old, new))
    for path, text in _texts(tree, "bin/python3*-config"):
        write_atomic(path, _moved_python_config(text, old, new))
    for path, text in _texts(tree, "bin/*", "lib/python3*/config-*/*.py"):
        if shebang := re.match(rf"#!{re.escape(old)}/(bin/\S+)\n", text):
            python = os.path.relpath(tree / shebang[1], path.parent)
            write_atomic(path, _LAUNCHER.read_text().format(python=python) + text[shebang.end() :])
    for stale in tree.glob("lib/python3*/__pycache__/_sysconfigdata_*"):
        remove_tree(stale)


def _texts(tree: Path, *patterns: str) -> Iterator[tuple[Path, str]]:
    for path in [path for pattern in patterns for path in tree.glob(pattern)]:
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            if not content.startswith(b"\x7fELF"):
                yield path, content.decode("utf-8", "surrogateescape")


def _moved(text: str, old: str, new: str) -> str:
    # python-build adds these two flags for libraries that it builds on macOS; here they only break on spaces.
    return re.sub(rf"-[IL]{re.escape(old)}/(include|lib)(?![\w/]) ?", "", text).replace(old, new)


def _moved_data(value: object, old: str, new: str, name: str = "") -> object:
    if isinstance(value, dict):
        return {key: _moved_data(item, old, new, key) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if name == "CONFIG_ARGS":  # words in single quotes
        return _moved(value, old.replace("'", r"'\''"), new.replace("'", r"'\''"))
    return _moved(value, old, new)


def _for_make(path: str) -> str:
    return path.replace("$", "$$").replace("#", r"\#")


def _moved_pkg_config(text: str, old: str, new: str) -> str:
    """The flags are quoted, not the variables: --cflags comes out escaped and --variable as it is."""
    text = _moved(re.sub(r"(?m)^prefix=.*", "prefix=", text), old, "${prefix}")
    text = re.sub(r"(-[IL])(\$\{\w+\}\S*)", r'\1"\2"', text)
    return _assign(text, "prefix", re.sub(r'([#"\\])', r"\\\1", new))


def _moved_python_config(text: str, old: str, new: str) -> str:
    """CPython's script finds its prefix with unquoted words and sed. This one is told."""
    if "\nprefix_in_flags=" not in text:
        text = re.sub(r"(?ms)^# Returns the actual prefix.*?^}\n\n", "", _moved(text, old, "${prefix}"))
        text = re.sub(r"(?m)^# Use sed to fix paths.*\n(#.*\n)*", "", text)
        text = re.sub(r'(?m)^(\w+)=\$\(echo ("[^"]*") \| sed .*', r"\1=\2", text)
        text = re.sub(r'(?m)^(includedir|libdir)="\$\{(exec_)?prefix\}', r'\1="${prefix_in_flags}', text)
        text = text.replace('"-L$LIBPL"', '"-L$prefix_in_flags${LIBPL#"$prefix"}"')
        text = re.sub(r'(?m)^( +)echo "', r"""\1printf '%s\\n' """ + '"', text)
        text = _assign(text, "prefix", "$prefix_real\nprefix_in_flags=")
    escaped = re.sub(r"([^\w./+@:,=-])", r"\\\1", new)  # as pkg-config does, for make and eval
    return _assign(_assign(text, "prefix_real", shlex.quote(new)), "prefix_in_flags", shlex.quote(escaped))


def _assign(text: str, name: str, value: str) -> str:
    return re.sub(rf"(?m)^{name}=.*", lambda _: f"{name}={value}", text, count=1)
