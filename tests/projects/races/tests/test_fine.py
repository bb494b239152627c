"""The correct twins."""

import in_c
import in_cpp
import in_cython
import in_rust


def test_critical_section():
    pile = in_c.FinePile()
    pile.push()
    assert pile.depth() == 1


def test_stream():
    stream = in_c.FineStream()
    stream.read()
    stream.close()


def test_refusal():
    assert in_c.FineRefusal().add() == 1


def test_arguments():
    assert in_c.fine_first_of([1.5, 2.5]) == 1.5
    assert in_c.fine_count_keys({"a": 1}) == 1
    assert in_c.fine_first_byte(bytearray(b"a")) == 97


def test_cython():
    assert in_cython.FineGauge().rise() == 1
    assert in_cython.fine_total([1, 2]) == 3
    tag = in_cython.FineTag()
    tag.weight = 3
    assert tag.weight == 3


def test_cpp():
    assert in_cpp.FineMeter().tick() == 1


def test_rust_locks():
    locks = in_rust.FineLocks()
    locks.push()
    locks.write()
    locks.replace()
    assert (locks.read(), locks.first(), locks.borrow()) == (1, 3, 7)


def test_rust_borrow():
    counter = in_rust.FineBorrow()
    counter.add()
    assert counter.count() == 1
