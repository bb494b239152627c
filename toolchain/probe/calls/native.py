"""What the C files of this folder, and trials/containment.c, add to `_native`."""

from .. import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

native: "Any" = _native
