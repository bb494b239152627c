"""Gives raw frames their names and lines, with whatever tools and binaries are at hand."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.errors import SetupError
from toolchain.base.process import capture
from toolchain.findings.logs.frames import make_frame
from toolchain.findings.model import Frame, Report
from toolchain.findings.vocabulary.names import is_rust, readable
from toolchain.findings.vocabulary.origin import Context, classify
from toolchain.symbols.cython import CythonLines
from toolchain.symbols.source_files import SourceFiles

_TIMEOUT = 300
_MANGLED = re.compile(r"_{1,2}Z[\w.$]{2,4000}|_R[A-Z][\w.$]{2,4000}")
_ADDRESS = re.compile(r"0x[0-9a-f]+")


def enrich(
    reports: Sequence[Report],
    context: Context,
    source_roots: Sequence[Path],
    symbolizer: str | None = None,
    *,
    own_only: bool = False,
) -> list[Report]:
    """`own_only` is for logs from elsewhere, whose libc and Python are not this machine's."""
    frames = {frame for report in reports for stack in report.stacks for frame in stack.frames}
    raw = [
        frame
        for frame in frames
        if frame.function is None and frame.module and frame.offset is not None and frame.origin != "python"
        if not own_only or frame.origin in ("project", "dependency")
    ]
    resolved = _symbolize(raw, context, symbolizer)
    # llvm-symbolizer gives up on some of gcc's names, which c++filt reads.
    named = (one for frame in frames for one in resolved.get(frame, (frame,)))
    names = _demangle(frame.function or "" for frame in named)
    cython = CythonLines(SourceFiles(source_roots), [*frames, *chain(*resolved.values())])
    changed = {}
    for frame in frames:
        better = tuple(cython.map(_rename(one, names, context)) for one in resolved.get(frame, (frame,)))
        if better != (frame,):
            changed[frame] = better
    if not changed:
        return list(reports)
    return [
        replace(
            report,
            stacks=tuple(
                replace(stack, frames=tuple(new for old in stack.frames for new in changed.get(old, (old,))))
                for stack in report.stacks
            ),
        )
        for report in reports
    ]


def _symbolize(frames: Sequence[Frame], context: Context, tool: str | None) -> dict[Frame, tuple[Frame, ...]]:
    by_binary: dict[tuple[str, str | None], list[Frame]] = {}
    for frame in frames:
        by_binary.setdefault((frame.raw_module or frame.module or "", frame.build_id), []).append(frame)
    resolved = {}
    for (binary, build_id), members in by_binary.items():
        if not _is_same_binary(binary, build_id):
            continue
        tool = tool or _find_tool("llvm-symbolizer", "addr2line")
        if tool is None:
            break
        questions = [hex(frame.offset or 0) for frame in members]
        answers = _split_answers(
            _ask([tool, "-a", "-f", "-i", "-C", "-e", os.path.abspath(binary)], questions)
        )
        for frame in members:
            calls = [
                make_frame(function, source, binary, frame.offset, context)
                for function, source in answers.get(frame.offset or 0, [])
            ]
            # In a stripped module addr2line names the nearest exported symbol, which is the wrong one.
            if calls and calls[0].function and (calls[0].line or calls[0].file or "llvm" in Path(tool).name):
                resolved[frame] = tuple(calls)
    return resolved


def _split_answers(lines: list[str]) -> dict[int, list[tuple[str, str]]]:
    answers: dict[int, list[tuple[str, str]]] = {}
    calls: list[tuple[str, str]] = []
    remaining = filter(None, lines)
    for line in remaining:
        if _ADDRESS.fullmatch(line):
            calls = answers[int(line, 16)] = []
        else:
            calls.append((line, next(remaining, "").partition(" (discriminator")[0]))
    return answers


def _is_same_binary(path: str, build_id: str | None) -> bool:
    if not os.path.isfile(path):
        return False
    from elftools.elf.elffile import ELFFile

    try:
        with open(path, "rb") as stream:
            sections = ELFFile(stream).iter_sections("SHT_NOTE")
            notes = [note for section in sections for note in section.iter_notes()]  # type: ignore[attr-defined]
    except Exception:  # pyelftools raises many kinds for a file that is no ELF, or a damaged one
        return False
    return not build_id or any(n["n_type"] == "NT_GNU_BUILD_ID" and n["n_desc"] == build_id for n in notes)


def _demangle(functions: Iterable[str]) -> dict[str, str]:
    mangled = sorted({name for name in functions if _MANGLED.fullmatch(name)})
    tool = _find_tool("c++filt", "llvm-cxxfilt") if mangled else None
    if not tool:
        return {}
    answers = _ask([tool], [name[1:] if name.startswith("__Z") else name for name in mangled])
    return dict(zip(mangled, answers, strict=True)) if len(answers) == len(mangled) else {}


def _rename(frame: Frame, names: dict[str, str], context: Context) -> Frame:
    name = names.get(frame.function or "")
    if not name or _MANGLED.fullmatch(name):
        return frame
    rust = is_rust(frame.function or "", frame.file)
    renamed = replace(frame, function=readable(name, rust), raw_function=frame.raw_function or frame.function)
    return classify(renamed, context)


def _find_tool(*names: str) -> str | None:
    for name in names:
        # Debian installs LLVM's programs only under numbered names.
        numbered = [f"{name}-{version}" for version in range(30, 10, -1)] if name.startswith("llvm") else []
        if path := next(filter(None, map(shutil.which, [name, *numbered])), None):
            return path
    return None


def _ask(command: list[str], questions: list[str]) -> list[str]:
    """A tool's answers; none if it fails, since raw frames are still a true report."""
    environment = {**os.environ, "DEBUGINFOD_URLS": "", "LD_PRELOAD": ""}
    try:
        done = capture(command, env=environment, timeout=_TIMEOUT, stdin="\n".join(questions) + "\n")
    except SetupError:
        return []
    return done.stdout.splitlines()
