"""Option profiles: shipped ones, the project's, and the user's own *_OPTIONS on top."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from toolchain.base.errors import ConfigError, suggest
from toolchain.base.files import read_toml
from toolchain.recipe.model import Recipe
from toolchain.recipe.options import TOOLS, format_options, parse_options, variable_of
from toolchain.recipe.settings import Settings
from toolchain.recipe.tables import Table, convert, tidy_keys

Phase = Literal["build", "test"]
Options = str | dict[str, str | int | bool]

_SHIPPED = Path(__file__).with_name("profiles.toml")
_OFF = {"0", "no", "false"}

# Changing one of these would lose reports, or make them unreadable.
_MANAGED = {
    *("log_path", "log_exe_name", "log_suffix", "log_to_syslog", "exitcode", "abort_on_error", "color"),
    *("print_summary", "print_suppressions", "stack_trace_format", "symbolize", "symbolize_vs_style"),
    *("strip_path_prefix", "report_objects", "max_leaks", "leak_check_at_exit", "start_deactivated", "help"),
    *("poison_heap", "report_bugs", "use_poisoned", "use_unaligned", "silence_unsigned_overflow"),
}
# Switching one of these off is the user's choice, and the summary says so.
_CHECKS = {
    "detect_stack_use_after_return": "use after return",
    "detect_container_overflow": "container overflows",
    "detect_odr_violation": "ODR violations",
    "alloc_dealloc_mismatch": "new/delete mismatches",
    "new_delete_type_mismatch": "deletes of the wrong size",
    "report_globals": "overflows of globals",
    "poison_partial": "overflows of under 8 bytes",
    "replace_str": "libc's string functions",
    "replace_intrin": "memcpy, memmove and memset",
    "intercept_intrin": "memcpy, memmove and memset",
    "allow_user_poisoning": "memory poisoned by the program",
    "quarantine_size_mb": "use after free",
    "handle_segv": "crashes in child processes",
    "detect_deadlocks": "lock order",
    "report_atomic_races": "races with atomics",
}


class BuildOptions(Table, frozen=True):
    asan: Options = ""
    lsan: Options = ""
    ubsan: Options = ""
    tsan: Options = ""


class Profile(BuildOptions, frozen=True):
    description: str = ""
    extend: tuple[str, ...] | str = ()
    build: BuildOptions = BuildOptions()
    python_frames: bool | None = None
    fail_import_leaks: bool | None = None
    check_runner: bool | None = None
    timeouts: bool | None = None


class Option(msgspec.Struct, frozen=True, kw_only=True):
    tool: str
    name: str
    value: str
    origin: str
    shipped: bool = False  # so known to be spelt right


class Resolved(msgspec.Struct, frozen=True, kw_only=True):
    """The options in force in one phase."""

    options: tuple[Option, ...]
    python_frames: bool = True
    fail_import_leaks: bool = False
    check_runner: bool = False
    timeouts: bool = True
    suppressions: tuple[Path, ...] = ()  # files named in options; sanenv applies them, so that it can count
    notes: tuple[str, ...] = ()

    @property
    def detects_leaks(self) -> bool:
        return not any(option.name == "detect_leaks" and option.value in _OFF for option in self.options)

    @property
    def halts_on_error(self) -> bool:
        """Otherwise the probe ends a process after a report of ASan's, unless that corrupted nothing."""
        values = [
            option.value for option in self.options if (option.tool, option.name) == ("asan", "halt_on_error")
        ]
        return self.waits_for_debugger or values[-1:] != ["0"]

    @property
    def waits_for_debugger(self) -> bool:
        return any(option.name == "sleep_before_dying" and option.value != "0" for option in self.options)

    def variables(self, managed: Mapping[str, Mapping[str, str]] | None = None) -> dict[str, str]:
        texts = {
            variable_of(tool): format_options(
                {option.name: option.value for option in self.options if option.tool == tool}
                | dict((managed or {}).get(tool, {}))
            )
            for tool in TOOLS
        }
        return {name: text for name, text in texts.items() if text}


def purposes() -> dict[str, str]:
    known: dict[str, str] = read_toml(_SHIPPED)["purposes"]
    return known


def known_profiles(settings: Settings) -> dict[str, tuple[Profile, str]]:
    """Each profile, with the file it is in; that is empty for shipped ones."""
    profiles = {}
    for tables, source in (
        (read_toml(_SHIPPED)["profiles"], ""),
        (settings.values.profiles, settings.source),
    ):
        for name, table in tables.items():
            prefix = f"profiles.{name}."
            if name.lower() in profiles:
                raise ConfigError(
                    f"{source}: profiles.{name} is a shipped profile", "Pick another name, and extend it."
                )
            tidy = tidy_keys(table, Profile, source, prefix)
            tidy["build"] = tidy_keys(tidy.get("build", {}), BuildOptions, source, f"{prefix}build.")
            profiles[name.lower()] = convert(tidy, Profile, source, prefix), source
    return profiles


def resolve_profiles(settings: Settings, recipe: Recipe, phase: Phase = "test") -> Resolved:
    known = known_profiles(settings)
    chosen = ["default", *recipe.profile, *settings.values.profile]
    names = dict.fromkeys(name for top in chosen for name in _with_ancestors(top.lower(), known, ()))
    given: list[Option] = []
    switches: dict[str, Any] = {}
    for name in names:
        profile, source = known[name]
        origin = f"profile {name}" + (f" in {source}" if source else "")
        for tool in TOOLS:
            table = getattr(profile.build if phase == "build" else profile, tool)
            given += _options(tool, table, origin, shipped=not source)
        for switch in ("python_frames", "fail_import_leaks", "check_runner", "timeouts"):
            if getattr(profile, switch) is not None:
                switches[switch] = getattr(profile, switch)
    if phase == "test":
        for variables, where in ((settings.values.environment, f" in {settings.source}"), (os.environ, "")):
            if "SANENV_SESSION" not in variables:  # inside `sanenv env` they are sanenv's own
                given += _from_variables(variables, where)
    return _vetted(given, switches, settings.project)


def vet_variables(variables: Mapping[str, str], where: str, folder: Path) -> Resolved:
    """The *SAN_OPTIONS among `variables` alone. `where` follows a variable's name in messages."""
    return _vetted(_from_variables(variables, where), {}, folder)


def _from_variables(variables: Mapping[str, str], where: str) -> Iterator[Option]:
    for tool in TOOLS:
        yield from _options(tool, variables.get(variable_of(tool), ""), variable_of(tool) + where)


def _with_ancestors(
    name: str, known: dict[str, tuple[Profile, str]], below: tuple[str, ...]
) -> Iterator[str]:
    where = f"{known[below[-1]][1]}: profiles.{below[-1]}.extend: " if below else ""
    if name not in known:
        raise ConfigError(f"{where}unknown profile '{name}'", suggest(name, known))
    if name in below:
        raise ConfigError(f"{where}a cycle, {' -> '.join([*below, name])}", "Remove one extend.")
    parents = known[name][0].extend
    for parent in [parents] if isinstance(parents, str) else parents:
        yield from _with_ancestors(parent.lower(), known, (*below, name))
    yield name


def _options(tool: str, table: Options, origin: str, *, shipped: bool = False) -> list[Option]:
    values = parse_options(table, origin) if isinstance(table, str) else table
    return [
        Option(
            tool=tool,
            name=name,
            value=str(int(value) if isinstance(value, bool) else value),
            origin=origin,
            shipped=shipped,
        )
        for name, value in values.items()
    ]


def _vetted(given: Iterable[Option], switches: dict[str, Any], project: Path) -> Resolved:
    final: dict[tuple[str, str], Option] = {}
    files, notes = [], []
    for option in given:
        setting = f"{option.name}={option.value} from {option.origin}"
        too_shallow = (
            option.name == "malloc_context_size" and option.value.isdigit() and int(option.value) < 8
        )
        if option.name == "suppressions":
            files += [project / option.value] if option.value else []
        elif not option.shipped and (option.name in _MANAGED or too_shallow):
            notes.append(f"ignored {setting}: it would hide or garble reports")
        else:
            # ASan and LSan share one set of values, so the later one must win whichever variable holds it.
            final["asan" if option.tool == "lsan" else option.tool, option.name] = option
    for option in final.values():
        if option.name in _CHECKS and option.value in _OFF and not option.shipped:
            notes.append(
                f"not checked: {_CHECKS[option.name]} ({option.name}={option.value} from {option.origin})"
            )
        if option.name == "detect_leaks" and option.value in _OFF:
            notes.append(f"not checked: leaks (detect_leaks={option.value} from {option.origin})")
    return Resolved(options=tuple(final.values()), suppressions=tuple(files), notes=tuple(notes), **switches)
