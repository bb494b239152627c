"""Recorded values and calls, written as Python."""

import io
import marshal
import random

import pytest

from toolchain.checks.calls.reading import read_recorded
from toolchain.checks.calls.recording import matches
from toolchain.probe.calls.model import Step, Value, code
from toolchain.probe.calls.source import expression, script, statement

pytestmark = pytest.mark.quick

OBJ, ONE = Value("object", "obj"), Value("literal", 1)
LITERALS = (
    None,
    True,
    -7,
    10**5000,
    -0.0,
    float("inf"),
    2j,
    "",
    "'\"\\\n\ud800{}",
    "ab" * 50,
    b"\0\xff",
    b"x" * 99,
    b"a" + bytes(50) + b"z",
    ...,
)


def made_up(chance, depth=0):
    """A value and its description."""
    kind = chance.choice([list, tuple, dict, set, bytearray, None, None] if depth < 3 else [None])
    if kind is None:
        return (data := chance.choice(LITERALS)), Value("literal", data)
    if kind is bytearray:
        return bytearray(data := chance.randbytes(chance.randrange(3))), Value("bytearray", data)
    pairs = [made_up(chance, 3 if kind is set else depth + 1) for _ in range(chance.randrange(3))]
    if kind is dict:
        items = tuple(one for key, (_, value) in enumerate(pairs) for one in (Value("literal", key), value))
        return {key: value for key, (value, _) in enumerate(pairs)}, Value("dict", None, items)
    return kind(value for value, _ in pairs), Value(kind.__name__, None, tuple(value for _, value in pairs))


def test_an_expression_gives_its_value_back():
    chance = random.Random(1)
    for _ in range(500):
        value, described = made_up(chance)
        again = eval(expression(described), {"io": io})
        assert (again == value, type(again)) == (True, type(value))


@pytest.mark.parametrize(
    ("form", "target", "arguments", "text"),
    [
        ("method", "__add__", (Value("literal", -1),), "obj + (-1)"),
        ("method", "__mul__", (code("(1) + (2)"),), "obj * ((1) + (2))"),
        ("method", "__rsub__", (ONE,), "1 - obj"),
        ("method", "__iadd__", (ONE,), "obj += 1"),
        ("method", "__setitem__", (ONE, ONE), "obj[1] = 1"),
        ("method", "__contains__", (Value("function"),), "(lambda *args, **kwargs: None) in obj"),
        ("method", "__call__", (ONE,), "obj(1)"),
        ("method", "from", (), "getattr(obj, 'from')()"),
        ("set", "size", (ONE,), "obj.size = 1"),
        ("delete", "size", (), "del obj.size"),
    ],
)
def test_statements(form, target, arguments, text):
    assert statement(Step("", form, target, OBJ, arguments)) == text


def test_a_script_imports_what_it_names_and_goes_on_after_an_exception():
    text = script(["pkg.sub.f('other.g', io.BytesIO())", "pkg.sub.f()"], ["pkg.sub", "other"], raising=[0, 1])
    assert text.splitlines() == [
        *("import contextlib", "import io", "import pkg.sub", ""),
        *("with contextlib.suppress(Exception):", "    pkg.sub.f('other.g', io.BytesIO())", "pkg.sub.f()"),
    ]


def test_patterns_name_whole_parts():
    name = "pkg.Archive.delete_all"
    assert all(matches(name, [one]) for one in (name, "Archive", "pkg", "delete*", "Archive.delete_all"))
    assert not any(matches(name, [one]) for one in ("delete", "chive", "Archive.read"))


def test_a_file_that_was_cut_anywhere_is_read_as_far_as_it_goes(tmp_path):
    items = [("format", 1, ""), *(("call", n, "function", "m", "f", None, (), (), True) for n in (1, 2))]
    whole = b"".join(len(data := marshal.dumps(item, 2)).to_bytes(4, "little") + data for item in items)
    counts = []
    for size in range(len(whole) + 1):
        (tmp_path / "1.calls").write_bytes(whole[:size])
        counts.append(len(read_recorded(tmp_path).traces[0].entries))
    assert (counts == sorted(counts), counts[-2:]) == (True, [1, 2])
