import in_c


def test_spins():
    assert in_c.spins(None) == []


def test_fails_anyway():
    assert in_c.ok_use(None) is None


def test_allocates_nothing():
    assert in_c.never_called
