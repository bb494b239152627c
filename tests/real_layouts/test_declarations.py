"""Test dependencies are found wherever projects declare them."""

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.environment.dependencies import cibuildwheel, find_test_dependencies, poetry
from toolchain.environment.dependencies.cibuildwheel import build_settings
from toolchain.environment.dependencies.search import project_of
from toolchain.environment.dependencies.spare import providing
from toolchain.environment.dependencies.uv_sources import sources_of
from toolchain.run.slow_options import slow_options

pytestmark = pytest.mark.quick


@pytest.fixture
def find(tmp_path):
    def search(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return find_test_dependencies(load_settings(tmp_path))

    return search


TOX = """
    [base]
    deps = shared>=1
    [testenv]
    deps =
        {[base]deps}
        plain  # why
        old; python_version < "3"
        -r{toxinidir}/more.txt
        cover: coverage
        !cover: uncovered
        py{312,313}-!pypy: recent
        py38,pypy: ancient
        {env:WHICH:chosen}
        {env:UNKNOWN}
        remote @ https://127.0.0.1/remote.zip
    extras =
        speed
        docs
    dependency_groups = bench
    [testenv:lint]
    deps = linter
"""
NOX = """
    import nox
    COMMON = ["a", "b>1"]
    @nox.session
    def lint(session): session.install("linter")
    @nox.session(python=["3.13"])
    def tests(session):
        session.install("-e", ".[speed]", *COMMON, "-r", "more.txt", "-c", somewhere(), "c", f"d=={version}")
        session.install(*nox.project.dependency_groups(PYPROJECT, "bench"))
        session.run_install("uv", "sync", "--extra=fast", "--group", "docs")
        if windows:
            session.install("pywin32")
"""
POETRY = """
    [tool.poetry.group.test.dependencies]
    a = "^1.2"
    b = "*"
    c = {version = "~0.3.1", extras = ["x"], python = "<3.12"}
    d = [{version = "1.0", platform = "linux"}]
    [tool.poetry.group.docs.dependencies]
    manual = "*"
"""
COMPANY = {"more.txt": "listed", "pyproject.toml": "[dependency-groups]\nbench = ['grouped']\n"}
TOX_LINES = ["shared>=1", "plain", 'old; python_version < "3"', "listed", "uncovered", "recent", "chosen"]
TOX_LINES += ["remote @ https://127.0.0.1/remote.zip", "grouped"]


@pytest.mark.parametrize(
    ("files", "lines", "extras"),
    [
        ({**COMPANY, "tox.ini": TOX}, TOX_LINES, ["speed"]),
        (
            {**COMPANY, "tox.ini": textwrap.dedent(TOX).replace("\n", "\r\n").encode("utf-16")},
            TOX_LINES,
            ["speed"],
        ),
        ({"tox.ini": "[testenv]\ndeps = a\nextras = x\n[testenv:tests]\ndeps = b"}, ["b"], ["x"]),
        ({"pyproject.toml": "[tool.tox]\nlegacy_tox_ini = '''[testenv]\ndeps = a'''"}, ["a"], []),
        ({"tox.toml": "[env_run_base]\ndeps = ['a', {replace = 'ref'}]\nextras = ['x']"}, ["a"], ["x"]),
        ({**COMPANY, "noxfile.py": NOX}, ["a", "b>1", "listed", "c", "grouped"], ["fast", "speed"]),
        ({"hatch.toml": "[envs.hatch-test]\nextra-dependencies = ['a']\nfeatures = ['x']"}, ["a"], ["x"]),
        (
            {
                "pyproject.toml": "[tool.hatch.envs]\ndefault.dependencies = ['a']\ntest.extra-dependencies = ['b']"
            },
            ["a", "b"],
            [],
        ),
        (
            {"pyproject.toml": POETRY},
            [
                "a>=1.2,<2",
                "b",
                "c[x]>=0.3.1,<0.4 ; python_version < '3.12'",
                "d==1.0 ; sys_platform == 'linux'",
            ],
            [],
        ),
        ({"pyproject.toml": "[tool.poetry.dev-dependencies]\na = '>=1, <3'"}, ["a>=1,<3"], []),
        (
            {
                "pyproject.toml": "[tool.pdm.dev-dependencies]\ntest = ['a', '-e file:///${PROJECT_ROOT}/aid#egg=aid']"
            },
            ["a", "-e ./aid"],
            [],
        ),
        ({"setup.py": "MORE = ['b']\nsetup(tests_require=['a'] + MORE)"}, ["a", "b"], []),
        ({"setup.cfg": "[options]\ntests_require =\n  a\n  b>2"}, ["a", "b>2"], []),
    ],
)
def test_each_kind_of_declaration(find, files, lines, extras):
    wanted = find(files)
    assert (list(wanted.lines), list(wanted.dispensable_extras), wanted.notes) == (lines, extras, ())
    assert wanted.needed == []


def test_the_first_declaration_chooses_the_version_and_tools_for_development_stay_out(find):
    wanted = find(
        {
            "pyproject.toml": "[dependency-groups]\ntest = ['A_b==2']\n[tool.uv]\ndev-dependencies = ['editor']",
            "tox.ini": "[testenv]\ndeps =\n a.B==1\n c",
        }
    )
    assert (wanted.needed, wanted.dispensable) == (["A_b==2"], ("c",))


def test_cibuildwheel_is_read_as_it_reads_itself(find, tmp_path):
    wanted = find(
        {
            "sanenv.toml": "package-dir = 'py'\nenvironment = {A = '1'}",
            "py/pyproject.toml": """
                [tool.cibuildwheel]
                test-requires = "replaced"
                test-command = "pytest {package}"
                before-test = "make"
                before-all = ""
                environment = {A = "1"}
                macos.test-requires = "mac"
                linux.test-requires = ["--no-deps", "--only-binary=:all:", "-r {package}/r.txt", "a >= 1", "b c"]
                [[tool.cibuildwheel.overrides]]
                select = "cp3{12,13}-*linux*"
                inherit.test-requires = "append"
                test-requires = ["{package}[speed]", "{project}/aid", "--timeout", "5", "-c", "pins.txt"]
                [[tool.cibuildwheel.overrides]]
                select = ["*musllinux*", "pp*"]
                test-requires = "elsewhere"
            """,
            "py/r.txt": "listed==1 \\\n  --hash=sha256:0\n",
            "pins.txt": "",
        }
    )
    assert wanted.needed == [
        "--only-binary :all:",
        "listed==1",
        "a >= 1",
        "b",
        "c",
        "./aid",
        f'-c "{tmp_path}/pins.txt"',
    ]
    assert wanted.extras == ("speed",)
    assert wanted.notes == (
        "pip's options in cibuildwheel that are not followed: --no-deps, --timeout",
        "cibuildwheel's settings that are not followed: before-test, test-command",
    )


@pytest.mark.parametrize(
    ("line", "kept"),
    [("pytest<7", False), ("pytest==6.*", False), ("pytest~=4.6", False), ("pytest>=3,<7.0.0", False)]
    + [
        (line, True)
        for line in ("pytest", "pytest<8", "pytest~=7.4", "pytest>8,<9", "pytest==9.*", "pytest-x<1")
    ],
)
def test_a_pytest_too_old_for_the_probe_is_not_asked_for(find, line, kept):
    wanted = find({"requirements-test.txt": line})
    assert (wanted.lines == (line,), line in "".join(wanted.notes)) == (kept, not kept)


@pytest.mark.parametrize(
    ("files", "plugins"),
    [
        (
            {"pytest.ini": "[pytest]\naddopts = --cov=a -n2\ntimeout = 5"},
            "pytest-cov pytest-timeout pytest-xdist",
        ),
        ({"pyproject.toml": "[tool.pytest.ini_options]\nasyncio_mode = 'auto'"}, "pytest-asyncio"),
        ({"pyproject.toml": "[tool.pytest]\naddopts = ['-p', 'pytest_cov', '-p', 'no:xdist']"}, "pytest-cov"),
        ({"setup.cfg": "[tool:pytest]\nrequired_plugins = pytest-mock>=3 pytest-unheard-of"}, "pytest-mock"),
        ({"tests/test_a.py": "@pytest.mark.benchmark(group='a')\ndef test_a(): pass"}, "pytest-benchmark"),
        ({"tests/a.py": "class TestA:\n def test_a(\n  self,\n  mocker: M,\n ): pass"}, "pytest-mock"),
        ({"bench/conftest.py": "def pytest_benchmark_group_stats(config): pass"}, "pytest-benchmark"),
        ({"test_a.py": "from hypothesis import given\nimport requests, unheard_of"}, "hypothesis"),
        ({"test_a.py": "def test_a(benchmark): pass", "conftest.py": "@fixture\ndef benchmark(): pass"}, ""),
        ({"test_a.py": "@pytest.mark.parametrize('n, benchmark', [])\ndef test_a(n, benchmark): pass"}, ""),
        (
            {
                "test_a.py": "@pytest.mark.flaky\ndef test_a(): pass",
                "tox.ini": "[pytest]\nmarkers = flaky: ours",
            },
            "",
        ),
        ({"vendor/lib/tests/test_a.py": "import hypothesis", "tool.py": "import hypothesis"}, ""),
        ({"test_a.py": "import hypothesis", "sanenv.toml": "test-requires = []"}, ""),
    ],
)
def test_plugins_are_known_by_their_use(find, files, plugins):
    assert [plugin.package for plugin in find(files).plugins] == plugins.split()


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("tool = 1", "tool"),
        ("project = 'a'", "project"),
        ("project.name = 1", "project.name"),
        ("project.optional-dependencies = ['a']", "project.optional-dependencies"),
        ("build-system.requires = 'a'", "build-system.requires"),
        ("dependency-groups.test = 'a'", "dependency-groups"),
        ("dependency-groups.test = [1]", "dependency-groups"),
        ("tool.cibuildwheel = 1", "tool.cibuildwheel"),
        ("tool.cibuildwheel.linux = []", "tool.cibuildwheel.linux"),
        ("tool.cibuildwheel.test-requires = 1", "tool.cibuildwheel.test-requires"),
        ('tool.cibuildwheel.test-requires = "\'a"', "tool.cibuildwheel.test-requires"),
    ],
)
def test_a_value_of_the_wrong_shape_is_named(find, text, key):
    with pytest.raises(ConfigError) as caught:
        find({"pyproject.toml": text})
    assert "pyproject.toml" in caught.value.message and key in caught.value.message


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("tox.ini", "deps = a", "tox.ini"),
        ("tox.ini", "[testenv]\ndeps = -r absent.txt", "absent.txt"),
        ("noxfile.py", "def (", "noxfile.py"),
        ("pyproject.toml", "tool.poetry.group = 1", "tool.poetry.group"),
        ("pyproject.toml", "tool.hatch.envs.test.features = 1", "tool.hatch.envs.test.features"),
        ("pyproject.toml", "tool.cibuildwheel.test-requires = '-c absent.txt'", "absent.txt"),
    ],
)
def test_a_fault_in_another_tools_settings_is_told_and_stops_nothing(find, name, text, named):
    wanted = find({name: text, "requirements-test.txt": "a"})
    assert wanted.lines == ("a",) and named in wanted.notes[0]


_NUMBERS = st.lists(st.integers(0, 3), min_size=3, max_size=3)


@given(_NUMBERS, _NUMBERS)
def test_a_caret_keeps_the_first_number_that_is_not_zero(least, version):
    kept = next((place for place, number in enumerate(least) if number), 2) + 1
    allowed = SpecifierSet(",".join(poetry.specifiers("^{}.{}.{}".format(*least))))
    assert ("{}.{}.{}".format(*version) in allowed) == (version >= least and version[:kept] == least[:kept])


_WORDS = [
    "-r",
    "-c",
    "-e",
    "-f",
    "--group",
    "--x",
    ".",
    "..",
    "a",
    "[",
    "]",
    "{",
    "}",
    ":",
    ",",
    "'",
    '"',
    " ",
    "=",
]


@given(st.lists(st.sampled_from([*_WORDS, "\n ", "!", "{[testenv]deps}", "#", "/"]), max_size=8).map("".join))
def test_no_text_in_a_declaration_breaks_the_search(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("odd")
    (folder / "tox.ini").write_text(f"[testenv]\ndeps = {text}\nextras = {text}")
    (folder / "requirements-test.txt").write_text(text)
    assert not any("\n" in line for line in find_test_dependencies(load_settings(folder)).lines)


@pytest.mark.parametrize(
    ("files", "lines"),
    [
        ({"tox.ini": "[testenv]\ndeps =\n  py3{10-13}: a\n  py3{8-11}: b\n  py3{12-}: c"}, ["a", "c"]),
        ({"tox.ini": "[testenv]\ndeps = a\n[testenv:py{312,313}]\ndeps = b"}, ["b"]),
        (
            {
                "tox.ini": "[tox]\nenvlist = lint, py{39,313}-{c,pure}\n[testenv]\ndeps =\n  c: a\n  pure: b\n  lint: d"
            },
            ["a"],
        ),
        ({"tox.ini": "[common]\ndeps = a\n[testenv]\ndeps = b\n[testenv:tests]\nbase = common"}, ["a"]),
        (
            {
                "tox.toml": """
                    env_run_base.deps = ["a"]
                    env.other.deps = ["b", { replace = "ref", env = "other", key = "deps" }]
                    env.py313.deps = [
                        { replace = "ref", of = ["env_run_base", "deps"], extend = true },
                        { replace = "ref", env = "other", key = "deps", extend = true },
                    ]
                """
            },
            ["a", "b"],
        ),
        (
            {
                "pyproject.toml": """
                    [tool.poetry.group.test]
                    include-groups = ["more"]
                    dependencies.a = { version = "*", python = "3.13" }
                    [tool.poetry.group.more.dependencies]
                    b = { git = "https://127.0.0.1/b.git", tag = "v1", subdirectory = "py" }
                """
            },
            ["a ; python_version == '3.13'", "b @ git+https://127.0.0.1/b.git@v1#subdirectory=py"],
        ),
        (
            {"hatch.toml": "[envs]\ntest.template = 'one'\none.template = 'two'\ntwo.dependencies = ['a']"},
            ["a"],
        ),
        ({"noxfile.py": "@nox.session(name='tests')\ndef check(session): session.install('a')"}, ["a"]),
        ({"pyproject.toml": "[dependency-groups]\ntest = ['a']\nlater = [{ set-phasers = 3 }]"}, ["a"]),
    ],
)
def test_less_usual_forms(find, files, lines):
    wanted = find(files)
    assert (list(wanted.lines), wanted.notes) == (lines, ())


def test_hidden_settings_of_pytest(find):
    assert [one.package for one in find({".pytest.ini": "[pytest]\ntimeout = 3"}).plugins] == [
        "pytest-timeout"
    ]


@pytest.mark.parametrize(
    ("name", "text", "locked"),
    [
        (
            "uv.lock",
            "package = [{ name = 'a', version = '1', resolution-markers = ['python_version < \"3.11\"'] },"
            " { name = 'other', version = '2' }]",
            'a==1; python_version < "3.11"',
        ),
        ("poetry.lock", "[[package]]\nname = 'A'\nversion = '1'\nmarkers = 'extra == \"x\"'", "A==1"),
        ("pylock.toml", "[[packages]]\nname = 'a'\nversion = '1'", "a==1"),
        ("Pipfile.lock", '{"_meta": {}, "default": {"a": {"version": "==1"}}}', "a==1"),
        ("requirements.txt", "a[x]==1 \\\n  --hash=sha256:00\nother==2", "a==1"),
    ],
)
def test_the_locked_version_of_what_is_instrumented(find, name, text, locked):
    assert find({name: text, "setup.py": "", "sanenv.toml": "instrument = ['a']"}).locked == (locked,)


@pytest.mark.parametrize(
    ("module", "package"),
    [("yaml", "pyyaml"), ("dirty_equals", "dirty-equals"), ("distutils", "setuptools"), ("requests", None)],
)
def test_only_what_the_project_names_provides_a_module(find, module, package):
    text = """
        build-system.requires = ["setuptools"]
        project.optional-dependencies.more = ["PyYAML"]
        dependency-groups.other = ["dirty-equals"]
    """
    found = providing(module, find({"pyproject.toml": text}).spare)
    assert [one.package for one in found] == ([package] if package else [])


def test_cibuildwheels_build_settings(find, tmp_path):
    text = """
        [tool.cibuildwheel]
        environment = 'A="1 2" MINE=0 CXX=c++ B=$(uname) C=-I/no/such/folder STATIC_DEPS=1 D={project}/x'
        config-settings = { setup-args = ["-Da=1", "-Db_sanitize=none", "-Db=2"], build-dir = "b" }
        [[tool.cibuildwheel.overrides]]
        select = "*linux*"
        inherit.environment = "append"
        environment = { E = "1" }
        [tool.sanenv]
        environment = { MINE = "1" }
    """
    find({"pyproject.toml": text})
    settings = load_settings(tmp_path)
    followed = build_settings(project_of(settings), settings.values)
    assert followed.environment == {"A": "1 2", "D": "${SANENV_SOURCE}/x", "E": "1"}
    assert followed.config_settings == {"setup-args": ["-Da=1", "-Db=2"]}
    assert [note.split(": ")[1].partition(" (")[0] for note in followed.notes[1:]] == [
        *("CXX, setup-args, build-dir", "B", "C", "STATIC_DEPS")
    ]


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("'pytest -x {project}/a {package}/b/test_b.py'", ["a", "b/test_b.py"]),
        ("['python -m pytest -c {project}/b/test_b.py \"{project}/a\"']", ["a"]),
        ("'pytest {project}/a {project}/gone'", []),
        ("['pytest {project}/a', 'cd {project}/b', 'pytest']", []),
        ("'python {project}/b/test_b.py'", []),
        ("'pytest --pyargs a'", []),
    ],
)
def test_the_paths_that_cibuildwheel_tests(find, tmp_path, command, paths):
    settings = f"[tool.cibuildwheel]\ntest-command = {command}"
    find({".cibuildwheel.toml": settings, "a/test_a.py": "", "b/test_b.py": ""})
    found = cibuildwheel.tested_paths(project_of(load_settings(tmp_path)))
    assert found == [tmp_path / path for path in paths]


def test_the_sources_of_a_uv_workspace(find, tmp_path):
    find(
        {
            "pyproject.toml": "tool.uv.workspace.members = ['libs/*']\ntool.uv.sources.aid.workspace = true",
            "libs/aid/pyproject.toml": "project.name = 'Aid'",
            "libs/main/pyproject.toml": "tool.uv.sources.gone.path = '../gone'",
        }
    )
    assert sources_of("aid", tmp_path / "libs/main")[0]["path"] == str(tmp_path / "libs/aid")
    with pytest.raises(ConfigError, match=r"tool\.uv\.sources\.gone"):
        sources_of("gone", tmp_path / "libs/main")


@pytest.mark.parametrize(
    ("folder", "given", "added", "note"),
    [
        ("v1/releases/one", [], ("--no-cov", "-o", "addopts=--cov -m 'not slow'"), "switched off"),
        ("v1/releases/one", ["--cov", "--benchmark-only"], (), None),
        ("own", [], (), "-- --no-cov -o"),
    ],
)
def test_tracing_and_rounds_are_off_only_for_a_release(tmp_path, monkeypatch, folder, given, added, note):
    monkeypatch.setenv("SANENV_HOME", str(tmp_path))
    (project := tmp_path / folder).mkdir(parents=True)
    (project / "pytest.ini").write_text("[pytest]\naddopts = --cov --benchmark-enable -m 'not slow'")
    slow = slow_options(load_settings(project), given)
    assert slow.arguments == added
    assert note in slow.notes[0] if note else not slow.notes
