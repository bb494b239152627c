import json
import shutil

import pytest
from ci_support import write_project
from support import sanenv

from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.ci.keys import cache_layers
from toolchain.interpreter.ccache import ccache_environment
from toolchain.interpreter.plan import plan_interpreter

ALL = {"interpreter", "dependencies", "ccache"}


@pytest.fixture
def project(tmp_path):
    extras = '[project.optional-dependencies]\ntest = ["shelf[fast]"]\nfast = ["six"]\ndocs = ["sphinx"]\n'
    folder = write_project(tmp_path / "shelf", f'{extras}[tool.sanenv]\nrecipe = "ours.toml"\ntimeout = 60\n')
    (folder / "ours.toml").write_text('extend = "asan"\n')
    (folder / "requirements-test.txt").write_text("-c pins.txt\nattrs\n")
    (folder / "pins.txt").write_text("attrs==25.1\n")
    return folder


def keys_of(project):
    settings = load_settings(project)
    return {
        layer.name: layer.key
        for layer in cache_layers(plan_interpreter(settings.load_recipe(), settings), settings)
    }


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("tests/test_shelf.py", "item(3)", "item(2)", set()),
        ("pyproject.toml", "timeout = 60", "timeout = 90", set()),
        ("pyproject.toml", "sphinx", "mkdocs", set()),
        ("requirements-test.txt", "attrs", "attrs  # a comment", set()),
        ("ours.toml", "\n", '\ndescription = "ours"\n', set()),
        ("shelf.c", "calloc(4", "calloc(5", {"ccache"}),
        ("ours.toml", "\n", '\n[extensions]\ncflags = ["-DX"]\n', {"ccache"}),
        ("pyproject.toml", '"six"', '"six>=1.17"', {"dependencies", "ccache"}),
        ("pyproject.toml", '["setuptools"]', '["setuptools", "cython"]', {"dependencies", "ccache"}),
        ("pins.txt", "25.1", "25.3", {"dependencies", "ccache"}),
        ("ours.toml", "\n", '\n[build]\ncflags = ["-DX"]\n', ALL),
        ("ours.toml", "\n", '\n[python]\nversion = "3.13.4"\n', ALL),
    ],
)
def test_keys_change_when_their_content_would(project, file, old, new, changed):
    before = keys_of(project)
    (project / file).write_text((project / file).read_text().replace(old, new))
    assert {name for name, key in keys_of(project).items() if key != before[name]} == changed


def test_another_build_of_the_compiler_changes_every_key(project, tmp_path, monkeypatch):
    before = keys_of(project)
    for name in ("gcc", "g++"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'gcc (Vendor 12.2.0-99) 12.2.0'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert not set(keys_of(project).values()) & set(before.values())


def test_keys_need_no_store_and_do_not_depend_on_paths(project, tmp_path):
    elsewhere = shutil.copytree(project, tmp_path / "else where", copy_function=shutil.copy)
    done = sanenv(
        "cache", "key", "--format", "json", cwd=elsewhere, env={"SANENV_HOME": str(tmp_path / "home")}
    )
    layers = json.loads(done.stdout)
    assert {name: layer["key"] for name, layer in layers.items()} == keys_of(project)
    assert [len(layer["restore_keys"]) for layer in layers.values()] == [0, 1, 2]
    assert all(layer["key"].startswith(key) for layer in layers.values() for key in layer["restore_keys"])
    assert not (tmp_path / "home").exists()


def test_ccache_gets_only_sizes_that_it_can_read(tmp_path):
    sizes = [ccache_environment(tmp_path, size)["CCACHE_MAXSIZE"] for size in ("2G", "500 mb", "1.5GiB")]
    assert sizes == ["2G", "500M", "1.5Gi"]
    with pytest.raises(ConfigError, match="ccache-size"):
        ccache_environment(tmp_path, "large")
