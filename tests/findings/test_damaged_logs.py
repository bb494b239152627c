"""Frames that were mangled or cut, and the reports of other checkers."""

from pathlib import Path

import pytest

from toolchain import api

pytestmark = pytest.mark.quick

MIXED = (Path(__file__).parent / "fixtures/mixed.log").read_text()
HEADER = "==1==ERROR: AddressSanitizer: SEGV on unknown address 0x0\n"
STACK = "==9==    at 0x1091C1: peek (v.c:8)\n==9==    by 0x109217: main (v.c:10)\n==9== \n"
VALGRIND = f"==9== Invalid read of size 4\n{STACK}"


@pytest.mark.parametrize(
    "sign", ["# {} ", "#\t{} ", "\\#{} ", "{} ", "{}. ", "[#{0}](https://h.example/{0}) "]
)
def test_the_frame_sign_as_editors_and_trackers_leave_it(sign):
    calls = ["0x7f01 in paste src/a.c:3", "0x7f02 in method src/a.c:9"]
    result = api.analyze(HEADER + "".join(f"    {sign.format(n)}{call}\n" for n, call in enumerate(calls)))
    assert [frame.function for frame in result.findings[0].stacks[0].frames] == ["paste", "method"]
    assert result.notes == ()


def test_a_space_after_the_sign_changes_no_finding():
    assert api.analyze(MIXED.replace("    #", "    # ")) == api.analyze(MIXED)


def test_frames_that_cannot_be_read_are_counted():
    (note,) = api.analyze(f"{HEADER}  0x7f01 in paste src/a.c:3\n  frame 0x7f02 in method src/a.c:9\n").notes
    assert "damaged or out of order: 2" in note


@pytest.mark.parametrize(
    "frame",
    [
        "#1 0x2 in method_vectorcall Objects/classobject.c:62:18",
        "#1 list_extend Objects/listobject.c:62:18 (python3.14t+0x1d4c77)",
        "#1 0x2 in list_extend /opt/Python-3.13.5/Objects/listobject.c:62",
        "#1 0x2 in list_extend (/opt/lib/libpython3.11.so.1.0+0x176c53) (BuildId: 12ab)",
        "#1 0x2 in std::vector<int>::at(unsigned long) /usr/include/c++/12/bits/stl_vector.h:9",
        "#1 0x2  (/opt/lib/libpython3.11.so.1.0+0x176c53)",
    ],
)
def test_no_cut_makes_a_foreign_frame_the_projects(frame):
    first = (
        "    #0 0x1 in PyList_Append /opt/Python-3.13.5/Objects/listobject.c:5 (/opt/lib/libpython3.so+0x1)\n"
    )
    for end in range(len(frame)):
        for rest in ("", "\n", "...\n"):
            (finding,) = api.analyze(f"{HEADER}{first}    {frame[:end]}{rest}").findings
            assert (finding.function, finding.file) == (None, None), frame[:end]


def test_a_whole_name_before_a_cut_path_is_still_blamed():
    result = api.analyze(f"{HEADER}    #0 0x1 in paste src/til")
    assert (result.findings[0].function, result.findings[0].file) == ("paste", None)
    assert result.notes == ("a report is cut off inside a frame",)


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (f"{VALGRIND}==9== ERROR SUMMARY: 1,200 errors from 1 contexts", "1,200 errors of Valgrind"),
        (VALGRIND * 2, "2 stacks of Valgrind"),
        (VALGRIND.replace("==9==", "12: ==00:00:00:01.250 9=="), "1 stack of Valgrind"),
        (f"{VALGRIND}==8== ERROR SUMMARY: 0 errors from 0 contexts", "1 stack of Valgrind"),
        ("<error>\n  <kind>InvalidRead</kind>", "1 error of Valgrind"),
        ("==9==ERROR: TypeSanitizer: type-aliasing-violation on address 0x1", "could not be read"),
        ("==9== ERROR: libFuzzer: deadly signal", "1 error of libFuzzer"),
        ("========= ERROR SUMMARY: 3 errors", "compute-sanitizer"),
        ("test_a.py ..free(): invalid pointer\nAborted", "1 error of glibc"),
    ],
)
def test_another_checkers_errors_are_counted_and_never_green(log, words):
    result = api.analyze(f"collected 3 items\n{log}\n")
    assert result.exit_code == 3
    assert words in result.problems[0].message
    beside = api.analyze(f"{log}\n{MIXED}")
    assert (beside.exit_code, len(beside.problems)) == (1, "glibc" not in words)


@pytest.mark.parametrize(
    "log",
    [
        f"==9== 8 bytes in 1 blocks are still reachable\n{STACK}==9== ERROR SUMMARY: 0 errors from 0 contexts",
        'assert "free(): invalid pointer" not in output',
    ],
)
def test_a_clean_log_of_another_checker_is_clean(log):
    assert api.parse(log) == api.Parsed()
