"""Which `return` a function left by, from the last line at which it was seen."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolchain.checks.references.returns import next_return

pytestmark = pytest.mark.quick

SOURCE = """\
PyObject *first(void) {
    PyObject *item = get("return 0;"); /* return 1; */
    if (!item) return NULL;
    if (check(item) < 0) goto failed;
    return PyLong_FromLong(1);
failed:
    return NULL;
}
PyObject *second(int flag) {
    call();
    if (flag) Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}
PyObject *third(void) {
    CHECKED(call());
    return NULL;
}""".splitlines()


@pytest.mark.parametrize(
    ("seen", "raised", "line"),
    [(2, True, 3), (4, True, 7), (4, False, 5), (5, False, 5), (10, False, None), (15, True, None)],
)
def test_the_way_out(seen, raised, line):
    assert next_return(SOURCE, seen, raised) == line


@given(
    st.lists(st.sampled_from([*SOURCE, "/*", '"', "goto first;", "first:"])),
    st.integers(1, 20),
    st.booleans(),
)
def test_any_text_gives_a_later_return_or_none(lines, seen, raised):
    line = next_return(lines, seen, raised)
    assert line is None or (line >= seen and "return" in lines[line - 1].lower())
