import ring

SHARED = ["lives on"]


def test_scale():
    ring.scale(1)
    ring.scale(2_000_000_000)


def test_label():
    ring.label(8)
    ring.label(64)


def test_grow():
    ring.grow()


def test_keep():
    ring.keep(SHARED)


def test_peek():
    ring.peek()
