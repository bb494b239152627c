"""After an edit that only the compiler can see, repeats the commands that it bears on, without the back end."""

from __future__ import annotations

import base64
import csv
import io
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec

from toolchain.base.console import Update, say, step
from toolchain.base.errors import SetupError
from toolchain.base.files import remove_tree, write_atomic
from toolchain.base.process import run_logged
from toolchain.environment import tree
from toolchain.environment.building.inputs import Inputs, add_inputs, script_texts
from toolchain.environment.building.progress import describe_work
from toolchain.environment.compilers.record import BuildRecord, Event
from toolchain.environment.compilers.stack_switching import switches_stacks
from toolchain.environment.model import Built, Workspace
from toolchain.environment.venvs.venv import Venv
from toolchain.interpreter import host
from toolchain.interpreter.ccache import ccache_environment

_GENERATED = re.compile(
    rb"(?im)do not (edit|modify)|(auto-?|automatically )generated|\[clinic input\]"
    rb"|(^\W*|(file|header|code) (is |was |has been )?)generated\b"
)
_COMPARES_TIMES = re.compile(rb"getmtime|st_mtime|\bnewer(_\w+)?\(| -[no]t |[\"']g?make[\"' ]")
_HEADING_BYTES = 2048
_IN_PARALLEL = 'printf "%s\\0" "$@" | xargs -0 -n 1 -P "$0" bash'


class _Unusual(Exception):
    """Why only the project's own build can be trusted with this edit."""


class _Plan(msgspec.Struct, frozen=True, kw_only=True):
    compilations: list[Event]
    links: dict[Event, list[str]]  # with the places of each one's module, relative to site-packages
    listing: Path  # the RECORD of the installed project


def replay(workspace: Workspace, built: Built, inputs: Inputs, edited: Collection[str]) -> Inputs | None:
    """`edited` are in the copy already. None if it takes a build, which can start from whatever is left here."""
    record = BuildRecord(workspace.folder / "work")
    try:
        _check_sources(workspace, built, record, inputs, edited)
        plan = _plan(workspace, built, record, edited)
        with step("compiling the edit") as update:
            links = _repeat(workspace, record, plan, update)
            remove_tree(workspace.folder / "work" / "wheel")  # it holds the old modules
            _install(plan, links)
    except (_Unusual, OSError) as reason:
        say(f"this edit takes the project's own build: {reason}")
        return None
    return add_inputs(workspace, inputs, plan.compilations)


def _check_sources(
    workspace: Workspace, built: Built, record: BuildRecord, inputs: Inputs, edited: Collection[str]
) -> None:
    culprit = os.fsdecode(record.switches_stacks.read_bytes())
    for name in edited:
        code = tree.read_unnoticed(workspace.copy / name)
        if switches_stacks(code, host.architecture()) or (culprit and name.endswith(culprit)):
            raise _Unusual(f"{name} decides whether local variables are checked")
    # A generator that goes by timestamps has read nothing while its output, kept with the sources, was current.
    if _COMPARES_TIMES.search(script_texts(workspace, inputs, set(built.files))):
        raise _Unusual("its scripts go by timestamps")
    for name in sorted(inputs.compiled):
        if (path := workspace.root / name).is_file():
            with path.open("rb") as stream:
                if _GENERATED.search(stream.read(_HEADING_BYTES)):
                    raise _Unusual(f"{name} is generated")


def _plan(workspace: Workspace, built: Built, record: BuildRecord, edited: Collection[str]) -> _Plan:
    compilations = record.readers_of({os.path.realpath(workspace.copy / name) for name in edited})
    objects = {os.path.realpath(event.path(event.output)) for event in compilations}
    if len(objects) != len(compilations):
        raise _Unusual("an object is compiled in two ways")
    for path in objects:
        if not os.path.exists(path):
            raise _Unusual("its objects were not kept")
        if os.stat(path).st_atime_ns:
            raise _Unusual(f"{os.path.basename(path)} is not only linked into modules")
    listing, places = _installed_modules(workspace, built, record)
    links, unlinked = {}, set(objects)
    for link in record.latest("linked"):
        if used := objects.intersection(os.path.realpath(path) for path in link.traced() if path):
            _check_link(link, record, places)
            links[link] = places[link]
            unlinked -= used
    if unlinked or not links:
        raise _Unusual("it is not linked straight into a module")
    return _Plan(compilations=compilations, links=links, listing=listing)


def _installed_modules(
    workspace: Workspace, built: Built, record: BuildRecord
) -> tuple[Path, dict[Event, list[str]]]:
    """Each module of the project has to be, byte for byte, what one link made."""
    venv = Venv(workspace, workspace.venv)
    if len(built.own_packages) != 1:
        raise _Unusual("no wheel was built")
    listing, site = venv.distributions()[built.own_packages[0]] / "RECORD", venv.site_packages.resolve()
    modules = {os.path.relpath(path, site) for path in built.modules}
    digests = {link: _digest(link) for link in record.latest("linked")}
    places: dict[Event, list[str]] = {}
    for name, digest, _ in _rows(listing):
        if name in modules:
            makers = [link for link in digests if digest and digests[link] == digest]
            if len(makers) != 1:
                raise _Unusual(f"{name} is not as the linker left it")
            places.setdefault(makers[0], []).append(name)
    return listing, places


def _check_link(link: Event, record: BuildRecord, places: Collection[Event]) -> None:
    output, name = Path(link.path(link.output)), os.path.basename(link.output)
    if link not in places:
        raise _Unusual(f"{name} is not installed as the linker left it")
    # A program of the build may have used a plain library, and so may its Python a module.
    if b"\0PyInit" not in output.read_bytes() or name in record.loaded():
        raise _Unusual(f"the build itself may use {name}")
    linked = os.stat(link.command).st_mtime_ns
    if not all(path and os.stat(path).st_mtime_ns <= linked for path in link.traced()):
        raise _Unusual(f"what {name} was linked from has changed since")


def _repeat(workspace: Workspace, record: BuildRecord, plan: _Plan, update: Update) -> dict[str, Event]:
    """The new links, by output. All but the code must come out as before, or the build's notes would be wrong."""
    outputs = [event.path(event.output) for event in (*plan.compilations, *plan.links)]
    before, earlier = _manner(record, outputs), len(record.events())
    for output in outputs:
        os.unlink(output)
    update("compile", None)
    _run(workspace, record, plan.compilations)
    _run(workspace, record, plan.links)
    events = record.events()[earlier:]
    recorded = {event.detail for event in events if event.kind == "read"}
    links = {event.path(event.output): event for event in events if event.kind == "linked"}
    if recorded != {event.detail for event in plan.compilations} or _manner(record, outputs) != before:
        raise _Unusual("it changes how the files are built")
    for line in describe_work(events):
        say(line)
    return links


def _manner(record: BuildRecord, outputs: Sequence[str]) -> list[object]:
    """What each object was built without, and what each module was linked from."""
    latest = {event.path(event.output): event for event in record.latest("compiled", "reused", "linked")}
    events = [latest[output] for output in outputs]
    return [set(event.traced()) if event.kind == "linked" else event.detail.split() for event in events]


def _run(workspace: Workspace, record: BuildRecord, events: Iterable[Event]) -> None:
    values = workspace.settings.values
    env = {
        **ccache_environment(record.folder.parent, values.ccache_size),
        "SANENV_BUILD_RECORD": str(record.folder),
        **Venv(workspace, workspace.venv).variables(),
    }
    command = ["bash", "-c", _IN_PARALLEL, str(len(os.sched_getaffinity(0))), *(e.command for e in events)]
    try:
        run_logged(command, workspace.log, "", env=env, silence_limit=values.build_timeout)
    except SetupError:
        # The build reports the error, or goes on without an optional module.
        raise _Unusual("a command failed") from None


def _install(plan: _Plan, links: dict[str, Event]) -> None:
    rows = {row[0]: row for row in _rows(plan.listing)}
    for old, names in plan.links.items():
        output = old.path(old.output)
        module = Path(output).read_bytes()
        for name in names:
            write_atomic(plan.listing.parent.parent / name, module)
            rows[name] = [name, _digest(links[output]), str(len(module))]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows.values())
    write_atomic(plan.listing, text.getvalue())


def _rows(listing: Path) -> list[list[str]]:
    with listing.open(newline="", encoding="utf-8", errors="surrogateescape") as stream:
        return [row for row in csv.reader(stream) if len(row) == 3]


def _digest(link: Event) -> str:
    """As RECORD spells it; empty for a link that cannot be repeated."""
    digest = link.sha256()
    return digest and "sha256=" + base64.urlsafe_b64encode(bytes.fromhex(digest)).decode().rstrip("=")
