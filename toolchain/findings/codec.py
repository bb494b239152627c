"""findings.json, to and from bytes."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.text import decode as decode_text
from toolchain.findings.grouping.group import ranked
from toolchain.findings.model import SCHEMA, Result

_REMEDY = "Give a findings.json as `sanenv test` or `sanenv report --format json` wrote it."
_SURROGATE = re.compile("[\ud800-\udfff]")
# A CI runner obeys `##[` anywhere in a line, and terminals obey C1 controls.
_ACTIVE = re.compile(r"#(?=#\[)|[\x7f-\x9f]")
_SMALL_VALUE = re.compile(rb'\{\n +"function": .*(?:\n +"\w+": .*)+\n +\}|\[(?:\n +\d+,?)+\n +\]')
_BREAK = re.compile(rb"\n +")


def encode(result: Result) -> bytes:
    """Indented, but with each frame and each list of numbers on one line."""
    return _SMALL_VALUE.sub(lambda match: _BREAK.sub(b" ", match[0]), dump_json(result))


def dump_json(value: object) -> bytes:
    try:
        data = msgspec.json.encode(value)
    except UnicodeEncodeError:  # a path or test id that is not UTF-8
        data = msgspec.json.encode(_without_surrogates(msgspec.to_builtins(value)))
    text = msgspec.json.format(data, indent=1).decode()
    return (_ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n").encode()


def decode(data: bytes, source: str) -> Result:
    text = decode_text(data)
    try:
        document = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode()[: int(byte[1]) if byte else None].count(b"\n") + 1
        raise ConfigError(f"{source}:{line}: not valid JSON: {error}", _REMEDY) from error
    if not isinstance(document, dict) or "findings" not in document or "schema" not in document:
        raise ConfigError(f"{source}: not a findings.json: it lacks 'schema' or 'findings'", _REMEDY)
    schema = document["schema"]
    if isinstance(schema, int) and schema > SCHEMA:
        message = f"{source}: written in format {schema}, but this sanenv reads only format {SCHEMA}"
        raise ConfigError(message, "Upgrade sanenv.")
    try:
        return ranked(msgspec.convert(document, Result))
    except msgspec.ValidationError as error:
        raise ConfigError(f"{source}: not a valid findings.json: {error}", _REMEDY) from error


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item) for item in value]
    return value
