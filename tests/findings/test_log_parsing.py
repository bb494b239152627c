"""What is read from a log, and what is said about the rest."""

import json
from pathlib import Path

import pytest
from support import ROOT

from toolchain import api
from toolchain.findings.logs.lines import MAX_LINE
from toolchain.findings.logs.parse import MAX_DEPTH
from toolchain.findings.vocabulary import failures

pytestmark = pytest.mark.quick

MIXED = (Path(__file__).parent / "fixtures/mixed.log").read_text()
USE_AFTER_FREE = MIXED[MIXED.index("==41==ERROR") : MIXED.index("src/sum.c")]
CRASH = """AddressSanitizer:DEADLYSIGNAL
==7==ERROR: AddressSanitizer: SEGV on unknown address 0x000000000000 (pc 0x1 bp 0x2 sp 0x3 T1)
==7==The signal is caused by a WRITE memory access.
==7==Hint: address points to the zero page.
    #0 0x1 in store src/a.c:3
    #1 0x2 in worker src/a.c:9
"""
SHARED = ROOT.parent / "shared/logs"


def outline(log):
    return [(finding.kind, finding.function, finding.count) for finding in api.analyze(log).findings]


def test_reports_come_in_order_with_every_stack():
    parsed = api.parse(MIXED)
    assert [(r.sanitizer, r.kind, [stack.role for stack in r.stacks]) for r in parsed.reports] == [
        ("address", "heap-use-after-free", ["access", "free", "allocation", "thread-creation"]),
        ("undefined", "signed-integer-overflow", ["access"]),
        ("thread", "data-race", ["access", "previous-access"]),
        ("memory", "use-of-uninitialized-value", ["access", "allocation"]),
        *[("leak", "leak", ["allocation"])] * 3,
    ]
    first = parsed.reports[0]
    assert first.details == {"access": "read", "size": 8, "distance": 8, "side": "inside", "region_size": 32}
    assert first.tests == ("tests/test_ring.py::test_peek[2]",)
    assert [(r.bytes, r.indirect) for r in parsed.reports[4:]] == [(560, False), (64, False), (80, True)]
    assert parsed.problems == parsed.notes == ()


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("==1==ERROR: AddressSanitizer: attempting double-free on 0x60 in thread T0:", "double-free"),
        (
            "==1== ERROR: AddressSanitizer heap-buffer-overflow on address 0x60 at pc 0x1",
            "heap-buffer-overflow",
        ),
        ("==1==ERROR: AddressSanitizer: ABRT on unknown address 0x0 (pc 0x1 bp 0x2 sp 0x3 T0)", "abrt"),
        (
            "==1==ERROR: AddressSanitizer: memcpy-param-overlap: memory ranges [0x1,0x9)",
            "memcpy-param-overlap",
        ),
        ("==1==ERROR: AddressSanitizer: requested allocation size 0xff exceeds", "allocation-size-too-big"),
        ("==1==ERROR: AddressSanitizer: out of memory: allocator is trying to allocate 0x9", "out-of-memory"),
        ("==1==ERROR: ThreadSanitizer: SEGV on unknown address 0x0", "segv"),
        ("==1==ERROR: ThreadSanitizer: stack-overflow on address 0x7f", "stack-overflow"),
        ("WARNING: ThreadSanitizer: thread leak (pid=3)", "thread-leak"),
        ("WARNING: ThreadSanitizer: destroy of a locked mutex (pid=3)", "destroy-of-a-locked-mutex"),
        ("a.c:1:2: runtime error: load of value 7, which is not a valid value for type '_Bool'", "bool"),
        ("a.c:1:2: runtime error: load of value 7, which is not a valid value for type 'Colour'", "enum"),
        ("a.c:1:2: runtime error: index 9 out of bounds for type 'int [4]'", "bounds"),
        ("a.c:1:2: runtime error: applying zero offset to null pointer", "pointer-overflow"),
        ("a.c:1:2: runtime error: reference binding to null pointer of type 'int'", "null"),
        (
            "a.c:1: runtime error: nan is outside the range of representable values of type 'int'",
            "float-cast-overflow",
        ),
        ("a.c(1,2): runtime error: division by zero", "integer-divide-by-zero"),
        ("a.c:1:2: runtime error: a check from the future", "undefined-behavior"),
    ],
)
def test_kinds(line, kind):
    assert [report.kind for report in api.parse(line).reports] == [kind]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("==1==ASan runtime does not come first in initial library list; you should", "runtime-not-first"),
        ("ImportError: /x/m.so: undefined symbol: __asan_report_load8", "runtime-not-loaded"),
        ("==1==Your application is linked against incompatible ASan runtimes.", "incompatible-runtimes"),
        ("==1==LeakSanitizer has encountered a fatal error.", "leak-check-failed"),
        ("FATAL: ThreadSanitizer: unexpected memory mapping 0x5-0x6", "shadow-memory"),
        ("==1==Shadow memory range interleaves with an existing memory mapping.", "shadow-memory"),
        ("AddressSanitizer: failed to read suppressions file '/x'", "bad-suppressions"),
        ("ERROR: Invalid value for bool option: 'on'\nERROR: Flag parsing failed.", "bad-options"),
        ("==1==You are trying to dlopen a m.so shared library with RTLD_DEEPBIND flag", "deepbind"),
        ("AddressSanitizer:DEADLYSIGNAL\n" * 50, "deadly-signal"),
        ('AddressSanitizer: CHECK failed: asan_thread.cpp:371 "((ptr)) == ((0))" (0x1, 0x0)', "check-failed"),
        (
            "==1==ERROR: AddressSanitizer failed to allocate 0xdfff0001000 (15392894357504) bytes at address 2\n"
            "==1==ReserveShadowMemoryRange failed while trying to map 0xdfff0001000 bytes.",
            "runtime-out-of-memory",
        ),
    ],
)
def test_a_failing_runtime_is_exit_3_with_a_remedy(log, kind):
    result = api.analyze(log)
    assert [(finding.sanitizer, finding.kind) for finding in result.findings] == [("runtime", kind)]
    assert result.exit_code == 3
    assert failures.BY_KIND[kind].remedy in " ".join(api.render(result).split())


@pytest.mark.parametrize(
    "log",
    [
        "==1==WARNING: AddressSanitizer failed to allocate 0xffffffffffff bytes",
        "==1==WARNING: ASan doesn't fully support makecontext/swapcontext functions",
        '>       assert "ERROR: AddressSanitizer: heap-use-after-free" not in stderr',
        "+ grep -q 'SUMMARY: AddressSanitizer: heap-use-after-free' log",
        '    if "LeakSanitizer has encountered a fatal error" in output:',
        "# preload it, or ASan runtime does not come first in initial library list",
        "panic: runtime error: index out of range [5] with length 3",
        "app.py:3: runtime error: something went wrong",
        "#0  0x00007f01 in raise () from /lib/libc.so.6\n#10 0x00007f02 in main (argc=1) at a.c:3",
        "#0 building with default instance\n#1 [internal] load build definition\n#5 0.231 done",
        "Suppressions used:\n  count      bytes template\n      3        216 make",
    ],
)
def test_harmless_text_is_neither_finding_nor_problem(log):
    assert api.parse(log) == api.Parsed()


@pytest.mark.parametrize(
    "log",
    [
        "==1==ERROR: AddressSanitizer: ",
        "==1==ERROR: AddressSan",
        "==1==ERROR: LeakSanitizer: detected memory leaks",
        "Direct leak of 12 byte(s) in",
        "    #3 0x7f01 in parse src/a.c:3\n    #4 0x7f02 in main src/a.c:9",
        "ThreadSanitizer: reported 2 warnings",
        "1. segv in store  [0123456789ab]\n1 finding (exit 1)",
        "==1==Too many leaks! Only the first 5000 leaks encountered will be reported.",
    ],
)
def test_what_cannot_be_read_is_never_green(log):
    result = api.analyze(f"collected 3 items\n{log}")
    assert result.exit_code == 3
    assert [problem.decisive for problem in result.problems] == [False]


def test_no_cut_of_a_report_is_green():
    start = USE_AFTER_FREE.index("Sanitizer")
    assert all(api.analyze(USE_AFTER_FREE[:end]).exit_code for end in range(start, len(USE_AFTER_FREE), 7))


def test_a_summary_stands_in_for_a_lost_beginning():
    summary = "SUMMARY: AddressSanitizer: SEGV src/a.c:3 in store\n"
    assert outline(CRASH[CRASH.index("    #0") :] + summary) == [("segv", "store", 1)]
    assert outline(summary) == [("segv", "store", 1)]
    assert outline("SUMMARY: AddressSanitizer: 8 byte(s) leaked in 2 allocation(s).") == [("leak", None, 2)]


def test_quotations_of_a_report_are_not_counted_again():
    first, *_, summary, _ = USE_AFTER_FREE.splitlines()
    log = f"E   {first}\n{USE_AFTER_FREE}FAILED t.py::t - {first[:45]}...\n{summary}\n"
    assert outline(log) == [("heap-use-after-free", "ring_peek", 1)]


def test_a_second_crash_while_reporting_leaves_the_first_a_finding():
    log = (
        CRASH + "AddressSanitizer:DEADLYSIGNAL\nAddressSanitizer: nested bug in the same thread, aborting.\n"
    )
    result = api.analyze(log)
    assert (result.exit_code, result.problems) == (1, ())
    assert "faulthandler" in api.render(result)


def test_interleaved_jobs_are_told_apart_by_their_prefixes():
    ones, twos = USE_AFTER_FREE.splitlines(), CRASH.splitlines()
    log = "".join(f"1: {one}\n2: {two}\n" for one, two in zip(ones, twos + [""] * 40, strict=False))
    separate = api.analyze(USE_AFTER_FREE + CRASH)
    assert api.analyze(log) == separate


@pytest.mark.parametrize(
    "wrap",
    [
        lambda log: f"E   AssertionError: {log.encode()!r}",
        lambda log: json.dumps({"stderr": log}),
        lambda log: "".join(
            json.dumps({"log": line, "stream": "stderr", "time": "0"}, separators=(",", ":")) + "\n"
            for line in log.splitlines(keepends=True)
        ),
        lambda log: "".join(f"{number}:{line}" for number, line in enumerate(log.splitlines(keepends=True))),
        lambda log: "." * (5 * MAX_LINE - 20) + log,
    ],
)
def test_reports_inside_other_text(wrap):
    assert api.analyze(wrap(USE_AFTER_FREE)).findings == api.analyze(USE_AFTER_FREE).findings


@pytest.mark.parametrize(
    ("before", "file"),
    [
        ("tests/test_a.py ..F.src/a.c", "src/a.c"),
        ("tests/test_a.py .a.c", "a.c"),
        ("tests/test_a.py ...../src/a.c", "../src/a.c"),
        ("tests/test_a.py .s./src/a.c", "/src/a.c"),
        ("../x.c", "../x.c"),
        ("/home/zoë/my project/a.c", "/home/zoë/my project/a.c"),
    ],
)
def test_ubsan_paths_glued_to_progress_marks(before, file):
    assert api.analyze(f"{before}:3:4: runtime error: division by zero").findings[0].file == file


def test_limits_are_noted():
    deep = CRASH + "".join(f"    #{n} 0x1 in recurse src/a.c:5\n" for n in range(2, 2000))
    parsed = api.parse(deep + "x" * 3 * MAX_LINE)
    assert len(parsed.reports[0].stacks[0].frames) == MAX_DEPTH
    assert [str(MAX_DEPTH) in parsed.notes[0], str(MAX_LINE) in parsed.notes[1]] == [True, True]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the collection of logs is not beside this checkout")
def test_collected_logs():
    for name, expected in json.loads((SHARED / "expected.json").read_text()).items():
        result = api.load(SHARED / name)
        left = list(result.findings)
        for want in sorted(expected, key=lambda want: want["function"] is None):
            fits = [
                finding
                for finding in left
                if finding.sanitizer == want["sanitizer"]
                and want["kind"] in (None, finding.kind)
                and (want["function"] or "") in (finding.function or "")
            ]
            assert fits, (name, want)
            left.remove(fits[0])
        assert (left, result.problems) == ([], ()), name
