"""Moves toolchains between the store and archives."""

from __future__ import annotations

from pathlib import Path

import msgspec

from toolchain.base.console import say, step
from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.files import file_sha256, fingerprint, read_bytes, read_text, remove_tree, write_atomic
from toolchain.base.home import lock_path, plain_alias
from toolchain.base.locks import exclusive, in_use
from toolchain.base.process import capture
from toolchain.interpreter import host, store
from toolchain.interpreter.archive import (
    MAX_BYTES,
    Archive,
    Refused,
    archive_name,
    decode_archive,
    encode_archive,
)
from toolchain.interpreter.compilers import Compiler, find_compiler
from toolchain.interpreter.model import Interpreter, Plan
from toolchain.interpreter.relocate import relocate
from toolchain.interpreter.selftest import bare_environment, self_test
from toolchain.recipe.model import CompilerPin, Recipe

# What pytest and build back ends import. Packing its bytecode spares every restored toolchain from compiling it.
_USUAL_IMPORTS = (
    "argparse, ast, asyncio, configparser, ctypes, dataclasses, datetime, decimal, difflib, doctest, "
    "email.message, email.parser, importlib.metadata, importlib.resources, json, logging, multiprocessing, "
    "pathlib, pdb, platform, sqlite3, subprocess, sysconfig, tarfile, tempfile, typing, unittest.mock, "
    "urllib.request, uuid, xml.etree.ElementTree, zipfile, tomllib"
)


def require_packable(plan: Plan) -> None:
    if plan.stock_python:
        raise ConfigError(
            f"the recipe {plan.recipe.name} builds no interpreter, so there is nothing to pack",
            "Choose another --recipe.",
        )


def pack(interpreter: Interpreter, folder: Path) -> Path:
    """Write the archive, and beside it a file for `sha256sum -c`."""
    prefix = interpreter.prefix
    stored = store.read_manifest(prefix)
    assert stored is not None
    manifest = msgspec.structs.replace(stored, recipe=interpreter.recipe.name)
    path = folder.resolve() / archive_name(manifest)
    with step(f"packing CPython {manifest.python}"):
        python = plain_alias(prefix) / "bin" / "python3"
        capture([python, "-I", "-c", f"import {_USUAL_IMPORTS}"], env=bare_environment(interpreter))
        data = encode_archive(prefix, manifest)
        try:
            decode_archive(data)
        except Refused as error:
            raise SetupError(
                f"the interpreter in {prefix} cannot be packed: {error}",
                "Remove that folder, and pack again.",
            ) from error
        try:
            write_atomic(path, data)
            write_atomic(_checksum_file(path), f"{file_sha256(path)}  {path.name}\n")
        except OSError as error:
            raise ConfigError(
                f"{folder}: {error.strerror}", "Give -o a folder that can be written."
            ) from error
    say(f"wrote {len(data) / 1e6:.1f} MB")
    return path


def unpack(path: Path) -> Path:
    """Put an archive's toolchain into the store, and return its prefix."""
    try:
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise Refused(f"it is larger than {MAX_BYTES >> 30} GB")
        archive = decode_archive(read_bytes(path))
        if (
            _checksum_file(path).is_file()
            and file_sha256(path) not in read_text(_checksum_file(path)).lower()
        ):
            raise Refused(f"it does not match {_checksum_file(path).name}")
        plan = _plan_of(archive.manifest)
    except Refused as error:
        raise ConfigError(
            f"{path} was refused: {error}",
            "The store is unchanged. Fetch the archive again, or make one here with `sanenv cache pack`.",
        ) from error
    host.fix_address_layout()
    prefix = store.prefix_of(plan.key)
    with (
        in_use(lock_path("store.use")),
        in_use(lock_path(f"{plan.key}.use")),
        exclusive(lock_path(plan.key), f"CPython {plan.version}"),
    ):
        present = store.read_manifest(prefix)
        if present and present.prefix == str(prefix) and store.damage(prefix) is None:
            say("the store has this toolchain already")
        else:
            restore(archive, plan)
    return prefix


def restore(archive: Archive, plan: Plan) -> None:
    """For the holder of the key's lock. Only a toolchain that passes the self-test here enters the store."""
    if fingerprint(archive.manifest.inputs) != plan.key:
        raise Refused("it holds another toolchain than its name says")
    staged = store.staging_of(plan.key)
    remove_tree(staged)
    try:
        with step(f"restoring CPython {plan.version}") as update:
            try:
                archive.write_to(staged)
                relocate(staged, archive.manifest.prefix, str(store.prefix_of(plan.key)))
                interpreter = store.interpreter_in(staged, plan)
            except (ValueError, SyntaxError, OverflowError, StopIteration) as error:
                raise SetupError("the archive holds no usable CPython", "Pack it again.") from error
            update("self-test", None)
            self_test(interpreter)
            store.publish(staged, store.describe(plan))
    finally:
        remove_tree(staged)


def _checksum_file(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.sha256")


def _plan_of(manifest: store.Manifest) -> Plan:
    """As much of the plan as the self-test and the store need."""
    if fingerprint(manifest.inputs) != manifest.key:
        raise Refused("it was altered: its key does not match its inputs")
    recipe = Recipe(name=manifest.recipe, sanitizers=(manifest.runtime,))
    return Plan(
        recipe=recipe, compiler=_compiler_of(manifest), version=manifest.python, inputs=manifest.inputs
    )


def _compiler_of(manifest: store.Manifest) -> Compiler:
    """Extensions must be built by the compiler whose runtime is in the interpreter."""
    family, _, version = manifest.compiler.partition(" ")
    for pinned in (version, version.rpartition(".")[0], version.partition(".")[0]):
        try:
            compiler = find_compiler(
                CompilerPin(family="gcc" if family == "gcc" else "clang", version=pinned)
            )
        except SetupError:
            continue
        if f"{compiler.family} {compiler.banner}" == manifest.inputs.get("compiler"):
            return compiler
    raise Refused(f"it was built with '{manifest.inputs.get('compiler')}', which this machine does not have")
