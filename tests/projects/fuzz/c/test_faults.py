import io

import wire


def test_pairs():
    wire.pairs(b"abcd")


def test_lost_name():
    wire.lost_name(b"abcd")


def test_freed_name():
    wire.freed_name(b"abcd")


def test_nested():
    assert wire.nested(b"N( ( x") == 2


def test_from_file():
    wire.from_file(io.BytesIO(b"abc"))


def test_from_path(tmp_path):
    (tmp_path / "a.bits").write_bytes(b"\x01")
    assert wire.from_path(str(tmp_path / "a.bits")) == 2


def test_two_faults():
    wire.two_faults(b"abcd")


def test_reader():
    reader = wire.Reader()
    reader.feed(b"a")
    reader.close()
