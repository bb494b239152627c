import sample


def test_own_assertion():
    sample.positive(0)


def test_assertion_of_python():
    sample.length((1, 2))


def test_locals_are_filled():
    assert sample.unset() in (b"\xfe" * 4, b"\xaa" * 4)


def test_overflow_in_a_light_file():
    sample.light(4, 0)


def test_undefined_behaviour_in_a_light_file():
    sample.light(0, 2**31 - 1)
