"""The two exceptions that are findings."""

from ....probe import _native, process
from ....probe.calls.native import native


def message_of(error: BaseException) -> str:
    """Its arguments may be a trial's own objects, whose methods must not run now."""
    first = next(tuple.__iter__(vars(BaseException)["args"].__get__(error)), "")
    return first if type(first) is str else ""


def fault_in(error: BaseException) -> str:
    """The kind of finding that it is, if any."""
    if message_of(error) == "capacity overflow":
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
