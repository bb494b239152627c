"""`--coverage`: which lines of the project's native code ran."""

from toolchain.checks.coverage.summary import summary
from toolchain.checks.model import Check
from toolchain.recipe.check_options import Option

COVERAGE = Option("coverage", False, "Show which lines of native code ran.")
CHECK = Check("coverage", __name__, (COVERAGE,), summary=summary)
