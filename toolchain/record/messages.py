"""Turns the probe's lines of JSON back into the protocol's types."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypedDict, TypeVar, get_type_hints

import msgspec

from toolchain.probe.protocol import Message

M = TypeVar("M", bound=Message)


def parse_line(line: bytes) -> dict[str, Any]:
    """Raises ValueError. msgspec would refuse the lone surrogates of a file name that is not UTF-8."""
    fields = json.loads(line.decode("utf-8", "surrogateescape"), strict=False)
    if not isinstance(fields, dict):
        raise ValueError("not an object")
    return fields


def typed(kind: type[M], fields: object) -> M:
    """Raises ValueError if a field is missing or of the wrong type."""
    shape, required = _shape(kind)  # type: ignore[arg-type]
    checked = msgspec.convert(fields, shape, dec_hook=_nested)
    if missing := required - checked.keys():
        raise ValueError(f"{kind.__name__} lacks {min(missing)}")
    return kind(**checked)


def _nested(kind: type[Any], fields: object) -> object:
    return fields if kind is object else typed(kind, fields)  # the protocol's Any is `object`


@cache
def _shape(kind: type[Message]) -> tuple[Any, frozenset[str]]:
    hints = get_type_hints(kind)
    make: Callable[..., Any] = TypedDict  # type: ignore[assignment]
    return make(kind.__name__, hints, total=False), frozenset(
        name for name in hints if not hasattr(kind, name)
    )
