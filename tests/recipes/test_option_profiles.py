import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import need, sanenv

from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.interpreter.compilers import find_compiler
from toolchain.interpreter.runtime_options import supported_options
from toolchain.recipe.loading import load_recipe
from toolchain.recipe.options import format_options, parse_options
from toolchain.recipe.profiles import known_profiles, resolve_profiles

NAMES = st.from_regex(r"x[a-z_]{0,8}", fullmatch=True)
VALUES = st.text(st.characters(exclude_characters="'\0"), max_size=12)


@given(st.dictionaries(NAMES, VALUES, max_size=5))
def test_formatted_options_parse_back(options):
    assert parse_options(format_options(options), "test") == options


@given(st.lists(st.tuples(NAMES, st.integers(), st.text(" ,:\t\r\n", min_size=1, max_size=3)), max_size=5))
def test_any_separator_works_and_later_wins(items):
    text = "".join(f"{name}={value}{separator}" for name, value, separator in items)
    assert parse_options(text, "test") == {name: str(value) for name, value, _ in items}


@given(st.text("ab=:'\" ", max_size=12))
def test_any_text_parses_or_is_refused(text):
    try:
        assert all(parse_options(text, "test"))
    except ConfigError as error:
        assert error.remedy


def test_the_real_runtime_reads_a_quoted_path(tmp_path):
    (tmp_path / "p.c").write_text("#include <stdlib.h>\nint main(void) { free((void *)8); }")
    subprocess.run(
        [need("gcc"), "-w", "-fsanitize=address", tmp_path / "p.c", "-o", tmp_path / "p"], check=True
    )
    subprocess.run(
        [tmp_path / "p"], env={"ASAN_OPTIONS": format_options({"log_path": f'{tmp_path}/a b:c,"é"'})}
    )
    assert list(tmp_path.glob('a b:c,"é".*'))


@pytest.mark.parametrize("recipe", ["asan-gcc", "asan-clang"])
def test_the_runtimes_know_every_shipped_option(tmp_path, recipe):
    need("clang-19" if "clang" in recipe else "gcc-12")
    settings = load_settings(tmp_path)
    settings = load_settings(tmp_path, {"profile": tuple(known_profiles(settings))})
    compiler = find_compiler(load_recipe(recipe).compiler)
    for phase in ("build", "test"):
        for option in resolve_profiles(settings, load_recipe(recipe), phase).options:
            assert option.name in supported_options(compiler, option.tool)


def test_profiles_compose_and_the_environment_comes_last(tmp_path, monkeypatch):
    (tmp_path / "more").write_text("redzone=64")
    (tmp_path / "sanenv.toml").write_text(
        "profile = ['mine', 'cuda']\n[profiles.mine]\nextend = 'strict'\n"
        "asan = 'redzone=32,detect_leaks=0'\nbuild.asan.verbosity = 1"
    )
    monkeypatch.setenv("LSAN_OPTIONS", f"detect_leaks=1 suppressions='x y.supp' include={tmp_path}/more")
    settings = load_settings(tmp_path)
    resolved = resolve_profiles(settings, settings.load_recipe())
    values = {option.name: (option.value, option.origin) for option in resolved.options}
    assert values["redzone"] == ("64", "LSAN_OPTIONS") and values["protect_shadow_gap"] == (
        "0",
        "profile cuda",
    )
    assert (
        resolved.detects_leaks
        and resolved.fail_import_leaks
        and resolved.suppressions == (tmp_path / "x y.supp",)
    )
    build = resolve_profiles(settings, settings.load_recipe(), "build").variables()["ASAN_OPTIONS"]
    assert "verbosity=1" in build and "detect_leaks=0" in build and "redzone" not in build


@pytest.mark.parametrize(
    ("variable", "text", "remedy"),
    [
        ("ASAN_OPTIONS", "detect_leak=0", "'detect_leaks'"),
        ("ASAN_OPTIONS", "print_stacktrace=1", "UBSAN_OPTIONS"),
        ("ASAN_OPTIONS", "detect_leaks=True", "true"),
        ("ASAN_OPTIONS", "redzone=0x10", "decimal"),
        ("ASAN_OPTIONS", "malloc_context_size=999", "255"),
        ("UBSAN_OPTIONS", "halt_on_error", "name=value"),
        ("SANENV_PROFILE", "strcit", "'strict'"),
    ],
)
def test_a_wrong_option_is_an_error(tmp_path, variable, text, remedy):
    for command in (["profile", "show"], ["test"]):
        done = sanenv(*command, env={variable: text}, cwd=tmp_path)
        assert done.returncode == 2 and remedy in done.stderr, done.stderr


def test_show_gives_value_origin_and_purpose(tmp_path):
    lines = sanenv(
        "profile", "show", "fast", env={"ASAN_OPTIONS": "redzone=32"}, cwd=tmp_path
    ).stdout.splitlines()
    assert any(
        "malloc_context_size=12" in line and "profile fast" in line and "frames kept" in line
        for line in lines
    )
    assert any("redzone=32" in line and "redzones around heap objects" in line for line in lines)
