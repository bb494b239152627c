"""What sanenv makes from CPython's pinned source besides the interpreter."""

import subprocess

import pytest
from msgspec.structs import replace

from toolchain.checks.registry import load_settings
from toolchain.interpreter.cpython_tests import add_cpython_tests, parts_named_in
from toolchain.interpreter.openssl import adapt_ssl_module
from toolchain.interpreter.plan import plan_interpreter
from toolchain.interpreter.provide import provide
from toolchain.interpreter.sources import fetch_tarball

PACKAGE = {"test", "_testcapi", "_testinternalcapi"}


@pytest.fixture
def default(tmp_path):
    settings = load_settings(tmp_path)
    with provide(plan_interpreter(settings.load_recipe(), settings), settings.values) as interpreter:
        yield interpreter, settings.values


@pytest.mark.quick
@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("from test.support import gc_collect", PACKAGE),
        ("import test.mapping_tests", PACKAGE),
        ("from test import (\n    foo,\n    seq_tests)", PACKAGE),
        ("pytest.importorskip('test.test_dict')", PACKAGE),
        ("pytest.importorskip('_testbuffer')", {"_testbuffer"}),
        ("import _testlimitedcapi", {"_testlimitedcapi"}),
        ("import pytest.support; from .test import support; from test import helpers", set()),
    ],
)
def test_only_what_the_tests_name_is_wanted(tmp_path, code, parts):
    (tmp_path / "test_it.py").write_text(code)
    assert parts_named_in([tmp_path / "test_it.py", tmp_path / "absent.py"]) == parts


def test_cpythons_test_helpers_can_be_imported(default, tmp_path):
    interpreter, settings = default
    subprocess.run([interpreter.python, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (script := tmp_path / "borrow.py").write_text(
        "from test import support, mapping_tests\nimport _testcapi, _testbuffer\n"
        "support.gc_collect()\nprint(_testbuffer.ndarray([_testcapi.INT_MAX], shape=[1], format='i').tolist())"
    )
    add_cpython_tests(interpreter, settings, [script], next(tmp_path.glob("venv/lib/*/site-packages")))
    assert subprocess.check_output([tmp_path / "venv/bin/python", script], text=True) == "[2147483647]\n"


def test_without_the_source_the_run_goes_on_with_a_warning(default, tmp_path, monkeypatch, capsys):
    interpreter, settings = default
    monkeypatch.setenv("SANENV_HOME", str(tmp_path / "empty"))
    (script := tmp_path / "borrow.py").write_text("import _testcapi")
    add_cpython_tests(
        interpreter, replace(settings, sources=("mirror",)), [script], tmp_path / "site-packages"
    )
    assert "test helpers may fail" in capsys.readouterr().err


def test_the_ssl_module_asks_openssl_4_for_nothing_that_it_dropped(default, tmp_path):
    """This machine's headers stand in, with another version number."""
    interpreter, settings = default
    python = interpreter.recipe.python
    unpack = [
        "tar",
        "-xf",
        fetch_tarball(python, python.sha256, settings),
        "--strip-components=1",
        "--wildcards",
    ]
    subprocess.run(
        [*unpack, "*/Modules/_ssl*", "*/Modules/clinic", "*/Modules/socket*"], cwd=tmp_path, check=True
    )
    (tmp_path / "openssl").mkdir()
    (tmp_path / "openssl/opensslv.h").write_text(
        "#include_next <openssl/opensslv.h>\n#undef OPENSSL_VERSION_MAJOR\n#define OPENSSL_VERSION_MAJOR 4\n"
    )

    def dropped_uses():
        flags = [
            f"-I{folder}" for folder in (tmp_path, interpreter.include, interpreter.include / "internal")
        ]
        done = interpreter.compiler.run("-E", *flags, tmp_path / "Modules/_ssl.c")
        assert done.returncode == 0, done.stderr
        return [use for use in ("= TLSv1_2_method()", "d.ip->length", "uri->data") if use in done.stdout]

    assert len(dropped_uses()) == 3
    adapt_ssl_module(tmp_path)
    assert dropped_uses() == []
