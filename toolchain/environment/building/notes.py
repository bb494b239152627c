"""Names what a build was asked for and did not fully instrument."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from toolchain.base.process import capture
from toolchain.environment.building.system_headers import advice_on_headers
from toolchain.environment.compilers.record import BuildRecord, Event
from toolchain.environment.compilers.wrappers import can_fill_locals, extension_flags
from toolchain.environment.model import Built, Workspace
from toolchain.interpreter import host

# What the compiler adds to every link, and what rustc hands it.
_TOOLCHAINS_OWN = re.compile(
    r"/(\w*crt\w*\.o|lib(gcc\w*|gcov|c_nonshared|pthread\w*|dl|rt|util|[a-z]+san\w*|stdc\+\+\w*)\.[ao]|(lib)?clang_rt\..*"
    r"|.*\.rcgu\.o|rustc\w+/\w+\.o)$"
)
_LACKS = {
    "assertions": "built without assertions, since it does not compile with them",
    "fill-locals": "built without filling its locals, since it does not compile that way",
    "light": "built without UBSan and without filling locals (light-files)",
}
_NAMED = 8


def records_of(workspace: Workspace, built: Built) -> list[BuildRecord]:
    """The project's, and those of the packages that --instrument built."""
    works = [workspace.folder / "work", *(Path(source).parent for source in built.source_roots)]
    return list(map(BuildRecord, works))


def build_notes(workspace: Workspace, built: Built) -> Iterator[str]:
    values, records = workspace.settings.values, records_of(workspace, built)
    roots = [os.path.realpath(workspace.folder / name) for name in ("source", "work/build")]
    roots += built.source_roots

    def shown(path: str) -> str:
        real = os.path.realpath(path)
        return next((os.path.relpath(real, root) for root in roots if real.startswith(f"{root}/")), path)

    def source_of(event: Event) -> str:
        return shown(event.path(event.source or event.output))

    ended = [event for record in records for event in record.latest("compiled", "reused", "linked", "failed")]
    succeeded = {source_of(event) for event in ended if event.kind != "failed"}
    for event in ended:
        # A build's own trials of the compiler are in temporary folders, or gone by now.
        is_wanted = os.path.exists(event.path(event.source)) if event.source else ".so" in event.output
        name = source_of(event)
        if event.kind == "failed" and is_wanted and not os.path.isabs(name) and name not in succeeded:
            reason = advice_on_headers(event.detail) or event.detail.rpartition("error: ")[2][:200]
            yield f"not checked: {name} did not build, and the build went on without it: {reason}"
    compiled = [event for record in records for event in record.latest("compiled", "reused")]
    for lack, text in _LACKS.items():
        if names := [source_of(event) for event in compiled if lack in event.detail.split()]:
            yield f"{text}: {_some(names)}"
    for record in records:
        if any("stack" in event.detail.split() for event in record.latest("compiled", "reused")):
            cause = record.switches_stacks.read_text(errors="replace") or "an earlier version"
            yield f"not checked: overflows of local variables, as {cause} switches stacks"
    if values.light_files and not any("light" in event.detail.split() for event in compiled):
        yield f"light-files matches no file that was compiled: {' '.join(values.light_files)}"
    if values.fill_locals and not can_fill_locals(workspace.interpreter):
        yield "uninitialised locals are not filled with a pattern: that takes gcc 12, or clang"
    if "undefined" in workspace.interpreter.recipe.sanitizers and built.rust_modules:
        names = [os.path.basename(path).partition(".")[0] for path in built.rust_modules]
        yield f"not checked by UBSan, which Rust does not have: the Rust code in {_some(names)}"
    ours = {event.path(event.output) for event in compiled}
    ours |= set(extension_flags(workspace)["check_ldflags"])
    linked = {path for record in records for path in record.linked_in()} - ours
    if plain := _uninstrumented(sorted(linked), workspace.interpreter.recipe.runtime):
        yield f"linked in, but not instrumented, so faults inside are not seen: {_some(map(shown, plain))}"


def wraps_usually(workspace: Workspace, built: Built) -> bool:
    """setuptools, known by its folder of objects, hands on the -fwrapv of a stock CPython."""
    events = (
        event for record in records_of(workspace, built) for event in record.latest("compiled", "reused")
    )
    wraps_here = "-fwrapv" in extension_flags(workspace)["cflags"]
    return not wraps_here and any(
        re.search(r"(^|/)temp\.linux|\.build-temp/", event.output) for event in events
    )


def _uninstrumented(paths: Sequence[str], runtime: str) -> list[str]:
    """The objects, and the archives with a member, that have code and no call to the sanitizer."""
    found = []
    for path in paths:
        if path.endswith((".a", ".o")) and not _TOOLCHAINS_OWN.search(path):
            symbols = capture(["nm", "--extern-only", "--portability", path], env=host.scrubbed_environment())
            members = re.split(r"(?m):$", symbols.stdout)
            # Rust's standard library comes with each of its archives, and is never instrumented.
            members = [symbols.stdout] if ".rcgu.o" in symbols.stdout else members
            if any(" T " in member and f"__{runtime[0]}san_" not in member for member in members):
                found.append(path)
    return found


def _some(names: Iterable[str]) -> str:
    listed = sorted(set(names))
    return ", ".join(listed[:_NAMED]) + (f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else "")
