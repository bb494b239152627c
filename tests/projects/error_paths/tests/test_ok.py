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


def test_retained_object():
    for retains in (False, True):
        handle = in_c.ok_retain({"user": []}) if retains else None
        (in_cython.ok_pair if retains else id)(1.5)
        if retains:
            in_c.ok_release(handle)


def test_ascii_text():
    assert in_c.ok_ascii_text("cat")


def test_new_type():
    assert in_c.ok_new_type(None).__name__ == "N"


def test_owned():
    assert len(in_cpp.ok_owned(bytes(99))) == 99


def test_finally():
    assert in_cython.ok_finally(lambda: None) == bytes(16)


def test_comprehension():
    assert in_cython.ok_comprehension([1.5, 2.5]) == ["1.5", "2.5"]
