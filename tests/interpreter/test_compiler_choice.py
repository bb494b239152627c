"""The shipped recipes on distributions with other compilers than this one's."""

import pytest

from toolchain.base.errors import SetupError
from toolchain.interpreter.compiler_model import Compiler
from toolchain.interpreter.compilers import find_compiler, runtime_packages
from toolchain.recipe.loading import load_recipe, shipped_recipes
from toolchain.recipe.model import CompilerPin
from toolchain.run.describing import slow_leak_check

pytestmark = pytest.mark.quick

FEDORA = {"dnf": "", "gcc": "gcc (GCC) 16.1.1 20260501 (Red Hat 16.1.1-1)", "g++": ""}
UBUNTU = {"apt-get": "", "apt-cache": "clang-20\nclang-21\nclang-14\nclang-format\ngcc-15", "g++": ""}
UBUNTU["gcc"] = "gcc (Ubuntu 15.2.0-4ubuntu4) 15.2.0"
CLANG = {"clang": "clang version 22.1.0 (Fedora 22.1.0-1.fc44)", "clang++": ""}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def with_programs(programs):
        for name, output in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'\n")
            (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SANENV_HOME", str(tmp_path / "store"))
    return with_programs


def remedy_for(pin):
    with pytest.raises(SetupError) as caught:
        find_compiler(pin)
    return caught.value.remedy


@pytest.mark.parametrize("programs", [FEDORA, UBUNTU], ids=["fedora", "ubuntu"])
def test_every_shipped_recipe_takes_a_current_compiler(machine, programs):
    machine(programs | CLANG)
    assert all(find_compiler(load_recipe(name).compiler).major >= 15 for name in shipped_recipes())


def test_a_floor_prefers_its_own_version_and_refuses_an_older_one(machine):
    pin = load_recipe("tsan-3.14").compiler
    machine(UBUNTU | {"clang": "Ubuntu clang version 18.1.3", "clang++": ""})
    assert "install -y clang-20 libclang-rt-20-dev llvm-20" in remedy_for(pin)
    for major in (20, 19):
        machine({f"clang-{major}": f"Ubuntu clang version {major}.1.1", f"clang++-{major}": ""})
        assert find_compiler(pin).major == major


@pytest.mark.parametrize("programs", [FEDORA, UBUNTU], ids=["fedora", "ubuntu"])
def test_no_remedy_installs_what_is_there_or_cannot_be_had(machine, programs):
    machine(programs)
    remedy = remedy_for(CompilerPin(family="gcc", version="12"))
    assert "install -y" not in remedy and "--fetch-compiler" in remedy


def test_dnf_gets_the_runtimes_of_the_clang_that_is_used(machine):
    pin = load_recipe("asan-clang").compiler
    machine(FEDORA)
    assert "dnf install -y clang compiler-rt llvm" in remedy_for(pin)
    machine(CLANG)
    assert runtime_packages(find_compiler(pin))[1] == "clang compiler-rt llvm"
    machine({"clang-19": "clang version 19.1.7", "clang++-19": ""})
    assert runtime_packages(find_compiler(pin))[1] == "clang19 compiler-rt19 llvm19"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("version", "machine", "notes"),
    [("12.2.0", "aarch64", 1), ("14.2.0", "aarch64", 0), ("12.2.0", "x86_64", 0)],
)
def test_a_slow_leak_check_is_named(version, machine, notes):
    compiler = Compiler(family="gcc", version=version, banner="", cc="", cxx="")
    assert len(list(slow_leak_check(compiler, machine))) == notes
