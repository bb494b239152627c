"""The recipe that projects write by hand, with sanenv's pyenv, CPython and compiler."""

import os
import shutil
import subprocess
from pathlib import Path

from toolchain.checks.registry import load_settings
from toolchain.interpreter import host
from toolchain.interpreter.compilers import find_compiler
from toolchain.interpreter.pyenv import export_python_build
from toolchain.interpreter.sources import fetch_tarball
from toolchain.recipe.loading import load_recipe


class HandMade:
    def __init__(self, recipe: str, folder: Path) -> None:
        self.recipe, self.folder = load_recipe(recipe), folder
        self.prefix, self.venv = folder / "prefix", folder / "venv"
        compiler = find_compiler(self.recipe.compiler)
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYENV"))},
            "PATH": host.clean_path(),
            "CC": compiler.cc,
            "CXX": compiler.cxx,
            "ASAN_OPTIONS": "detect_leaks=0",
        }

    def fetch(self) -> None:
        settings, python = load_settings(Path()).values, self.recipe.python
        shutil.rmtree(self.folder, ignore_errors=True)
        self.plugin = export_python_build(self.recipe.pyenv, settings, self.folder / "pyenv")
        shutil.copy(
            fetch_tarball(python, python.sha256, settings), self.folder / f"Python-{python.version}.tar.xz"
        )

    def build(self) -> None:
        env = {
            "PYTHON_CONFIGURE_OPTS": "--with-address-sanitizer",
            "LDFLAGS": "-lstdc++",
            "PYTHON_BUILD_CACHE_PATH": str(self.folder),
            "PYTHON_BUILD_CURL_OPTS": "--proto -all",  # the tarball is there; never ask the network
        }
        self.run(self.plugin / "bin/python-build", self.recipe.python.version, self.prefix, env=env)

    def make_venv(self, venv: Path) -> None:
        shutil.rmtree(venv, ignore_errors=True)
        self.run(self.prefix / "bin/python3", "-m", "venv", venv)
        self.run(venv / "bin/pip", "install", "pytest")

    def run(
        self,
        *command: object,
        env: dict[str, str] | None = None,
        cwd: Path | None = None,
        statuses: tuple[int, ...] = (0,),
    ) -> str:
        done = subprocess.run(
            list(map(str, command)),
            env=self.env | (env or {}),
            cwd=cwd,
            capture_output=True,
            errors="replace",
        )
        assert done.returncode in statuses, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout
