import json

import pytest
from support import sanenv

from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.interpreter.compilers import Compiler
from toolchain.interpreter.plan import plan_interpreter
from toolchain.recipe.loading import load_recipe, shipped_recipes

pytestmark = pytest.mark.quick


@pytest.fixture
def recipe(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return load_recipe("mine.toml", tmp_path)

    return load


def test_shipped_recipes_are_pinned():
    versions = {f"asan-3.{minor}" for minor in range(10, 16)}
    assert {"asan", "asan-gcc", "asan-clang", "tsan", "tsan-3.14", "preload", *versions} == set(
        shipped_recipes()
    )
    for loaded in map(load_recipe, shipped_recipes()):
        assert loaded.python.sha256 and len(loaded.pyenv.commit) == 40


def test_flags_add_to_the_parents_unless_replaced(recipe):
    loaded = recipe('extend = "asan"\n[build]\ncflags = "-DA -DB"\nconfigure = { replace = ["--x"] }')
    assert loaded.build.cflags == (*load_recipe("asan").build.cflags, "-DA", "-DB")
    assert loaded.build.configure == ("--x",)
    assert loaded.origins["build.cflags"].startswith("asan.toml + ")


def test_another_version_drops_the_parents_checksum(recipe, tmp_path):
    (tmp_path / ".python-version").write_bytes(b"\xef\xbb\xbf# pinned\r\n3.12.7\r\n")
    loaded = recipe('extend = "asan"\n[python]\nversion = { file = ".python-version" }')
    assert (loaded.python.version, loaded.python.sha256) == ("3.12.7", ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_as_people_save_it(recipe, encoding):
    loaded = recipe(
        'Extend = "ASAN"\r\n[Compiler]\r\nFamily = "Clang"\r\nversion = 18.10\r\n[python]\r\nfree_threaded = true',
        encoding,
    )
    assert (loaded.compiler.family, loaded.compiler.version, loaded.python.free_threaded) == (
        "clang",
        "18.10",
        True,
    )


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        ("[python]\nversoin = '3.13.5'", "python.versoin", "'version'"),
        ("[python]\nversion = 3.10", "'3.10' is not an exact", "3.10.13"),
        ("[python]\nversion = '3.9.2'", "too old", "3.10"),
        ("[python]\nsha256 = 'abc'", "python.sha256", "64 digits"),
        ("[python]\ndebug = 'perhaps'", "python.debug", "true or false"),
        ("[python]\npatches = ['absent.diff']", "absent.diff does not exist", "relative"),
        ("[python]\ntarball = 'https://example.invalid/p.tgz'", "no checksum", "sha256"),
        ("[pyenv]\ncommit = 'master'", "pyenv.commit", "40 digits"),
        ("[compiler]\nfamily = 'clnag'", "compiler.family", "'clang'"),
        ("[compiler]\nfamily = 'clang'", "compiler.version", "version"),
        ("[build]\ncflags = 3", "build.cflags", "list"),
        ("sanitizers = ['adress']", "sanitizers", "'address'"),
        ("sanitizers = ['address', 'thread']", "sanitizers", "tsan"),
        ("python = '3.13.5'", "python must be a table", "table"),
        ("format = 2", "format 2", "Upgrade"),
        ("description = unquoted", "line 2", "quotes"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_a_remedy(recipe, text, message, remedy):
    with pytest.raises(ConfigError) as caught:
        recipe(f'extend = "asan"\n{text}\n')
    assert "mine.toml" in caught.value.message and message in caught.value.message
    assert remedy in caught.value.remedy


def test_a_cycle_is_exit_2(tmp_path):
    (tmp_path / "a.toml").write_text('extend = "b.toml"')
    (tmp_path / "b.toml").write_text('extend = "a"')
    done = sanenv("recipe", "show", "a.toml", cwd=tmp_path)
    assert done.returncode == 2 and "a.toml -> b.toml -> a.toml" in done.stderr


def test_new_then_show(tmp_path):
    assert (
        sanenv("recipe", "new", "ci/mine", "--extend", "asan-clang", cwd=tmp_path).stdout == "ci/mine.toml\n"
    )
    shown = json.loads(sanenv("recipe", "show", "ci/mine.toml", "--format", "json", cwd=tmp_path).stdout)
    assert shown["compiler.version"] == {"value": ">=19", "origin": "asan-clang.toml"}
    assert sanenv("recipe", "new", "ci/mine", cwd=tmp_path).returncode == 2


def test_the_key_changes_exactly_with_the_binary(recipe, tmp_path, monkeypatch):
    compiler = Compiler(family="gcc", version="12.2.0", banner="12.2.0", cc="", cxx="")
    monkeypatch.setattr("toolchain.interpreter.compilers._installed", lambda pin: [compiler])

    def key(text):
        return plan_interpreter(recipe(f'extend = "asan"\n{text}'), load_settings(tmp_path)).key

    (tmp_path / "fix.diff").write_text("one")
    same = ["", "description = 'x'", "[extensions]\ncflags = ['-DX']", "[compiler]\nlauncher = 'none'"]
    different = [
        *(f"[build]\n{name} = ['-x']" for name in ("configure", "cflags", "ldflags", "uninstrumented")),
        *(f"[python]\n{name} = true" for name in ("debug", "shared", "free-threaded")),
        "[python]\nversion = '3.13.4'",
        f"[pyenv]\ncommit = '{'a' * 40}'",
        "sanitizers = ['thread']",
        "[python]\npatches = ['fix.diff']",
    ]
    assert len(set(map(key, same))) == 1
    keys = set(map(key, ["", *different]))
    (tmp_path / "fix.diff").write_text("two")
    assert len(keys | {key(different[-1])}) == len(different) + 2
