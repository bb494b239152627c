import array
import ctypes
import sys
import weakref

import sound


class Jar:
    pass


def test_shelf():
    shelf = sound.Shelf([1, 2])
    assert shelf[1] == 2
    shelf.close()
    sound.Shelf([array.array("u", b"\xff" * 4), 10**5000])


def test_an_operator_still_knows_its_own_slot():
    assert (sound.Shelf([]) + 1, 1 + sound.Shelf([])) == ("left", "right")


def test_nothing_is_kept_alive():
    jar = Jar()
    alive, count = weakref.ref(jar), sys.getrefcount(jar)
    sound.Shelf([jar]).close()
    assert sys.getrefcount(jar) == count
    del jar
    assert alive() is None


def test_a_profiler_sees_only_the_test():
    calls = []
    sys.setprofile(lambda frame, event, argument: calls.append(event))
    sound.zeros(1)
    sys.setprofile(None)
    assert "call" not in calls


def test_functions():
    byte = ctypes.c_char(b"a")
    assert sound.peek(ctypes.addressof(byte)) == 97
    sound.spin(3)
    sound.wait(1)
    sound.helper()
    sound.reach_out(True)
