"""Which CPython a project gets, and what a lock file holds it to."""

from types import SimpleNamespace

import pytest
import tomlkit
from msgspec.structs import replace

from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.cli.options import to_repeat
from toolchain.environment import lockfile
from toolchain.interpreter import plan, stock
from toolchain.interpreter.compilers import Compiler
from toolchain.recipe.build_flags import compile_flags, configure_options
from toolchain.recipe.loading import load_recipe

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def in_the_project(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def compilers(monkeypatch):
    """A machine whose default is gcc 14, and which has gcc 12 too."""
    installed = [
        Compiler(family="gcc", version=version, banner=f"(Vendor) {version}", cc="", cxx="")
        for version in ("14.2.0", "12.2.0")
    ]
    monkeypatch.setattr("toolchain.interpreter.compilers._installed", lambda pin: installed)
    monkeypatch.setattr("toolchain.interpreter.compilers.packages_for", lambda pin: ("gcc", "gcc"))


def python_of(project, **flags):
    python = load_settings(project, flags).load_recipe().python
    return python.version + "t" * python.free_threaded


def planned(project, **flags):
    settings = load_settings(project, flags)
    made = plan.plan_interpreter(settings.load_recipe(), settings)
    if settings.values.locked:
        lockfile.locked_for(made, project)
    return made


def lock(project, **flags):
    settings = replace(load_settings(project, flags), reads_lock=False)
    interpreter = SimpleNamespace(plan=plan.plan_interpreter(settings.load_recipe(), settings))
    built = SimpleNamespace(packages={}, own_packages=(), build_packages={})
    lockfile.write_lock(SimpleNamespace(settings=settings, built=built, interpreter=interpreter))


@pytest.mark.parametrize(
    ("recipe", "asked", "expected"),
    [
        ("asan", "3.10", "3.10.20"),
        ("asan", "3.15", "3.15.0"),
        ("asan", "3.14t", "3.14.4t"),
        ("asan", "3.12.7", "3.12.7"),
        ("asan-3.11", "3.13", "3.13.5"),
        ("asan-clang", "3.11", "3.11.2"),
        ("tsan", None, "3.13.5t"),
        ("tsan", "3.14", "3.14.4t"),
    ],
)
def test_python_chooses_the_version_for_any_recipe(tmp_path, recipe, asked, expected):
    assert python_of(tmp_path, recipe=recipe, python=asked) == expected


def test_a_version_is_the_same_interpreter_as_its_recipe(tmp_path):
    assert planned(tmp_path, python="3.14").key == planned(tmp_path, recipe="asan-3.14").key
    assert planned(tmp_path, recipe="asan-3.11", python="3.13").key == planned(tmp_path).key
    chosen = load_settings(tmp_path, {"recipe": "tsan", "python": "3.14t"}).load_recipe()
    assert (chosen.python, chosen.build) == (load_recipe("tsan-3.14").python, load_recipe("tsan-3.14").build)


def test_flag_then_variable_then_setting(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.sanenv]\npython = 3.10")
    assert python_of(tmp_path) == "3.10.20"
    monkeypatch.setenv("SANENV_PYTHON", "3.11")
    assert (python_of(tmp_path), python_of(tmp_path, python="3.14")) == ("3.11.2", "3.14.4")
    assert to_repeat({"python": "3.14"}) == ["--python", "3.14"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"python": "3.9"}, "no CPython 3.9"),
        ({"python": "3.9.2"}, "too old"),
        ({"python": "3.11t"}, "too old for free threading"),
        ({"python": "3.11", "recipe": "tsan"}, "too old for free threading"),
        ({"python": "/usr/bin/python3"}, "is not a version"),
        ({"python": "3.11", "recipe": "own"}, "its own source"),
    ],
)
def test_a_version_that_cannot_be_had_is_refused(tmp_path, flags, message):
    (tmp_path / "own.toml").write_text("extend = 'asan'\npython.checkout = '.'")
    with pytest.raises(ConfigError, match=f"^--python: .*{message}"):
        python_of(tmp_path, **flags)


def test_a_program_in_the_settings_is_not_ignored_in_silence(tmp_path, capsys):
    (tmp_path / "sanenv.toml").write_text("python = 'python3.11'")
    assert planned(tmp_path).version == "3.13.5"
    assert "'python3.11' is not a version" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("pyproject.toml", "project.requires-python = '>=3.8'", "3.13.5"),
        ("pyproject.toml", "project.requires-python = '>=3.14'", "3.14.4"),
        ("pyproject.toml", "project.requires-python = '>=3.9, <3.12'", "3.11.2"),
        ("pyproject.toml", "project.requires-python = '!=3.13.*'", "3.14.4"),
        ("pyproject.toml", "project.requires-python = 'nonsense'", "3.13.5"),
        ("pyproject.toml", "project.requires-python = '<3'", "3.13.5"),
        ("PKG-INFO", "Name: a\nRequires-Python: >=3.15\n", "3.15.0"),
        ("setup.cfg", "[options]\npython_requires = ~=3.10.0\n", "3.10.20"),
        ("setup.py", "# python_requires='<3.11'\nsetup(python_requires='<3.13')", "3.12.13"),
    ],
)
def test_the_default_gives_way_to_requires_python(tmp_path, file, text, expected):
    (tmp_path / file).write_text(text)
    assert python_of(tmp_path) == python_of(tmp_path, recipe="asan-gcc") == expected
    assert python_of(tmp_path, recipe="asan-3.13") == python_of(tmp_path, python="3.13") == "3.13.5"


def test_a_lock_wins_until_it_is_made_again(tmp_path):
    lock(tmp_path)
    (tmp_path / "pyproject.toml").write_text("project.requires-python = '>=3.14'")
    assert python_of(tmp_path) == planned(tmp_path, locked=True).version == "3.13.5"
    lock(tmp_path)
    assert planned(tmp_path, locked=True).version == "3.14.4"


def test_each_version_has_a_lock_of_its_own(tmp_path):
    lock(tmp_path, python="3.14t")
    assert python_of(tmp_path) == "3.14.4t"
    lock(tmp_path, python="3.11")
    lock(tmp_path)
    versions = [planned(tmp_path, locked=True, python=asked).version for asked in (None, "3.11", "3.14t")]
    assert versions == ["3.13.5", "3.11.2", "3.14.4"]
    with pytest.raises(ConfigError, match=r"python is 3\.12\.13, locked as 3\.13\.5"):
        planned(tmp_path, locked=True, python="3.12")


def as_an_earlier_release_wrote_it(project, name):
    document = tomlkit.parse((project / "sanenv.lock").read_text()).unwrap()
    inputs = document["recipes"][name]["interpreter"]
    inputs |= {"python": "3.13.2", "source": f"sha256 {'a' * 64}", "pyenv": "b" * 40}
    inputs |= {"compiler": "gcc (Vendor) 12.2.0", "uninstrumented": []}
    inputs["cflags"][inputs["cflags"].index("-O1")] = "-O2"
    inputs["configure"].remove("--without-ensurepip")
    (project / "sanenv.lock").write_text(tomlkit.dumps(document))
    return inputs


@pytest.mark.parametrize("recipe", ["asan", "asan-3.13", "asan-gcc", "own"])
def test_locked_builds_what_was_locked_though_the_shipped_recipe_changed(tmp_path, recipe):
    (tmp_path / "own.toml").write_text("extend = 'asan'\nbuild.cflags = ['-DA', '-DB']")
    lock(tmp_path, recipe=recipe)
    inputs = as_an_earlier_release_wrote_it(tmp_path, recipe)
    assert inputs.items() <= planned(tmp_path, recipe=recipe, locked=True).inputs.items()
    assert planned(tmp_path, recipe=recipe).version == "3.13.5"


@pytest.mark.parametrize(
    "change", ["build.cflags = ['-DB']", "", "build.cflags = ['-DA', '-DB']\npython.debug = true"]
)
def test_locked_refuses_a_change_to_the_projects_own_recipe(tmp_path, change):
    (tmp_path / "own.toml").write_text("extend = 'asan'\nbuild.cflags = ['-DA', '-DB']")
    lock(tmp_path, recipe="own")
    (tmp_path / "own.toml").write_text(f"extend = 'asan'\n{change}")
    with pytest.raises(ConfigError, match="locked as"):
        planned(tmp_path, recipe="own", locked=True)


def test_a_locked_compiler_that_is_missing_is_a_difference(tmp_path):
    lock(tmp_path)
    (tmp_path / "sanenv.lock").write_text((tmp_path / "sanenv.lock").read_text().replace("14.2.0", "13.1.0"))
    with pytest.raises(ConfigError, match="locked as gcc 13"):
        planned(tmp_path, locked=True)


def test_each_series_gets_the_options_that_it_has():
    recipes = {minor: load_recipe(f"asan-3.{minor}") for minor in range(10, 16)}

    def having(word):
        return [
            minor for minor, r in recipes.items() if word in configure_options(r) + compile_flags(r, "gcc")
        ]

    assert having("-DPyFloat_MAXFREELIST=0") == [10]
    assert having("--without-freelists") == [11, 12, 13]
    assert having("--without-system-libmpdec") == [15]


def test_preload_finds_a_stock_interpreter_by_its_version(tmp_path, monkeypatch):
    answers = {"python3.14": "cpython 3 14 1  /opt/a b", "python3.14t": "cpython 3 14 2 t /opt/t"}
    for name, answer in answers.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{answer}'")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    def found(asked):
        path, version, _ = stock.find_stock_python(load_settings(tmp_path, {"python": asked}))
        return str(path), version

    assert found("3.14") == found(str(tmp_path / "python3.14")) == ("/opt/a b", "3.14.1")
    assert found("3.14t") == ("/opt/t", "3.14.2")
    with pytest.raises(ConfigError, match=r"no CPython 3\.14\.99"):
        found("3.14.99")
