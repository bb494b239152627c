import frames


def test_payload():
    assert frames.payload(b"DATA") == 0


def test_directive():
    assert frames.directive("a plain line") == 0


def test_fine():
    assert frames.fine(b"\x02hi") == "hi"
