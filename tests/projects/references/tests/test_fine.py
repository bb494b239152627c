import ctypes
import threading

import counts
import numpy
import pytest
import rules

REGISTERED, TAGGED, PINNED, BOXED, DRIFTING, RETAINED = (object() for _ in range(6))
boxes = []
once = iter([True])


def test_registering():
    counts.fine_registering(REGISTERED)


def test_tagging():
    counts.fine_tagging(TAGGED)


def test_pinning():
    counts.fine_pinning(PINNED)


def test_retaining_for_a_while():
    counts.fine_retaining(RETAINED)
    counts.fine_describing(RETAINED)
    counts.fine_releasing(RETAINED)


def test_keeping_more_each_time():
    boxes.append(counts.Box(BOXED))


def test_drift_that_is_not_the_projects():
    counts.Box(DRIFTING)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(DRIFTING))


def test_only_once():
    boxes.append(counts.Box(1))  # which has it repeated
    assert next(once)


def test_python_alone():
    assert numpy.arange(4).sum() == 6


def test_passing_failure_on():
    with pytest.raises(AttributeError):
        counts.fine_passing_failure_on(print)


def test_arguments_pass_unchanged():
    assert counts.fine_with_many_arguments(lambda *all: all) == (
        1,
        0.1,
        2,
        0.2,
        3,
        0.3,
        4,
        0.4,
        5,
        0.5,
        6,
        1.0,
    )


def test_in_threads():
    threads = [threading.Thread(target=rules.fine_allocating, args=(None,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_converting():
    assert rules.fine_converting([1, 2]) == rules.fine_converting(numpy.ones(3)) == 3
