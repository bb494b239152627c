import in_cpp
import in_cython


def test_in_cpp():
    row = in_cpp.Row(4)
    assert (row.unchecked(1), row.checked(1), row.size) == (0, 0, 4)


def test_in_cython():
    row = in_cython.Row()
    assert (row.may_be_none(in_cython.Row()), row.not_none(row), row.count(1, 2)) == (0, 0, 2)
