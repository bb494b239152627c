"""The choice among the references that were left over, and what counts as drift."""

import pytest

from toolchain.checks.references.inside.blame import Balance, Leftover, debtors, explanation

pytestmark = pytest.mark.quick


def left(line, amount, action="taken", test="t"):
    return Leftover(1, "", amount, 1, action, "", (("m.so", line),), tests=(test,))


def lines(places):
    return {place.native[0][1] for place in places}


@pytest.mark.parametrize(
    ("visible", "pointers", "drift"), [(2, 2, 2), (-3, -1, -3), (2, 0, 0), (0, -1, 0), (1, -1, 0)]
)
def test_both_measures_must_move_the_same_way(visible, pointers, drift):
    assert Balance(1, 0, 0, visible, pointers).drift == drift


def test_one_place_in_many_tests_is_summed():
    (place,) = explanation(3, [left(10, 1, test="a"), left(10, 2, test="b")])
    assert (place.amount, place.calls, place.tests) == (3, 2, ("a", "b"))


def test_two_bugs_on_one_object_are_both_named():
    assert lines(explanation(5, [left(10, 2), left(20, 3)])) == {10, 20}


def test_a_borrowed_pointer_that_came_and_went_is_not_blamed():
    borrowed = [left(20, -4, "stored"), left(30, 4, "forgotten")]
    assert lines(explanation(4, [*borrowed, left(10, 4)])) == {10}
    assert explanation(4, borrowed) == []


def test_leftovers_of_the_other_sign_or_far_too_large_explain_nothing():
    assert explanation(1, [left(10, -1, "released")]) == []
    assert explanation(1, [left(10, 50)]) == []


def test_a_busy_objects_drift_may_be_a_little_off():
    assert lines(explanation(-197, [left(10, -200, "released")])) == {10}


def test_a_deficit_is_put_down_to_the_surest_debt():
    debts = [left(10, -1, "released"), left(20, -1, "stored"), left(30, -1, "handed-over")]
    assert lines(debtors(debts)) == {30}
    assert lines(debtors(debts[:2])) == {20}
