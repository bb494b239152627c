"""test_NAME reaches the fault in the native function NAME."""

import numpy
import rules


def test_makes_bytes_unlocked():
    rules.makes_bytes_unlocked(None)


def test_frees_wide_string():
    rules.frees_wide_string("text")


def test_mixes_python_families():
    rules.mixes_python_families(None)


def test_gives_numpy_wrong_block():
    rules.gives_numpy_wrong_block(None)


def test_loses_range():
    rules.loses_range(None)


def test_loses_copy():
    rules.loses_copy(numpy.ones(2))


def test_keeps_array():
    rules.keeps_array(numpy.ones(2))


def test_holds_unseen():
    ring = []
    ring.append(rules.holds_unseen(ring))


def test_loses_cycle():
    rules.loses_cycle(rules.holds_unseen(None))


def test_reads_dead_array():
    rules.reads_dead_array(None)
