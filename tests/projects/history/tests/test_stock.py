import stock


def test_label():
    stock.label()


def test_wrap():
    assert stock.wrap(1) == [1]


def test_pair():
    assert stock.pair([1]) == ("[1]", "[1]")


def test_total():
    assert stock.total(b"\x01\x02") >= 0
