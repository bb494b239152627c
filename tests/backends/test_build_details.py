from pathlib import Path
from types import SimpleNamespace

import pytest

from toolchain.environment import tree, variables
from toolchain.environment.building.backends import backend_settings
from toolchain.environment.building.progress import describe_progress, describe_work
from toolchain.environment.building.system_headers import advice_on_headers
from toolchain.environment.compilers.record import BuildRecord
from toolchain.environment.compilers.stack_switching import file_that_switches_stacks

pytestmark = pytest.mark.quick


def record_of(work, *rows):
    record = BuildRecord(work)
    record.create()
    record.journal.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return record


def test_progress_and_the_slowest_files(tmp_path):
    events = record_of(
        tmp_path,
        *(
            ("started", 0, "/b", f"src/{name}.c", f"{name}.o", "")
            for name in ("quick", "slow", "worse", "busy")
        ),
        ("compiled", 3, "/b", "src/quick.c", "quick.o", ""),
        ("compiled", 25, "/b", "src/slow.c", "slow.o", ""),
        ("compiled", 90, "/b", "src/worse.c", "worse.o", ""),
        ("reused", 0, "/b", "src/old.c", "old.o", ""),
        ("compiled", "cut off"),
    ).events()
    assert describe_progress(events, 125) == "4 files compiled in 2:05, now busy.c"
    count, slowest = describe_work(events)
    assert count == "compiled 3 files; 1 had not changed"
    assert slowest.startswith("slowest: worse.c 90 s, slow.c 25 s (") and "light-files" in slowest


def test_a_slow_crate_gets_no_advice_that_is_for_files(tmp_path):
    rows = (
        ("started", 0, tmp_path, "engine", "engine", ""),
        ("compiled", 70, tmp_path, "engine", "engine", ""),
    )
    assert list(describe_work(record_of(tmp_path, *rows).events()))[1] == "slowest: engine 70 s"


@pytest.mark.parametrize("line", ["{}", "{}(member.o)", "({})member.o", "-lcore ({})"])
def test_each_linker_names_an_archive_in_its_own_way(tmp_path, line):
    (tmp_path / "libcore.a").touch()
    (tmp_path / "trace").write_text(f"ld: mode elf_x86_64\n{line.format('libcore.a')}\n")
    record = record_of(tmp_path, ("linked", 0, tmp_path, "", "m.so", tmp_path / "trace"))
    assert list(record.linked_in()) == [str(tmp_path / "libcore.a")]


@pytest.mark.parametrize(
    ("output", "package"),
    [
        ("a.c:1:10: fatal error: yaml.h: No such file or directory", "libyaml-devel"),
        ("a.c:1:10: fatal error: 'openssl/evp.h' file not found", "libssl-dev"),
        ("a.c:1:10: fatal error: my/yaml.h: No such file or directory", ""),
        ('meson.build:98:13: ERROR: Dependency "geos" not found (tried pkg-config)', "libgeos-dev"),
        ("Could NOT find OpenSSL (missing: OPENSSL_INCLUDE_DIR)", "libssl-dev"),
        ("Package 'libxml-2.0', required by 'virtual:world', not found", "libxml2-dev"),
        ("/usr/bin/ld: cannot find -lmine", ""),
    ],
)
def test_the_package_of_a_header(output, package):
    advice = advice_on_headers(output)
    assert package in advice if package else not advice


@pytest.mark.parametrize("name", ["build-dir", "builddir"])
def test_a_projects_own_build_folder_is_the_only_one(name):
    assert backend_settings("mesonpy", {name: "mine"}, Path("/work")) == {name: "mine"}
    assert backend_settings("mesonpy", {}, Path("/work")) == {"build-dir": "/work/build"}


@pytest.mark.parametrize(("shared", "expected"), [(True, "/store/python/lib:/opt/lib"), (False, "/opt/lib")])
def test_the_interpreters_own_libpython_comes_first(shared, expected):
    recipe = SimpleNamespace(python=SimpleNamespace(shared=shared))
    workspace = SimpleNamespace(interpreter=SimpleNamespace(prefix=Path("/store/python"), recipe=recipe))
    assert variables.own_libpython_first(workspace, {"LD_LIBRARY_PATH": "/opt/lib"}) == {
        "LD_LIBRARY_PATH": expected
    }


@pytest.mark.parametrize("marker", ["", "findings.json\nlogs\n"])
def test_a_results_folder_may_hold_sources(tmp_path, marker):
    for name in ("src/module.c", "src/findings.json", "src/logs/asan.1"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "src/.sanenv-results").write_text(marker)
    assert list(tree.list_sources(tmp_path)) == ["src/module.c"]


@pytest.mark.parametrize(
    ("architecture", "assembly", "switches"),
    [
        ("x86_64", "addq %0, %%rsp", True),
        ("x86_64", "movq %[top], %%rsp", True),
        ("x86_64", "addq $128, %%rsp", False),
        ("x86_64", "movq %%rsp, %0", False),
        ("x86_64", "add sp,sp,%0", False),
        ("aarch64", "add sp,sp,%0", True),
        ("aarch64", "mov sp, %1", True),
        ("aarch64", "mov %0, sp", False),
    ],
)
def test_code_that_switches_stacks(tmp_path, architecture, assembly, switches):
    (tmp_path / "switch.h").write_text(f'__asm__ volatile (\n    "{assembly}\\n" : : "r" (distance));')
    assert file_that_switches_stacks(tmp_path, architecture) == ("switch.h" if switches else "")
