"""Frames: their parts, their names, and whose they are."""

import pytest

from toolchain.findings.logs.frames import parse_frame
from toolchain.findings.vocabulary.names import readable
from toolchain.findings.vocabulary.origin import Context

pytestmark = pytest.mark.quick


def frame(text, context=None):
    return parse_frame(text, True, context or Context())


@pytest.mark.parametrize(
    ("text", "function", "file", "line", "module"),
    [
        ("in f(int, T) /a b/c:d, é.c:12:3 (/x (1)/m, n.so+0x12)", "f(int, T)", "/a b/c:d, é.c", 12, "/x (1)/m, n.so"),
        ("in f <null> (/x/m.so+0x12) (BuildId: ab)", "f", None, None, "/x/m.so"),
        (" <null> (/x/m.so+0x12)", None, None, None, "/x/m.so"),
        (" /a/b.c:3 (/x/m.so+0x12)", None, "/a/b.c", 3, "/x/m.so"),
        (" <null> (<null>+0x0)", None, None, None, None),
        (" (<unknown module>)", None, None, None, None),
        ("in f /a (copy)/b.c:3", "f", "/a (copy)/b.c", 3, None),
        ("in f(int) const my dir/b.c:3", "f(int) const", "my dir/b.c", 3, None),
        ("in operator() b.cc:3", "operator()", "b.cc", 3, None),
        ("in operator/(A, A) src/b.cc:3", "operator/(A, A)", "src/b.cc", 3, None),
        ("in A::operator bool() const b.h:3", "A::operator bool() const", "b.h", 3, None),
        ("in unsigned long f<int>(int) src/b.h:3", "unsigned long f<int>(int)", "src/b.h", 3, None),
        ("in f+0x3c (libm.dylib:arm64+0x12)", "f", None, None, "libm.dylib"),
        (r"in f C:\Program Files (x86)\b.c:3", "f", r"C:\Program Files (x86)\b.c", 3, None),
        (r"in A::f(int) C:\src\b.cpp(3,9)", "A::f(int)", r"C:\src\b.cpp", 3, None),
        ("in f ??:0", "f", None, None, None),
        ("in f (/lib/libcut.so", "f", None, None, "/lib/libcut.so"),
    ],
)  # fmt: skip
def test_parts_stay_as_printed(text, function, file, line, module):
    read = frame(text)
    assert (read.raw_function or read.function, read.file, read.line) == (function, file, line)
    assert (read.raw_module or read.module) == module


@pytest.mark.parametrize(
    ("raw", "name"),
    [
        ("fill.part.0.isra.0", "fill"),
        ("ns::f(int) [clone .constprop.0] [clone .cold]", "ns::f"),
        ("ns::label[abi:cxx11](int)", "ns::label"),
        ("std::vector<int, std::allocator<int> >* ns::A<(K)1>::make<long>(long) const", "ns::A::make"),
        ("bool operator< <int>(A<int>, A<int>)", "operator<"),
        ("A::operator()(int) const", "A::operator()"),
        ("A::operator<<(int)", "A::operator<<"),
        ("A::operator->()", "A::operator->"),
        ("int cooperator<int>(int)", "cooperator"),
        ("void apply_operator<int>(int)", "apply_operator"),
        ("f(int)::{lambda(int)#1}::operator()(int) const", "f::{lambda}::operator()"),
        ("f(int)::$_0::operator()(int) const", "f::{lambda}::operator()"),
        ("__pyx_pw_3pkg_5_core_5Table_17rehash", "pkg._core.Table.rehash"),
        ("__pyx_pf_3pkg_5Table_2__init__(__pyx_obj*)", "pkg.Table.__init__"),
        ("__pyx_pf_3pkg_5Table___cinit__", "pkg.Table.__cinit__"),
        ("__pyx_pf_3pkg_4load_data_from_file", "pkg.load.data_from_file"),  # cannot be told from a scope
        ("__pyx_pw_3pkg_5parse_rows", "pkg.parse_rows"),
        ("__pyx_fuse_1__pyx_f_3pkg_total", "pkg.total"),
        ("__pyx_tp_new_3pkg_Table", "pkg.Table.tp_new"),
    ],
)
def test_readable_names(raw, name):
    assert readable(raw) == name


def test_rust_names():
    assert frame("in <a::B<c::D<u8>> as a::C>::run::<i32> a.rs:1").function == "<a::B as a::C>::run"
    assert frame("in <alloc::vec::Vec<u8>>::push (/m.so+0x1)").origin == "system"
    assert (
        frame("in _$LT$a..B$u20$as$u20$a..C$GT$::run::h0123456789abcdef a.rs:1").function
        == "<a::B as a::C>::run"
    )
    assert (
        frame("in a::f::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef a.rs:1").function
        == "a::f::{{closure}}"
    )


@pytest.mark.parametrize(
    ("text", "origin"),
    [
        ("in malloc (/opt/app+0x1)", "sanitizer"),
        ("in operator new[](unsigned long) (/opt/app+0x1)", "sanitizer"),
        ("in PyList_New /src/cpython/Objects/listobject.c:1", "interpreter"),
        ("in list_append listobject.c:1", "interpreter"),
        ("in PyTable_New /src/table/Modules/table.c:1", "project"),
        ("in PyInit_table (/site/table.so+0x1)", "project"),
        ("in core::parse(int) /src/core/parse.cc:1", "project"),
        ("in read /src/reader.c:1", "project"),
        ("in check /src/tests/asan_test.c:1", "project"),
        ("in core::ptr::read::h0123456789abcdef (/site/m.so+0x1)", "system"),
        ("in memcpy /usr/include/x86_64-linux-gnu/bits/string_fortified.h:29", "system"),
        (" ([stack]+0x1)", "system"),
    ],
)
def test_origin_in_a_bare_log(text, origin):
    assert frame(text).origin == origin


@pytest.mark.parametrize(
    ("text", "origin", "glue"),
    [
        ("in parse Modules/parse.c:1 (/env/own.so+0x1)", "project", False),
        (" <null> (/env/./own.so+0x1)", "project", False),
        ("in parse /src/parse.c:1:2 (own.so+0x1)", "project", False),
        ("in Py_DECREF /py/include/python3.13/object.h:1 (/env/own.so+0x1)", "interpreter", False),
        ("in std::vector<int>::at(long) <null> (/env/own.so+0x1)", "system", False),
        ("in pybind11::cast<int>(int) /x/cast.h:1 (/env/own.so+0x1)", "dependency", True),
        ("in __Pyx_GetItemInt own.c:1 (/env/own.so+0x1)", "dependency", True),
        (
            "in <T as pyo3::conversion::IntoPyObjectExt>::into_py_any <null> (/env/own.so+0x1)",
            "dependency",
            True,
        ),
        (
            "in new /c/git/checkouts/pyo3-a22e69bc62b9f0fd/1a2b3c4/src/types/list.rs:1 (/env/own.so+0x1)",
            "dependency",
            True,
        ),
        ("in own::f::_PYO3_DEF::trampoline src/lib.rs:1 (/env/own.so+0x1)", "dependency", True),
        ("in own::__pyfunction_f src/lib.rs:1 (/env/own.so+0x1)", "project", False),
        (
            "in <own::A as pyo3::conversion::FromPyObject>::extract src/lib.rs:1 (/env/own.so+0x1)",
            "project",
            False,
        ),
        (
            "in smallvec::grow /c/registry/src/x-1949cf8c6b5b557f/smallvec-1.0/src/lib.rs:1 (/env/own.so+0x1)",
            "dependency",
            False,
        ),
        ("in PyArray_New <null> (/env/numpy/core.so+0x1)", "dependency", False),
        ("in helper <null> (/py/lib/python3.13/site-packages/other.so+0x1)", "dependency", False),
        ("in helper x.c:1 (/py/bin/real-python+0x1)", "interpreter", False),
        ("in qsort <null> (/lib/libc.so.6+0x1)", "system", False),
    ],
)
def test_origin_in_a_run(text, origin, glue):
    read = frame(text, Context(frozenset({"/env/own.so"}), "/py"))
    assert (read.origin, read.glue) == (origin, glue)
