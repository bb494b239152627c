"""Starts the interpreter again where its environment would blind the run: a runtime reads that only once."""

import os
import sys

from .protocol import Config

_SAVED = "SANENV_GIVEN_"


def restore_environment() -> bool:
    """After a restart the tested code, and its children, see the variables that it was really given."""
    saved = [name for name in os.environ if name.startswith(_SAVED)]
    for name in saved:
        if value := os.environ.pop(name):
            os.environ[name.removeprefix(_SAVED)] = value[1:]
        else:
            os.environ.pop(name.removeprefix(_SAVED), None)
    return bool(saved)


def foreign_options(config: Config) -> dict[str, str]:
    """What was put in place of sanenv's options, or beside them."""
    given = {name: os.environ.get(name, "") for name in config.options}
    return {
        name: text.replace(config.options[name], "")
        for name, text in given.items()
        if text != config.options[name]
    }


def restart_if_needed(config: Config | None, preload: list[str]) -> None:
    changed = {}
    if config and (foreign := foreign_options(config)):
        changed = {
            name: f"{ours}:{foreign.get(name, '')}:{config.insisted[name]}"
            for name, ours in config.options.items()
        }
    if preload:  # a stock interpreter has no runtime of its own
        options = changed.get("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", ""))
        changed |= {
            "LD_PRELOAD": " ".join([*preload, os.environ.get("LD_PRELOAD", "")]).strip(),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:leak_check_at_exit=0:{options}",
            "PYTHONMALLOC": "malloc",
        }
    if changed and _can_restart():
        saved = {_SAVED + name: f"={os.environ[name]}" if name in os.environ else "" for name in changed}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, **changed, **saved})


def _can_restart() -> bool:
    """Neither a program that embeds Python can, nor a subinterpreter."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            is_first = b"/_sanenv_probe/probe/_native" not in maps.read()
        return is_first and bool(sys.orig_argv) and os.path.samefile("/proc/self/exe", sys.executable)
    except OSError:
        return False
