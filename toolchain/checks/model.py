"""What a check declares. Every command reads this, so a check's `__init__.py` imports little; work.py has the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from toolchain.recipe.check_options import Option

if TYPE_CHECKING:
    from toolchain.checks.work import Work
    from toolchain.findings.model import Result


class Kind(NamedTuple):
    """A kind of finding that the sanitizers have no name for. A suppression rule of the type `python` hides one."""

    meaning: str
    hint: str = ""
    before_type: str = ""  # the word that joins the kind to the object's type in a title


class Check(NamedTuple):
    name: str  # a finding's `check`, and its main flag
    package: str  # its folder, whose work.py has `WORK`
    options: tuple[Option[Any], ...]
    kinds: Mapping[str, Kind] = {}
    summary: Callable[[Result], Iterable[tuple[str, str]]] = lambda result: ()  # labelled lines

    @property
    def work(self) -> Work:
        work: Work = import_module(f"{self.package}.work").WORK
        return work
