"""Each test passes, and uses one thread."""

import in_c
import in_cpp
import in_cython
import in_rust
import unported


def test_tally():
    tally = in_c.Tally()
    tally.add()
    assert tally.mean() == 2


def test_pile():
    pile = in_c.Pile()
    pile.push()
    assert pile.depth() == 1


def test_book():
    book = in_c.Book()
    book.title = ["Emma"]
    assert book.title == ["Emma"]


def test_countdown():
    assert len(list(in_c.Countdown())) == 2


def test_cache():
    cache = in_c.Cache()
    assert cache.title() is cache.title()


def test_sandwich():
    assert in_c.Sandwich().bite() == 1


def test_slot():
    slot = in_c.Slot()
    slot.fill()
    assert slot.take() == 0


def test_cursor():
    cursor = in_c.Cursor()
    assert cursor.advance() and cursor.serial()


def test_cube():
    assert in_c.cube(3) == 27


def test_arguments():
    assert in_c.last_of([1.5, 2.5]) == 2.5
    assert in_c.count_keys({"a": 1}) == 1
    assert in_c.first_byte(bytearray(b"a")) == 97


def test_unported():
    unported.Clicker().click()
    unported.Mixer().mix()
    unported.Booth().use()


def test_cython():
    assert in_cython.Gauge().rise() == 1


def test_cpp():
    assert in_cpp.Meter().tick() == 1


def test_rust():
    in_rust.Odometer().drive()
