"""Real leaking programs, and made-up results for the cases that a small program cannot produce."""

import os
import subprocess
import tempfile
import zlib
from datetime import date
from functools import cache
from pathlib import Path

from support import need, need_clang

from toolchain.findings.grouping.group import group
from toolchain.findings.model import Frame, Report, Result, RunInfo, Stack
from toolchain.suppressions.grammar import parse

FIXTURES = Path(__file__).parent / "fixtures"
TODAY = date(2030, 6, 15)
FULL_RUN = RunInfo(
    python="3.13.5",
    compiler="gcc 12.2.0",
    sanitizers=("address", "leak", "undefined"),
    packages={"numpy": "2.1.3"},
    complete=True,
)
_FLAGS = ["-g", "-O1", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-builtin", "-pthread"]
# As in sanenv's own runs, every frame names its module.
_WITH_MODULES = "stack_trace_format='    #%n %p in %f %S (%m+%o)'"
_BUILDS = tempfile.TemporaryDirectory(prefix="suppression-programs-")


def _compile(family, *args):
    compiler = need("gcc") if family == "gcc" else need_clang()
    subprocess.run([compiler, *_FLAGS, *map(str, args)], check=True)


@cache
def leaking_program(family):
    folder = Path(_BUILDS.name, family)
    folder.mkdir(exist_ok=True)
    library, program = folder / "libdepot.so.8", folder / "visitor"
    _compile(family, "-fsanitize=address", "-shared", "-fPIC", FIXTURES / "depot.cpp", "-o", library)
    as_cxx = ["-lstdc++"] if family == "gcc" else ["-fsanitize-link-c++-runtime", "-lstdc++"]
    _compile(family, "-fsanitize=address", FIXTURES / "visitor.c", library, *as_cxx, "-o", program)
    return program


@cache
def faulty_program(family, sanitizers):
    program = Path(_BUILDS.name, f"faults-{family}-{sanitizers}")
    _compile(family, f"-fsanitize={sanitizers}", FIXTURES / "faults.c", "-o", program)
    return program


def run_bare(program, *args, suppressions=None, variable="LSAN_OPTIONS", options=""):
    """What the program's own runtime prints, with no sanenv involved."""
    env = {name: value for name, value in os.environ.items() if not name.endswith("SAN_OPTIONS")}
    env[variable] = f"{_WITH_MODULES} {options}" + (f" suppressions='{suppressions}'" if suppressions else "")
    if "gcc" not in str(program):
        symbolizer = need("llvm-symbolizer-19", "llvm-symbolizer")
        env[variable] += f" external_symbolizer_path='{symbolizer}'"
    done = subprocess.run([program, *args], env=env, capture_output=True, timeout=120)
    return done.stderr.decode(errors="replace")


@cache
def leak_log(family):
    return run_bare(leaking_program(family))


def document(text, name="x.supp"):
    return parse(text, name)


def own(function, module="/venv/site-packages/ring.so"):
    line = zlib.crc32(function.encode()) % 10**6 + 1  # findings of one line would be joined
    return Frame(function=function, file="src/ring.c", line=line, module="ring.so", raw_module=module)


def foreign(function, origin="interpreter", module="/opt/python/bin/python3.13"):
    return Frame(function=function, module=Path(module).name, raw_module=module, origin=origin)


def leak(*frames, size=10, tests=()):
    stack = Stack(role="allocation", frames=(foreign("malloc", "sanitizer", "/lib/libasan.so.8"), *frames))
    return Report(sanitizer="leak", kind="leak", stacks=(stack,), bytes=size, tests=tests)


def error(sanitizer, kind, *frames):
    return Report(sanitizer=sanitizer, kind=kind, stacks=(Stack(role="access", frames=frames),))


def result(*reports, runs=(FULL_RUN,), **fields):
    return Result(findings=group(reports), runs=tuple(runs), **fields)
