import sample


def test_item():
    sample.item(4)


def test_first_byte():
    sample.first_byte(True)


def test_make_list():
    sample.make_list(True)


def test_new():
    sample.Buffer()


def test_c_add():
    sample.add_in_c(2**31 - 1)


def test_c_item():
    sample.item_in_c(4)
