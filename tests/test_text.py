import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolchain.base.errors import ConfigError
from toolchain.base.files import read_text
from toolchain.base.text import decode, decode_blocks, decode_exactly, inert, inert_line
from toolchain.checks.registry import load_settings

pytestmark = pytest.mark.quick

TEXT = "# Größe “€”\nleak:café\n"
UTFS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
SAVED = [(mark + TEXT).encode(codec) for codec in UTFS for mark in ("", "\ufeff")] + [TEXT.encode("cp1252")]


@pytest.mark.parametrize("data", SAVED, ids=range(len(SAVED)))
def test_every_way_of_saving_gives_the_same_text_and_can_be_written_back(data):
    assert decode(data) == "".join(decode_blocks(data[i : i + 5] for i in range(0, len(data), 5))) == TEXT
    text, codec = decode_exactly(data)
    assert text.encode(codec) == data


def test_mixed_encodings_line_ends_and_holes(tmp_path):
    (tmp_path / "file").write_bytes("\ufeffé\r\n".encode() + "ü\r".encode("cp1252"))
    assert read_text(tmp_path / "file") == "é\nü\n"
    assert decode(b"\0" * 9 + b"leak") == "\0" * 9 + "leak"
    assert decode(b"") == "".join(decode_blocks([])) == ""


@settings(derandomize=True, deadline=None)
@given(st.binary())
def test_any_bytes_are_some_text(data):
    assert inert_line(decode(data)).encode().count(b"\n") == 0


def test_inert_text():
    hostile = "\x1b[2J\u202e\udcff\n ::error::\t##[group] ##vso[task]"
    assert inert(hostile) == "\\x1b[2J\\u202e\\udcff\n : :error::\t# #[group] # #vso[task]"
    assert inert_line("::a\n::b") == ": :a\\n::b"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tool = 1", "tool must be a table"),
        ("[[tool]]", "tool must be a table"),
        ("tool.sanenv = 1", "must be a table"),
        ("a = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("tool.sanenv.ci" + ".a" * 500 + " = 1", "nested too deeply"),
    ],
    ids=range(5),
)
def test_toml_of_the_wrong_shape_gets_a_message(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(ConfigError, match=rf"pyproject\.toml.*{message}"):
        load_settings(tmp_path)


def test_an_invisible_mistake_in_toml_is_shown(tmp_path):
    (tmp_path / "sanenv.toml").write_text("\nrecipe =\u00a0'asan'\n", "utf-8")
    with pytest.raises(ConfigError, match="line 2") as caught:
        load_settings(tmp_path)
    assert "recipe =\\xa0'asan'" in caught.value.details
