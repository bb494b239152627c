import pytest

from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.environment.dependencies import find_test_dependencies

pytestmark = pytest.mark.quick


@pytest.fixture
def project(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, newline="")
        return tmp_path

    return write


def test_flags_beat_variables_which_beat_the_file(project, monkeypatch):
    folder = project(
        {
            "pyproject.toml": "[tool.sanenv]\ntimeout = 1.5\nmax-crashes = 1\nthreads = 1\nsuppressions = 'a.supp'"
        }
    )
    monkeypatch.setenv("SANENV_MAX_CRASHES", "2")
    monkeypatch.setenv("SANENV_THREADS", "2")
    settings = load_settings(folder, {"threads": 3, "timeout": None, "suppressions": ("/b.supp",)})
    assert (settings.values.timeout, settings.values.max_crashes, settings.values.threads) == (1.5, 2, 3)
    assert list(map(str, settings.suppressions)) == [f"{folder}/a.supp", "/b.supp"]


@pytest.mark.parametrize("header", ["", "[tool.sanenv]\r\n"])
def test_settings_as_people_save_them(project, header):
    folder = project(
        {
            "sanenv.toml": f"\ufeff{header}Test_Requires = 'a b'\r\nrecipe = 'ASAN-GCC'\r\n"
            "environment = 'X=\"1 2\"'\r\n"
        }
    )
    settings = load_settings(folder)
    assert (settings.values.test_requires, settings.values.environment) == (("a", "b"), {"X": "1 2"})
    assert settings.load_recipe().name == "asan-gcc"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"sanenv.toml": "test-require = []"}, ["sanenv.toml", "'test-requires'"]),
        ({"sanenv.toml": "timeout = 'long'"}, ["timeout", "number"]),
        ({"sanenv.toml": "recipe = 'asna'"}, ["recipe", "'asan'"]),
        ({"sanenv.toml": "sources = ['mirrors']"}, ["sources", "'mirror'"]),
        ({"sanenv.toml": "[repositories.x]\nurl = 'u'"}, ["repositories", "ref"]),
        ({"sanenv.toml": "", "pyproject.toml": "[tool.sanenv]"}, ["both"]),
    ],
)
def test_a_wrong_setting_is_named(project, files, words):
    with pytest.raises(ConfigError) as caught:
        load_settings(project(files))
    assert all(word in caught.value.message + caught.value.remedy for word in words)


GROUPS = "[dependency-groups]\nbase = ['a']\ndev = ['d']\n"


@pytest.mark.parametrize(
    ("files", "lines", "extras"),
    [
        ({"pyproject.toml": GROUPS + "Tests = ['b', {include-group = 'base'}]"}, ["b", "a"], []),
        ({"pyproject.toml": GROUPS}, ["d"], []),
        ({"pyproject.toml": GROUPS + "[project.optional-dependencies]\ntest = ['e']"}, [], []),
        (
            {"pyproject.toml": GROUPS + "[tool.cibuildwheel]\ntest-requires = 'c>=1 f'\ntest-extras = 'x,y'"},
            ["c>=1", "f"],
            ["x", "y"],
        ),
        (
            {
                "pyproject.toml": "[tool.cibuildwheel]\ntest-requires = ['-r', '{project}/r.txt']",
                "r.txt": "g",
            },
            ["g"],
            [],
        ),
        (
            {
                "tests/requirements.txt": "-r ../r.txt\r\n-e .[z]  # us\r\n",
                "r.txt": "h==1 \\\n --hash=sha256:0",
            },
            ["h==1"],
            ["z"],
        ),
        ({"requirements-dev.txt": "i"}, ["i"], []),
        (
            {
                "pyproject.toml": GROUPS + "[tool.sanenv]\ntest-groups = ['base']",
                "requirements-test.txt": "j",
            },
            ["a"],
            [],
        ),
    ],
)
def test_test_dependencies_are_found_as_projects_declare_them(project, files, lines, extras):
    wanted = find_test_dependencies(load_settings(project(files)))
    assert (list(wanted.lines), list(wanted.extras)) == (lines, extras)


def test_a_file_named_sanenv_supp_needs_no_setting(tmp_path):
    (usual := tmp_path / "sanenv.supp").touch()
    assert load_settings(tmp_path, {"suppressions": ("/b.supp",)}).values.suppressions == (
        str(usual),
        "/b.supp",
    )
    (tmp_path / "sanenv.toml").write_text("suppressions = []")
    assert load_settings(tmp_path).suppressions == ()


def test_the_flags_are_kept_in_a_form_that_holds_in_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = load_settings(tmp_path, {"suppressions": ("a.supp",), "python": "bin/python", "threads": None})
    assert given.flags == {"suppressions": [f"{tmp_path}/a.supp"], "python": f"{tmp_path}/bin/python"}
