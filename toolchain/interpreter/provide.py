"""Hands out the interpreter for a plan: from the store, from a shared store, or built, at most once."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolchain.base.console import step, warn
from toolchain.base.files import remove_tree
from toolchain.base.home import is_plain, lock_path, plain_alias, plain_scratch, store_root
from toolchain.base.locks import exclusive, in_use
from toolchain.interpreter import host, preflight, stock, store
from toolchain.interpreter.build import build_cpython
from toolchain.interpreter.ccache import say_statistics
from toolchain.interpreter.model import Interpreter, Plan
from toolchain.interpreter.relocate import relocate
from toolchain.interpreter.selftest import self_test
from toolchain.recipe.settings import SettingsFile


@contextmanager
def provide(plan: Plan, settings: SettingsFile) -> Iterator[Interpreter]:
    """The interpreter, kept safe from `cache prune` until the block ends."""
    host.fix_address_layout()
    prefix = store.prefix_of(plan.key)
    with in_use(lock_path("store.use")), in_use(lock_path(f"{plan.key}.use")):
        if not _is_ready(prefix):
            with exclusive(lock_path(plan.key), f"building CPython {plan.version}"):
                if not _is_ready(prefix):
                    if prefix.exists():
                        warn(f"the stored interpreter is damaged ({store.damage(prefix)}); replacing it")
                    if not _restore(plan, settings):
                        _make(plan, settings)
        _follow_move(prefix)
        yield store.interpreter_in(prefix, plan)


def _is_ready(prefix: Path) -> bool:
    return store.damage(prefix) is None


def _follow_move(prefix: Path) -> None:
    """A store that was copied or restored to another path keeps working there."""
    manifest = store.read_manifest(prefix)
    if manifest and manifest.prefix != str(prefix):
        with exclusive(lock_path(prefix.name), "relocating an interpreter"):
            staged = store.staging_of(prefix.name)
            if (manifest := store.read_manifest(prefix)) and manifest.prefix != str(prefix):
                remove_tree(staged)
                shutil.copytree(prefix, staged, symlinks=True)
                relocate(staged, manifest.prefix, str(prefix))
                store.publish(staged, store.moved(manifest))


def _restore(plan: Plan, settings: SettingsFile) -> bool:
    if plan.stock_python or not settings.stores:
        return False
    from toolchain.interpreter.shared_stores import restore_from_stores

    return restore_from_stores(plan, settings.stores)


def _make(plan: Plan, settings: SettingsFile) -> None:
    staged = store.staging_of(plan.key)
    remove_tree(staged)
    staged.parent.mkdir(parents=True, exist_ok=True)
    try:
        preflight.require_machine(plan.recipe, plan.compiler)
        if plan.stock_python:
            stock.prepare_stock(plan, staged)
            self_test(store.interpreter_in(staged, plan))
        else:
            _build(plan, settings, staged)
        store.publish(staged, store.describe(plan))
    finally:
        remove_tree(staged)


def _build(plan: Plan, settings: SettingsFile, staged: Path) -> None:
    work = staged.with_name(f"{plan.key}.work")
    if not is_plain(work):  # CPython's Makefile cannot take spaces
        work = plain_scratch() / f"{plain_alias(store_root()).name}-{plan.key}"
    log = store_root() / "logs" / f"{plan.key}.log"
    log.unlink(missing_ok=True)
    remove_tree(work)
    work.mkdir()
    try:
        with step(f"building CPython {plan.version} with {plan.compiler}") as update:
            built = build_cpython(plan.recipe, plan.compiler, settings, work, log, update)
            shutil.move(built, staged)
            relocate(staged, str(built), str(store.prefix_of(plan.key)))
            update("self-test", None)
            self_test(store.interpreter_in(staged, plan))
        say_statistics(work)
    finally:
        remove_tree(work)
