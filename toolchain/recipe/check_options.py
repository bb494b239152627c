"""A setting that a check declares: one key of the settings file, one SANENV_ variable and, with `help`, one flag."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

T = TypeVar("T", bool, int, float, str, tuple[str, ...])


class _HasValues(Protocol):
    @property
    def values(self) -> object: ...


@dataclass(frozen=True)
class Option(Generic[T]):
    key: str
    default: T  # which switches it off, and gives its type
    help: str = ""
    metavar: str | None = None
    is_path: bool = False
    implies: tuple[str, ...] = ()  # switches that it turns on
    recipe: str = ""  # the one that it chooses, unless the user has chosen

    @property
    def field(self) -> str:
        return self.key.replace("-", "_")

    def of(self, settings: _HasValues) -> T:
        return getattr(settings.values, self.field, self.default)
