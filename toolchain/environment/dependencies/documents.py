"""A project's TOML, INI and Python files, read without running or trusting them."""

from __future__ import annotations

import ast
import configparser
import warnings
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.files import read_text, read_toml

Words = str | list[str]


class Table(msgspec.Struct, frozen=True):
    """A TOML table that knows where it stands, so that a value of the wrong shape is named."""

    file: Path
    content: dict[str, Any]
    prefix: str = ""

    def __bool__(self) -> bool:
        return bool(self.content)

    def get(self, key: str, shape: Any, default: Any = ()) -> Any:
        try:
            return msgspec.convert(self.content[key], shape) if key in self.content else default
        except msgspec.ValidationError as error:
            problem = str(error).partition(" - at ")[0].replace("object", "table")
            raise ConfigError(f"{self.file}: {self.prefix}{key}: {problem}", "Correct that value.") from error

    def table(self, key: str, *deeper: str) -> Table:
        inner = Table(self.file, self.get(key, dict[str, Any], {}), f"{self.prefix}{key}.")
        return inner.table(*deeper) if deeper else inner

    def tables(self, key: str) -> list[Table]:
        return [Table(self.file, one, f"{self.prefix}{key}.") for one in self.get(key, list[dict[str, Any]])]


def toml_file(path: Path) -> Table:
    return Table(path, read_toml(path) if path.is_file() else {})


def read_pyproject(folder: Path) -> dict[str, Any]:
    """The keys that packaging standards define can be used without a further look at their types."""
    document = toml_file(folder / "pyproject.toml")
    project, system = document.table("project"), document.table("build-system")
    for table, key, shape in (
        (document, "tool", dict[str, Any]),
        (document, "dependency-groups", dict[str, Any]),
        (project, "name", str),
        (project, "dynamic", list[str]),
        (project, "dependencies", list[str]),
        (project, "optional-dependencies", dict[str, list[str]]),
        (system, "requires", list[str]),
        (system, "build-backend", str),
        (system, "backend-path", list[str]),
    ):
        table.get(key, shape)
    return document.content


def ini_file(path: Path, text: str | None = None) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text or (read_text(path) if path.is_file() else ""), path.name)
    except configparser.Error as error:
        raise ConfigError(f"{path}: {' '.join(error.message.split())}", "Mend that line.") from error
    return parser


class Script:
    """setup.py or noxfile.py. Only what is spelt out there is known."""

    def __init__(self, path: Path) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about its escape sequences
                self.tree = ast.parse(read_text(path) if path.is_file() else "")
        except (SyntaxError, ValueError) as error:
            raise ConfigError(f"{path}: {error}", "Mend that line.") from error
        self._constants = {
            target.id: statement.value
            for statement in self.tree.body
            if isinstance(statement, ast.Assign)
            for target in statement.targets
            if isinstance(target, ast.Name)
        }

    def words(self, node: ast.expr, within: tuple[str, ...] = ()) -> list[str]:
        """The text in an expression, flattened. An empty word stands for what only a run could tell."""
        match node:
            case ast.Constant(value=str(text)):
                return [text]
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return [word for part in parts for word in self.words(part, within)]
            case ast.Starred(value=inner):
                return self.words(inner, within)
            case ast.BinOp(op=ast.Add(), left=ast.List()) | ast.BinOp(op=ast.Add(), right=ast.List()):
                return self.words(node.left, within) + self.words(node.right, within)
            case ast.Name(id=name) if name in self._constants and name not in within:
                return self.words(self._constants[name], (*within, name))
        return [""]
