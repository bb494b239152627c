"""No input raises or hangs, and the way a log was stored does not change its findings."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT

from toolchain import api
from toolchain.base.text import decode_blocks
from toolchain.findings.codec import decode, encode
from toolchain.findings.logs.parse import parse_stream

pytestmark = pytest.mark.quick

MIXED = (Path(__file__).parent / "fixtures/mixed.log").read_text()
LINES = MIXED.splitlines()
EXPECTED = api.analyze(MIXED)
PREFIXES = [
    "2025-01-01T10:00:{n:02}.1234567Z ", "[2025-01-01T10:00:{n:02}.123Z] ", "10:00:{n:02} ", "12: ", "E       ",
    "[gw1] ", "web-1  | ", "#7 3.{n} ", "> ", "build\tRun tests\t", "[task 2025-01-01T10:00:{n:02}Z] ", "01E ",
    "Jan  1 10:00:{n:02} host python[33]: ", "# ", "[stderr] ",
]  # fmt: skip
PIECES = [
    "#0 ",
    "0x1 ",
    "in ",
    "(",
    ")",
    "<",
    ">",
    "::",
    ":1",
    "+0x1)",
    " ",
    "\\n",
    "operator",
    "__pyx_pf_9",
    "\x1b[",
]

fragment = st.one_of(
    st.sampled_from(LINES),
    st.builds(
        lambda line, start, end: line[start:end],
        st.sampled_from(LINES),
        st.integers(0, 9),
        st.integers(0, 90),
    ),
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join),
    st.text(st.characters(), max_size=12),
)


@settings(max_examples=150)
@given(st.lists(st.tuples(fragment, st.sampled_from(["\n", "\n", "\n", "", "\r"])), max_size=30))
def test_scrambled_logs_render_and_lose_no_count(fragments):
    log = "".join(text + end for text, end in fragments)
    result = api.analyze(log)
    assert sum(f.count for f in result.findings) == sum(r.count for r in api.parse(log).reports)
    assert len(decode(encode(result), "f.json").findings) == len(result.findings)
    for name in set(api.FORMATS) - {"html"}:
        assert api.render(result, name).encode()


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, "a", "/", "<null>", "$LT$", ".rs", "[", "{"]), max_size=20))
def test_any_frame_text_is_one_frame(pieces):
    text = "".join(pieces).replace("\\n", "")
    (report,) = api.parse(f"==1==ERROR: AddressSanitizer: SEGV on 0x0\n    #0 0x1 {text}").reports
    assert len(report.stacks[0].frames) == 1


@given(
    st.binary(max_size=200),
    st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf", b"\xff\xfe\0\0"]),
)
def test_arbitrary_bytes_hold_no_report(data, mark):
    assert api.parse(mark + data).reports == ()


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(PREFIXES), max_size=3),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n", " \n"]),
    st.sampled_from(["", "\x1b[1m\x1b[31m", "\x1b[0K", "^[[1m", "\x1b]8;;x\x07"]),
    st.integers(0, 60),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
    st.integers(400, 3000),
)
def test_prefixes_colour_line_ends_encodings_and_block_sizes_change_nothing(
    prefixes, end, colour, at, encoding, size
):
    lines = (
        "".join(prefixes).format(n=n % 60) + line[:at] + colour + line[at:] for n, line in enumerate(LINES)
    )
    data = "".join(line + end for line in lines).encode(encoding)
    reports = []
    rest = parse_stream(decode_blocks(data[i : i + size] for i in range(0, len(data), size)), reports.append)
    assert (api.group(reports), rest) == (EXPECTED.findings, api.Parsed())


HOSTILE = r"""
from toolchain import api
units = ["(", "<", "a ", "a/", " const", ".1", "#1 ", "==1", ":1", "::", "+0x1", "(<unknown module>)", "a<b>", "1a_",
         " ", "\\n", "\x1b[", "a.py::", "Sanitizer: ", "../", "x", "(a)", " leak of ", "python", "0"]
starts = ["", "    #0 0x1 in ", "    #0 0x1 in __pyx_pf_", "    #0 ", "SUMMARY: ThreadSanitizer: ",
          "a.c:1: runtime error: "]
for unit in units:
    for start in starts:
        for end in ("!", " a.rs:1: runtime error: ===="):
            api.analyze("==1==ERROR: AddressSanitizer: SEGV on 0x0\n" + start + unit * (60_000 // len(unit)) + end)
"""


def test_long_repetitive_lines_do_not_hang():
    assert subprocess.run([sys.executable, "-c", HOSTILE], cwd=ROOT, timeout=600).returncode == 0
