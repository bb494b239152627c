"""The checks that need a further pass over the tests."""

from __future__ import annotations

from collections.abc import Callable

from toolchain.run.coverage import measure_coverage
from toolchain.run.error_paths import fail_each_site
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite
from toolchain.run.references import audit_references
from toolchain.run.references_failing import audit_failing_paths

# After the plain pass, in this order. Each does nothing unless its setting is on.
FURTHER_PASSES: tuple[Callable[[RunFolder, Suite], None], ...] = (
    audit_references,
    fail_each_site,
    audit_failing_paths,
    measure_coverage,
)
