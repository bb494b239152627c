"""The two exceptions that are findings."""

from ....probe import _native, process
from ....probe.calls.native import native


def fault_in(error: BaseException) -> str:
    """The kind of finding that it is, if any."""
    return (
        "system-error" if type(error) is SystemError else "panic" * (type(error).__name__ == "PanicException")
    )


def is_own(module: str) -> bool:
    return _native.real_path(module).startswith(process.config.project_modules)


def system_error_stack() -> tuple[tuple[str, int], ...]:
    """Of the last one, if the project's code was running when it was made."""
    stack = tuple(call for call in native.system_error_stack() if "/_sanenv_probe/" not in call[0])
    return stack if any(is_own(module) for module, _ in stack if module) else ()
