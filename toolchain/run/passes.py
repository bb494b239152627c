"""The checks that need a further pass over the tests."""

from __future__ import annotations

from collections.abc import Callable

from toolchain.run.coverage import measure_coverage
from toolchain.run.error_paths import fail_each_site
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite

# After the plain pass, in this order. Each does nothing unless its setting is on.
FURTHER_PASSES: tuple[Callable[[RunFolder, Suite], None], ...] = (fail_each_site, measure_coverage)
