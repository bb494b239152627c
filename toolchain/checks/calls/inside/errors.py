"""The two exceptions that are findings."""

from ....probe import _native, process
from ....probe.calls.native import native


def fault_in(error: BaseException) -> str:
    """The kind of finding that it is, if any."""
    if error.args[:1] and type(error.args[0]) is str and error.args[0] == "capacity overflow":
        return ""  # how Rust refuses an allocation
    return (
        "system-error" if type(error) is SystemError else "panic" * (type(error).__name__ == "PanicException")
    )


def is_own(module: str) -> bool:
    return _native.real_path(module).startswith(process.config.project_modules)


def note_every_error(kind: type[Exception] = Exception) -> None:
    """Slow. An exception that was left set leads back to the call whose failure was ignored."""
    if kind is not SystemError:
        native.note_errors_of(kind)
        for subclass in kind.__subclasses__():
            note_every_error(subclass)


def system_error_stack(message: str = "") -> tuple[tuple[str, int], ...]:
    """Of the last one, or of the exception that it says was left set; if the project's code was running then."""
    noted = native.error_stack("with an exception set" in message)
    stack = tuple(call for call in noted if "/_sanenv_probe/" not in call[0])
    return stack if any(is_own(module) for module, _ in stack if module) else ()
