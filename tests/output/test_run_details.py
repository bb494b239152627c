"""What a report says beside its findings: scripts, modules, the commit, and the paths of covered files."""

import subprocess

import pytest
from msgspec.structs import replace
from output_samples import MIXED

from toolchain import api
from toolchain.checks.coverage.run import _as_lcov
from toolchain.findings import codec, model
from toolchain.run.describing import _commit

pytestmark = pytest.mark.quick


def stored(folder, reproducer):
    folder.mkdir(exist_ok=True)
    finding = replace(MIXED.findings[0], reproducer=reproducer)
    (folder / "findings.json").write_bytes(codec.encode(api.Result(findings=(finding,))))
    return api.load(folder)


def test_a_script_is_shown_and_travels_with_the_result(tmp_path):
    (tmp_path / "peek.py").write_text("import ring\nring.peek(7)\n")
    (moved := tmp_path / "moved").mkdir()
    (moved / "findings.json").write_text(api.render(stored(tmp_path, "peek.py"), "json"))
    for format in api.FORMATS:
        text = api.render(api.load(moved), format)
        assert "peek.py" in text and ("ring.peek(7)" in text) != (format in ("sarif", "github", "gitlab")), (
            format
        )


@pytest.mark.parametrize("name", ["../private.py", "link.py", "notes.txt", "absent.py", "a\0.py"])
def test_a_stored_result_cannot_publish_another_file(tmp_path, name):
    (folder := tmp_path / "results").mkdir()
    for path in (tmp_path / "private.py", folder / "notes.txt"):
        path.write_text("private = 1\n")
    (folder / "link.py").symlink_to(tmp_path / "private.py")
    assert stored(folder, name).findings[0].script is None


def test_an_uninstrumented_module_has_the_name_that_imports_it():
    paths = (
        "a/_native.abi3.so",
        "b/core/_native.cpython-313.so",
        "b.libs/libz-12ab.so.1",
        "/usr/lib/libm.so.6",
    )
    modules = tuple(model.Module(path=path, instrumented=False, origin="dependency") for path in paths)
    assert "a._native, b.core._native, libz-12ab, libm (not" in api.render(api.Result(modules=modules))


def test_a_folder_of_a_repository_has_its_commit_and_its_paths(tmp_path):
    (project := tmp_path / "python").mkdir()
    (project / "a.c").write_text("int a;\n")
    assert _commit(project) == ""
    git = ["git", "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "a"]):
        subprocess.run([*git, *words], check=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert _commit(project) == head
    (project / "a.c").write_text("int a, b;\n")
    assert _commit(project) == f"{head}-dirty"
    assert _as_lcov([model.FileCoverage(file="a.c", covered=(1,))], [str(project)]).startswith(
        "SF:python/a.c\n"
    )
