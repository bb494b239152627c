import os

import nest


def test_parse():
    faults = int(os.environ["FAULTS"])
    assert [nest.parse(data, faults) for data in (b"[n]", b"(r(wb")] == [[None], (1.5, ("word", b"blob"))]
