"""`--races`: the calls that the tests made, from two threads on one object."""

from toolchain.checks.calls import summary_rows
from toolchain.checks.model import Check
from toolchain.recipe.check_options import Option

RACES = Option("races", False, "Then make the tests' calls from two threads at once.", recipe="tsan-3.14")
NOT_SHARED = Option(
    "not-shared", tuple[str, ...](), "A class that is documented as for one thread.", "PATTERN"
)

CHECK = Check(
    RACES.key, __name__, (RACES, NOT_SHARED), summary=lambda result: summary_rows("races", result.races)
)
