"""Bytecode that one environment compiled serves the next, and never for another source."""

import json
import os
from pathlib import Path

from projects_support import FINE

from toolchain.environment.venvs.bytecode import borrow_bytecode, other_site_packages


def test_a_new_environment_starts_with_bytecode_that_names_its_own_files(planted, own_copy):
    assert planted.test_code(FINE).status == 0
    venv = Path(json.loads(own_copy.sanenv("env", "--format", "json").stdout)["VIRTUAL_ENV"])
    (compiled,) = venv.glob("lib/*/site-packages/_pytest/__pycache__/main.*.pyc")
    borrowed = compiled.stat().st_ino
    code = "def test_it(): assert pytest.Session.collect.__code__.co_filename.startswith(sys.prefix)"
    run = own_copy.test_code(code)
    assert (run.status, compiled.stat().st_ino) == (0, borrowed), run


def test_only_whole_bytecode_of_the_same_file_is_borrowed(tmp_path):
    theirs = tmp_path / "theirs/build-venv/lib/python3.13/site-packages"
    ours = tmp_path / "ours/venv/lib/python3.13t/site-packages"
    for folder in (theirs / "a-1.dist-info", theirs / "__pycache__", ours / "a-1.dist-info"):
        folder.mkdir(parents=True)
    for name, bytecode in {"same": "code", "edited": "code", "emptied": ""}.items():
        (theirs / f"{name}.py").touch()
        (theirs / f"__pycache__/{name}.cpython-313.pyc").write_text(bytecode)
    for name in ("same.py", "emptied.py"):
        os.link(theirs / name, ours / name)
    (ours / "edited.py").touch()
    files = ["never_imported.py", "same.py", "edited.py", "emptied.py"]
    borrow_bytecode(ours / "a-1.dist-info", files, other_site_packages(ours, tmp_path))
    assert os.listdir(ours / "__pycache__") == ["same.cpython-313.pyc"]
