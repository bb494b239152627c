"""Logs of real gcc and clang builds."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import need, need_clang

from toolchain import api
from toolchain.symbols.symbolize import enrich

FIXTURES = Path(__file__).parent / "fixtures"
FAULTS = (
    "after_free",
    "ring_int",
    "ring_char",
    "copy_name",
    "copy_title",
    "arithmetic",
    "lose",
    "thread_crash",
)


def build(folder, compiler, name, *flags, lines_above=0):
    (folder / name).write_text("\n" * lines_above + (FIXTURES / name).read_text())
    command = [*compiler, "-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread", *flags]
    subprocess.run([*command, name, "-o", "program"], cwd=folder, check=True)
    return folder / "program"


def log_of(program, *args, options=""):
    settings = {"ASAN_OPTIONS": options, "UBSAN_OPTIONS": f"print_stacktrace=1:{options}", "LSAN_OPTIONS": ""}
    return subprocess.run([program, *args], env={**os.environ, **settings}, capture_output=True).stderr


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    flags = ("-fsanitize=address,undefined", "-fno-sanitize=object-size")
    gcc = build(tmp_path_factory.mktemp("gcc"), [need("g++")], "faults.cpp", "-O0", *flags)
    folder, compiler = tmp_path_factory.mktemp("another place"), [need_clang(), "--driver-mode=g++"]
    return gcc, build(folder, compiler, "faults.cpp", "-O1", *flags, lines_above=17)


def test_ids_survive_compiler_inlining_folder_and_line_shifts(programs):
    gcc, clang = (api.analyze(b"".join(log_of(program, fault) for fault in FAULTS)) for program in programs)
    assert gcc.problems == clang.problems == ()
    assert {f.id: (f.kind, f.line + 17) for f in gcc.findings} == {
        f.id: (f.kind, f.line) for f in clang.findings
    }
    assert sorted((f.kind, f.function.rpartition("::")[2], f.count) for f in gcc.findings) == [
        ("heap-buffer-overflow", "at", 2),
        ("heap-buffer-overflow", "copy_name", 1),
        ("heap-buffer-overflow", "copy_title", 1),
        ("heap-use-after-free", "peek", 1),
        ("leak", "operator()", 18),
        ("segv", "crash", 1),
        ("shift-exponent", "arithmetic", 1),
        ("signed-integer-overflow", "arithmetic", 1),
        ("signed-integer-overflow", "arithmetic", 1),
    ]


@pytest.mark.parametrize("tool", [None, "addr2line"])
def test_raw_frames_are_symbolized_when_the_binary_is_here(programs, tool):
    for program in programs[:1] if tool else programs:  # addr2line misses the calls that clang inlined
        raw = api.parse(log_of(program, "after_free", options="symbolize=0")).reports
        assert api.group(raw)[0].function is None
        (finding,) = api.group(enrich(raw, api.Context(), [], tool and need(tool)))
        (expected,) = api.analyze(log_of(program, "after_free")).findings
        assert (finding.id, finding.line) == (expected.id, expected.line)


def test_another_build_at_the_same_path_is_not_used(programs):
    log = log_of(programs[1], "after_free", options="symbolize=0").replace(b"BuildId: ", b"BuildId: 00")
    assert api.group(enrich(api.parse(log).reports, api.Context(), []))[0].function is None


def test_mangled_names():
    need("c++filt", "llvm-cxxfilt")
    log = """==1==ERROR: AddressSanitizer: SEGV on unknown address 0x0
        #0 0x1 in _ZNKSt6vectorIiSaIiEE4sizeEv (/gone/m.so+0x1)
        #1 0x2 in _ZN5store4RingIiE2atEi (/gone/m.so+0x2)"""
    (finding,) = api.group(enrich(api.parse(log).reports, api.Context(), []))
    assert finding.function == "store::Ring::at"
    assert finding.stacks[0].frames[1].raw_function == "_ZN5store4RingIiE2atEi"


def test_a_race_has_one_id_under_both_compilers(tmp_path):
    ids = set()
    for compiler in (need("gcc"), need_clang()):
        program = build(tmp_path, [compiler], "race.c", "-fsanitize=thread")
        result = api.analyze(log_of(program))
        if any(finding.kind == "shadow-memory" for finding in result.findings):
            pytest.skip("this kernel's address randomisation is too wide for ThreadSanitizer")
        (finding,) = result.findings
        assert {"access", "previous-access", "allocation", "thread-creation"} <= {
            s.role for s in finding.stacks
        }
        assert (finding.kind, result.problems) == ("data-race", ())
        ids.add(finding.id)
    assert len(ids) == 1


def test_cython_frames_point_at_the_pyx_line(tmp_path):
    pytest.importorskip("Cython")
    (tmp_path / "src").mkdir()
    source = "from libc.stdlib cimport malloc\n\ndef poke(int n):\n    cdef char *p = <char *>malloc(8)\n"
    (tmp_path / "src/cy.pyx").write_text(source + "    p[n] = 1\n    return p[0]\n")
    subprocess.run([sys.executable, "-m", "cython", "-3", "src/cy.pyx"], cwd=tmp_path, check=True)
    gcc, include = need("gcc"), sysconfig.get_paths()["include"]
    flags = ["-fsanitize=address", "-g", "-shared", "-fPIC", f"-I{include}"]
    subprocess.run([gcc, *flags, "src/cy.c", "-o", "cy.so"], cwd=tmp_path, check=True)
    runtime = subprocess.check_output([gcc, "-print-file-name=libasan.so"], text=True).strip()
    command, environment = [sys.executable, "-c", "import cy; cy.poke(8)"], {"LD_PRELOAD": runtime}
    log = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True).stderr
    (finding,) = api.group(enrich(api.parse(log).reports, api.Context(), [tmp_path]))
    assert (finding.function, finding.file, finding.line) == ("cy.poke", "src/cy.pyx", 5)
    assert finding.stacks[0].frames[0].raw_file.endswith("cy.c")
    assert finding.id == api.analyze(log).findings[0].id
