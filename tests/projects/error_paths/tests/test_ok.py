import in_c
import in_cpp
import in_cython


def test_careful_caller():
    in_c.ok_careful_caller(None)


def test_hash_of_exact_string():
    in_c.ok_hash_of_exact_string("text")


def test_view_closed():
    assert in_c.ok_view_closed(b"a constant") == "a constant"


def test_shrinks():
    assert in_c.ok_shrinks(None) == b"x"


def test_handle():
    handle = in_c.ok_open(None)
    assert in_c.ok_use(handle) == []
    in_c.ok_close(handle)


def test_owned():
    assert len(in_cpp.ok_owned(99)) == 99


def test_finally():
    assert in_cython.ok_finally(lambda: None) == bytes(16)


def test_comprehension():
    assert in_cython.ok_comprehension([1.5, 2.5]) == ["1.5", "2.5"]
