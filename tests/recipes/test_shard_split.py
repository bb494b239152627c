import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolchain.probe.pytest.shards import split

pytestmark = pytest.mark.quick


@given(st.dictionaries(st.text(max_size=4), st.floats(0.01, 100), max_size=30), st.integers(1, 6))
def test_shards_cover_each_test_once_and_evenly(durations, count):
    shards = split(durations, count, durations)
    assert sorted(name for shard in shards for name in shard) == sorted(durations)
    assert shards == split(reversed(durations), count, durations)
    loads = [sum(map(durations.get, shard)) for shard in shards]
    assert max(loads) - min(loads) <= max(durations.values(), default=0) + 1e-6


def test_without_durations_the_counts_are_even():
    assert sorted(map(len, split("abcdefg", 3, {}))) == [2, 2, 3]
