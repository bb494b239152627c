import in_c
import in_cpp
import in_cython
import pytest


def test_label_unchecked():
    assert in_c.label_unchecked(None) == "Label"


def test_key_lost():
    assert in_c.key_lost(1) == {0.5: 1}


def test_stolen_and_released():
    assert in_c.stolen_and_released(None) == (1.5,)


def test_new_room():
    in_c.ok_careful_caller(None)
    in_c.silent_caller(None)


def test_hash_unchecked():
    with pytest.raises(Exception):  # noqa: B017 - this swallows CPython's complaint too
        in_c.hash_unchecked("text")
        raise ValueError


def test_answer_unchecked():
    in_c.answer_unchecked(lambda: None)


def test_item_unchecked():
    assert in_c.item_unchecked([]) == [3.5]


def test_view_left_open():
    assert in_c.view_left_open(b"a constant") == "a constant"


def test_exception_escapes():
    assert len(in_cpp.exception_escapes(bytes(99))) == 99


def test_first_array_lost():
    in_cpp.first_array_lost(None)


def test_nothrow_unchecked():
    in_cpp.nothrow_unchecked(None)


def test_room_unchecked():
    assert in_cython.room_unchecked(3) == b"\0\0\1"


def test_room_lost():
    in_cython.room_lost(lambda: None)


def test_retained_too_early():
    in_c.ok_release(in_c.retained_too_early({"user": []}))


def test_text_unchecked():
    assert in_c.text_unchecked(["text"])


def test_decoding_unchecked():
    in_c.decoding_unchecked(b"text")


def test_size_unchecked():
    assert in_c.size_unchecked(3)


def test_always_leaks():
    assert in_c.always_leaks(1) == (1,)
