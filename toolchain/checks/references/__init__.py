"""`--references`: finds counts that drift on objects that stay reachable. `--deep` adds rules about exceptions."""

from toolchain.checks.error_paths import ERROR_PATHS
from toolchain.checks.model import Check, Kind
from toolchain.recipe.check_options import Option

REFERENCES = Option("references", False, "Then audit the reference counts.")
DEEP = Option(
    "deep", False, "Both, and slower checks of the C API's rules.", implies=(ERROR_PATHS.key, REFERENCES.key)
)

_KINDS = {
    "surplus-reference": Kind(
        "A reference to a Python object was taken, and never released.",
        "Release it on every path, or do not take it.",
        before_type="to",
    ),
    "missing-reference": Kind(
        "A reference to a Python object was released or handed out without being owned.",
        "Take a reference (Py_NewRef) before returning, storing or releasing a borrowed one.",
        before_type="to",
    ),
    "exception-lost": Kind("A finalizer cleared or replaced the exception that was pending."),
    "call-with-exception": Kind("The C API was called while an exception was pending."),
}

CHECK = Check(REFERENCES.key, __name__, (REFERENCES, DEEP), _KINDS)
