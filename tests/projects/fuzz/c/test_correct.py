import os

import wire


def test_fine():
    wire.fine(b"abc")


def test_slow():
    wire.slow(b"for a bit")


def test_discard(tmp_path):
    assert not wire.discard(os.environ.get("KEPT", str(tmp_path)), b"ab")


def test_add():
    assert wire.add(2) == 4
