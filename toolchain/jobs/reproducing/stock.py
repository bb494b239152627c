"""What a script does for someone who has no sanitizer: on a stock interpreter, with an ordinary build."""

from __future__ import annotations

import os
import re
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from uv import find_uv_bin

from toolchain import probe
from toolchain.base.console import step
from toolchain.base.errors import ConfigError, SanenvError, SetupError
from toolchain.base.files import fingerprint, remove_tree, write_atomic
from toolchain.base.home import store_root
from toolchain.base.process import TIMED_OUT, Finished, capture, run_logged
from toolchain.checks.calls import UNCONTAINED
from toolchain.checks.registry import load_settings
from toolchain.environment import tree
from toolchain.environment.dependencies.names import normalise, package_in
from toolchain.environment.variables import passed_variables
from toolchain.history.checkout import own_tree
from toolchain.interpreter import host
from toolchain.interpreter.stock import Stock, find_stock_python
from toolchain.jobs.reproducing.on_stock import start
from toolchain.jobs.rerun import Case
from toolchain.recipe.settings import Settings

_PROBE = Path(probe.__file__).parent
_AT_A_LIMIT = (87, 88, TIMED_OUT)  # the first two are containment.c's
_SECONDS = 180


def on_stock(case: Case, script: str) -> str:
    """One sentence. A failure here is no reason to withhold the report."""
    settings = load_settings(case.project, case.description.flags)
    values = settings.values
    if values.before_build or values.build_command or values.repositories:
        return "It was not tried without sanitizers, since the project is built by scripts of its own."
    if not (stock := _find(settings, case.description.python)):
        return "It was not tried without sanitizers, since no stock CPython was at hand."
    name = f"stock CPython {stock.version}{'t' * stock.free_threaded}"
    try:
        with own_tree(settings.project, "stock") as folder, step(f"trying the script on {name}"):
            python = _ordinary_build(case, settings, stock, script, folder)
            with tempfile.TemporaryDirectory() as scratch:
                command = [
                    python,
                    "-I",
                    "-B",
                    start.__file__,
                    folder.parent,
                    *["optional"] * UNCONTAINED.of(settings),
                ]
                env = host.scrubbed_environment() | {"TMPDIR": scratch}
                done = capture(
                    list(map(str, command)), env=env, cwd=Path(scratch), timeout=_SECONDS, stdin=script
                )
    except SanenvError as error:
        return f"It was not tried on {name}: {error.message}."
    if start.READY not in done.stdout and done.returncode != TIMED_OUT:
        return f"It was not tried on {name}, since it could not be contained there."
    return f"On {name}, with an ordinary build, the script {_ending(done)}."


def _find(settings: Settings, version: str) -> Stock | None:
    """Of the run's series if there is one."""
    for wanted in (".".join(version.split(".")[:2]), ""):
        with suppress(ConfigError):
            found = find_stock_python(replace(settings, values=replace(settings.values, python=wanted)))
            if not found.path.is_relative_to(store_root()):  # as under `sanenv env`
                return found
    return None


def _ordinary_build(case: Case, settings: Settings, stock: Stock, script: str, folder: Path) -> Path:
    values, description = settings.values, case.description
    package = settings.project / values.package_dir
    root = tree.source_root(settings.project, package)
    released = {text.partition(" ")[0] for text in description.libraries.values()}
    imported = set(map(normalise, re.findall(r"(?m)^import (\w+)", script)))
    elsewhere = [line for line in values.instrument if not package_in(line) or "@" in line]
    pinned = {
        name for name in description.instrumented.keys() & released if name not in normalise(str(elsewhere))
    }
    own = sorted(description.instrumented.keys() - released)
    lines = [
        *(str(path) if (path := settings.project / line).exists() else line for line in elsewhere),
        *(f"{name}=={description.instrumented[name]}" for name in sorted(pinned)),
        *sorted(imported & description.packages.keys() - description.instrumented.keys()),
        *[str(folder / package.relative_to(root))] * bool(own),
    ]
    sources = tree.list_sources(root) if own else {}
    venv, log, ready = (folder.with_name(name) for name in ("venv", "build.log", "ready"))
    key = fingerprint(stock, lines, sources, values.environment, values.config_settings, _containment_text())
    if elsewhere or not (ready.exists() and ready.read_text() == key):
        for path in (ready, log, venv, folder):
            remove_tree(path)
        tree.copy_changes(root, folder, sources, first=True)
        tree.lend_history(root, folder)
        env = host.scrubbed_environment() | passed_variables() | {"UV_CACHE_DIR": str(store_root() / "uv")}
        env |= {name: os.path.expandvars(text) for name, text in values.environment.items()}
        options = [f"--refresh-package={name}" for name in own] + [
            f"--config-setting={name}={one}"
            for name, given in values.config_settings.items()
            for one in ([given] if isinstance(given, str) else given)
        ]
        for words in (
            ["venv", "--no-config", "--no-project", "--python", str(stock.path), str(venv)],
            ["pip", "install", "--python", str(venv), *options, "--", *lines],
        ):
            run_logged([find_uv_bin(), *words], log, "the ordinary build failed", env=env, cwd=folder)
        _compile_containment(stock, folder.parent, log)
        write_atomic(ready, key)
    return venv / "bin" / "python"


def _containment_sources() -> list[Path]:
    return [_PROBE / "trials" / "containment.c", Path(start.__file__).with_name("module.c")]


def _containment_text() -> list[str]:
    return [path.read_text() for path in _containment_sources()]


def _compile_containment(stock: Stock, folder: Path, log: Path) -> None:
    compiler = next(filter(None, map(host.which, ("cc", "gcc", "clang"))), None)
    if not compiler:
        raise SetupError("the system has no C compiler")
    question = "import sysconfig; print(sysconfig.get_path('include'))"
    include = capture([stock.path, "-I", "-c", question]).stdout.strip()
    flags = "-O1", "-fPIC", "-shared", "-fvisibility=hidden", f"-I{include}", f"-I{_PROBE / 'native'}"
    command: list[str | Path] = [compiler, *flags, *_containment_sources(), "-o", folder / "_containment.so"]
    run_logged(command, log, "its C headers are missing", env=host.scrubbed_environment())


def _ending(done: Finished) -> str:
    said = [line.strip()[:300] for line in done.stderr.splitlines() if line.strip()]
    if done.returncode in _AT_A_LIMIT:
        return "did not end within the limits on time and memory"
    if done.returncode < 0:
        words = f" (`{said[0].replace('`', '')}`)" if said else ""
        return f"dies of {signal.Signals(-done.returncode).name}{words}"
    if done.returncode and "Traceback (most recent call last):" in said:
        return f"raises `{said[-1].replace('`', '')}`"
    if done.returncode:
        return f"exits with status {done.returncode}"
    return "runs to its end with no visible error, so it takes a sanitizer to see the fault"
