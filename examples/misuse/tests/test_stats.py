import stats


def test_total():
    assert stats.total([1.5, 2.5]) == 4
