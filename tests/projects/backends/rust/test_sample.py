import ctypes
from importlib.util import find_spec

library = ctypes.CDLL(find_spec("sample").origin)


def test_sum():
    library.sum_one_too_many(4)
