"""With `--since`, finds the tests that reach the changed code. The other checks ask focus.py what to try."""

from toolchain.checks.model import Check
from toolchain.history import SINCE

CHECK = Check(SINCE.key, __name__, (SINCE,))
