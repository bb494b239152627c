import pytest
import sample


def test_the_same_calls_made_correctly():
    assert (sample.item(3), sample.first_byte(False)) == (0, ord("s"))
    assert (sample.add_in_c(1), sample.item_in_c(3)) == (2, 0)
    assert sample.answer(type("Answer", (), {"__bool__": lambda self: True}))
    sample.make_list(False)
    sample.Buffer().close()


@pytest.mark.parametrize("backtrace", ["1", "0"])
def test_a_panic(monkeypatch, backtrace):
    monkeypatch.setenv("RUST_BACKTRACE", backtrace)
    with pytest.raises(BaseException, match="given up"):
        sample.give_up()


def test_statics():
    with pytest.raises(Exception, match="refused"):
        sample.use_statics()
