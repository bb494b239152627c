"""test_NAME reaches the fault in the native function NAME."""

import contextlib
import ctypes
import functools
import operator

import counts
import pytest
import short_at_import


class Thing:
    pass


ARGUMENT, ITEM, RELEASED, RETURNED, GIVEN, CONTENT, HELD, ECHOED = (Thing() for _ in range(8))
SENT, UNPASSED, UNADDED, Raised = Thing(), Thing(), Thing(), type("Raised", (Exception,), {})
CACHED, LATER, ELDER = Thing(), Thing(), Thing()
PADDING = [CACHED, RELEASED, RETURNED, GIVEN, ECHOED, short_at_import.before, short_at_import.after] * 5
ctypes.pythonapi.Py_IncRef(ctypes.py_object(PADDING))  # so that none is ever freed, not even at exit


newcomer = functools.cache(Thing)


@pytest.fixture(scope="module")
def shared():
    return Thing()


def test_keeps_argument():
    for _ in range(3):
        counts.keeps_argument(ARGUMENT)


def test_keeps_item():
    counts.keeps_item([ITEM])


def test_releases_borrowed():
    counts.releases_borrowed([RELEASED])


def test_returns_borrowed():
    counts.returns_borrowed((RETURNED,))


def test_returns_argument():
    counts.returns_argument(ECHOED)


def test_gives_borrowed_away():
    counts.gives_borrowed_away(GIVEN)


def test_keeps_new_one():
    counts.keeps_new_one(Thing())


def test_keeps_another():
    counts.keeps_another(Thing())


def test_fine_with_fixture(shared):
    counts.Box(shared)


def test_keeps_fixture(shared):
    counts.keeps_fixture(shared)


def test_keeps_when_failing():
    counts.keeps_when_failing(HELD)


def test_keeps_sent():
    counts.fine_unmapping(None)
    counts.keeps_sent(item for item in [SENT])


def test_keeps_raised():
    counts.keeps_raised(Raised)
    with pytest.raises(Raised):
        counts.fine_fetching(Raised)


def test_keeps_unpassed():
    with pytest.raises(AttributeError):
        counts.keeps_unpassed(UNPASSED)


def test_keeps_unadded():
    counts.keeps_unadded(UNADDED)


def test_fine_first_calls():
    """So that the tests below are not repeated just for making one."""
    counts.lends_cached(None)
    counts.keeps_newcomer(None)
    counts.keeps_elder(None)


def test_lends_cached():
    counts.lends_cached(CACHED)


def test_keeps_later():
    counts.keeps_later(LATER)


def test_keeps_newcomer():
    counts.keeps_newcomer(newcomer())


def test_keeps_elder():
    counts.keeps_elder(ELDER)


def test_forgets_type():
    counts.TypeKeeper(1)


def test_forgets_content():
    counts.ContentKeeper(CONTENT)


def test_calls_too_early():
    with pytest.raises(KeyError):
        counts.calls_too_early([1])


def test_fails_silently():
    with contextlib.suppress(SystemError):
        len(counts.Box(None))


def test_ignores_failure():
    with contextlib.suppress(SystemError):
        list(map(operator.neg, [counts.Box("text")]))
