"""The functions of the C files beside this one."""

import os
from binascii import crc32
from io import FileIO

from ....probe import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Protocol

    from .events import Address, Argument

    class Native(Protocol):
        def find_sites_in(self, path: bytes, name_hash: int, /) -> None: ...
        def intercept_calls(self, path: bytes, with_malloc: bool, /) -> None: ...
        def note_sites(self) -> None: ...
        def take_sites(self) -> dict[int, int] | None: ...
        def describe_site(self, index: int, /) -> tuple[str, str, tuple[Address, ...]]: ...
        def argument_of_site(self, index: int, /) -> Argument | None: ...
        def fail_site(self, site: int, pipe: int, /) -> None: ...
        def spare_site(self) -> bool: ...
        def check_every_result(self, on: bool, /) -> None: ...
        def watch_reports(self) -> None: ...
        def end_at_first_report(self) -> None: ...
        def read_debug_information(self) -> None: ...
        def complaint(self) -> str: ...
        def unreleased_buffer(self) -> tuple[Address, ...]: ...
        def replace_argument(
            self, frame: FrameType, slot: int, change: Callable[[object], object], /
        ) -> None: ...


native: "Native" = _native  # type: ignore[assignment]


def watch_module(path: str) -> None:
    """`path` is the name that a module of the project was loaded by."""
    name = os.fsencode(_native.real_path(path)).split(b"/")[-2:]  # the same in every checkout
    native.find_sites_in(os.fsencode(path), crc32(b"/".join(name)))
    native.intercept_calls(os.fsencode(path), not _is_rust(path))


def _is_rust(path: str) -> bool:
    """Rust aborts, by design, when malloc fails."""
    with FileIO(path) as module:
        return b"__rust_alloc" in module.readall()
