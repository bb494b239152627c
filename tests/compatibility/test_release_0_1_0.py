"""What sanenv 0.1.0 offered and wrote still works. It made the fixtures; only their paths were changed."""

import hashlib
import inspect
import io
import json
import shutil
import struct
import tarfile
from pathlib import Path

import click
import pytest
import zstandard
from support import sanenv

from toolchain import api
from toolchain.checks.registry import load_settings
from toolchain.ci.config import CiTable
from toolchain.cli.main import cli
from toolchain.environment.lockfile import locked_for
from toolchain.interpreter.archive import decode_archive
from toolchain.interpreter.compilers import Compiler
from toolchain.interpreter.plan import plan_interpreter
from toolchain.recipe.describe import resolved_values
from toolchain.recipe.loading import load_recipe, shipped_recipes
from toolchain.recipe.profiles import Profile, known_profiles

OLD = Path(__file__).parent / "fixtures" / "0.1.0"
INTERFACE = json.loads((OLD / "interface.json").read_text())
STORED = json.loads((OLD / "results/findings.json").read_text())
IDS = ["baeed0222d3f", "17a9dd84ac35"]

quick = pytest.mark.quick


def ids(findings):
    return [finding["id"] for finding in findings]


def report(*words):
    done = sanenv("report", *words, "--format", "json")
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def is_within(old, new):
    """Fields may have been added."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@quick
@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_every_command_flag_and_choice_exists(name):
    command = cli
    for word in name.split():
        command = command.get_command(click.Context(command), word)
    offered = {
        f"{flag}={choice}" if choice else flag
        for option in command.params
        for flag in option.opts + option.secondary_opts
        for choice in [None, *getattr(option.type, "choices", ())]
    }
    assert set(INTERFACE["commands"][name]) <= offered


@quick
@pytest.mark.parametrize("name", INTERFACE["api"])
def test_every_name_in_the_api_exists(name):
    thing, old = getattr(api, name), INTERFACE["api"][name]
    assert name in api.__all__
    if inspect.isfunction(thing):
        assert list(inspect.signature(thing).parameters)[: len(old)] == old
    else:
        assert set(old) <= set(dir(thing) if inspect.isclass(thing) else thing)


@quick
def test_every_setting_recipe_and_profile_exists(tmp_path):
    now = {
        "settings": load_settings(tmp_path).values.__struct_encode_fields__,
        "ci settings": CiTable.__struct_encode_fields__,
        "profile keys": Profile.__struct_encode_fields__,
        "recipe keys": [key for key, _, _ in resolved_values(load_recipe("asan"))],
        "recipes": shipped_recipes(),
        "profiles": known_profiles(load_settings(tmp_path)),
    }
    assert [name for kind, old in INTERFACE["names"].items() for name in old if name not in now[kind]] == []


@quick
@pytest.mark.parametrize("name", ["results", "results/findings.json"])
def test_stored_results_open_whole(name):
    status, result = report(OLD / name)
    assert (status, ids(result["findings"])) == (1, IDS)
    assert [key for key in STORED if not is_within(STORED[key], result[key])] == []


@quick
def test_the_results_of_a_shell_open(tmp_path):
    _, result = report(shutil.copytree(OLD / "shell-results", tmp_path / "env"))
    assert ids(result["findings"]) == IDS[:1]


@quick
@pytest.mark.parametrize("known", [("--baseline", "results"), ("--suppressions", "known.supp")])
def test_what_was_known_stays_known_in_stored_results(known):
    _, result = report(OLD / "results", known[0], OLD / known[1])
    assert (result["findings"], ids(result["suppressed"])) == ([], IDS)


def test_a_new_run_gives_the_same_ids_which_the_old_files_cover(tmp_path):
    project = shutil.copytree(OLD / "project", tmp_path / "project")
    assert sanenv("test", project).returncode == 1
    new = project / ".sanenv/last"
    for known in (("--baseline", OLD / "results/findings.json"), ("--suppressions", OLD / "known.supp")):
        _, result = report(new, *known)
        assert (result["findings"], ids(result["suppressed"])) == ([], IDS)


@pytest.fixture
def manifest(monkeypatch):
    """The header of an archive, on a machine like the one that packed it."""
    manifest = json.loads((OLD / "sanenv-archive.json").read_text())["manifest"]
    inputs = manifest["inputs"]
    compiler = Compiler(family="gcc", version="12.2.0", banner=inputs["compiler"][4:], cc="", cxx="")
    monkeypatch.setattr("toolchain.interpreter.compilers._installed", lambda pin: [compiler])
    monkeypatch.setattr("toolchain.interpreter.host.architecture", lambda: inputs["architecture"])
    monkeypatch.setattr("toolchain.interpreter.host.libc", lambda: inputs["libc"])
    return manifest


@quick
def test_the_lock_file_and_the_store_name_the_same_interpreter(manifest, tmp_path):
    shutil.copy(OLD / "sanenv.lock", tmp_path)
    settings = load_settings(tmp_path, {"locked": True})
    plan = plan_interpreter(settings.load_recipe(), settings)
    assert (plan.key, locked_for(plan, tmp_path).packages["pytest"]) == (manifest["key"], "9.2.0")


@quick
def test_an_archive_opens(manifest):
    """Its layout is written out here, and its manifest is cut down to one empty file."""
    header, plain = (OLD / "sanenv-archive.json").read_bytes(), io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for name, content in {"sanenv-archive.json": header, **dict.fromkeys(manifest["files"], b"")}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    packed = zstandard.compress(plain.getvalue())
    archive = decode_archive(packed + struct.pack("<II", 0x184D2A50, 32) + hashlib.sha256(packed).digest())
    assert archive.manifest.key == manifest["key"]
    assert [member.name for member, _ in archive.files] == ["bin/python3"]
