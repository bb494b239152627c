"""The entry point: finds commands lazily, and turns errors into messages and exit codes."""

from __future__ import annotations

import atexit
import errno
import gc
import importlib
import io
import os
import signal
import sys
from typing import NoReturn

import click

from toolchain import __version__
from toolchain.base.console import say
from toolchain.base.errors import Exit, SanenvError, suggest
from toolchain.base.text import inert

COMMANDS = (
    "test", "rerun", "debug", "reproduce", "bisect", "build", "run", "env", "report", "suppress",
    "recipe", "profile", "cache", "ci", "doctor",
)  # fmt: skip

_SYSTEM_REMEDIES = {
    errno.ENOSPC: "Free some space (`sanenv cache prune`), or move the store with SANENV_HOME.",
    errno.EDQUOT: "Free some space (`sanenv cache prune`), or move the store with SANENV_HOME.",
    errno.EROFS: "Choose writable places: SANENV_HOME for the store, --out for results.",
    errno.EACCES: "Choose writable places: SANENV_HOME for the store, --out for results.",
}


class _LazyGroup(click.Group):
    """Each command is the `command` of the module that has its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command '{cmd_name}'. {suggest(cmd_name, COMMANDS)}")
        command: click.Command = importlib.import_module(f"toolchain.cli.{cmd_name}").command
        return command


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="sanenv")
def cli() -> None:
    """Test native Python extensions under sanitizers.

    \b
    Example:
      sanenv test
    \b
    Exit codes: 0 checked and clean, 1 findings, 2 wrong usage, 3 could not check,
    4 tests failed without a finding, 130 interrupted.
    """


def _show(error: SanenvError) -> None:
    if error.details:
        print(inert(error.details.rstrip()), file=sys.stderr)
    say(f"error: {error.message}")
    if error.remedy:
        print(inert(f"  {error.remedy}"), file=sys.stderr)


def main() -> NoReturn:
    gc.set_threshold(100_000)  # imports and parsing make many objects, and little garbage
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(cli.main(prog_name="sanenv", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(Exit.USAGE)
    except (click.Abort, KeyboardInterrupt):
        say("interrupted")
        sys.exit(Exit.INTERRUPTED)
    except SanenvError as error:
        _show(error)
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        _show(SanenvError(f"{place}{error.strerror or error}", _SYSTEM_REMEDIES.get(error.errno or 0, "")))
        sys.exit(Exit.UNCHECKED)
    except Exception:
        # Python's own status for this would be 1, which means "findings".
        sys.excepthook(*sys.exc_info())
        say("error: this is a bug in sanenv; nothing was checked")
        sys.exit(Exit.UNCHECKED)
