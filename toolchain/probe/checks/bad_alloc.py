"""Lets a `new` that cannot be met throw std::bad_alloc, as it does outside. The runtimes end the process instead."""

from .. import _native
from . import Check


class BadAlloc(Check):
    def module_loaded(self, path: str, is_own: bool) -> None:
        _native.let_new_throw(path)


def check(options: object) -> Check:
    return BadAlloc()
