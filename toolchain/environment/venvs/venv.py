"""Virtual environments, made and filled by uv."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from toolchain.base.errors import SetupError
from toolchain.base.files import remove_tree, write_atomic
from toolchain.base.home import plain_alias
from toolchain.base.process import capture, run_logged
from toolchain.environment.dependencies import normalise
from toolchain.environment.model import Workspace
from toolchain.environment.variables import clean_variables
from toolchain.environment.venvs import local
from toolchain.environment.venvs.bytecode import borrow_bytecode, other_site_packages
from toolchain.environment.venvs.probe import install_probe

_CHOOSE_YOURSELF = (
    "To choose them yourself, set test-requires in [tool.sanenv], or as in: "
    "SANENV_TEST_REQUIRES='NAME NAME==VERSION' sanenv test ..."
)


class Venv:
    def __init__(self, workspace: Workspace, path: Path) -> None:
        self.workspace = workspace
        self.path = path
        self.python = path / "bin" / "python"

    @property
    def site_packages(self) -> Path:
        return next(self.path.glob("lib/python3*/site-packages"), self.path / "lib")

    def variables(self, kind: str = "instrumenting") -> dict[str, str]:
        return clean_variables(self.workspace, str(self.path / "bin"), kind)

    def uv(self, *args: str | Path, failure: str, remedy: str = "") -> None:
        env, workspace = self.variables("plain"), self.workspace
        # In the copy, uv reads the project's index settings, and relative paths lead nowhere near the user's files.
        folder = workspace.project_copy if workspace.project_copy.is_dir() else workspace.folder
        command: list[str | Path] = [env["UV"], "--no-progress", "--color=never", *args]
        try:
            run_logged(command, workspace.log, failure, env=env, cwd=folder, remedy=remedy)
        except SetupError as error:
            if "Failed to build" in error.details:
                raise
            # Either the network is away and the cache may do, or the cache is damaged.
            retry = "--no-cache" if env["UV_CACHE_DIR"] in error.details else "--offline"
            command = [word for word in command if word != "--refresh"]
            if capture([*command, retry], env=env, cwd=folder, timeout=1800).returncode:
                raise

    def create(self) -> None:
        remove_tree(self.path)
        interpreter = self.workspace.interpreter
        base = interpreter.plan.stock_python or plain_alias(interpreter.prefix) / "bin" / "python3"
        self.uv(
            "venv",
            "--no-config",
            "--no-project",
            "--python",
            base,
            self.path,
            failure="could not make a venv",
        )
        install_probe(self.site_packages, self.workspace)

    def install(
        self,
        lines: Sequence[str],
        what: str,
        *,
        without: Collection[str] = (),
        pins: Mapping[str, str] | None = None,
        dry_run: bool = False,
    ) -> None:
        """`without` are the project's own packages, which no dependency may bring as a wheel."""
        if not lines:
            return
        constraints = [f"{name}=={version}" for name, version in (pins or {}).items()]
        arguments = ["pip", "install", *self.arguments(lines, without, constraints)]
        remedy = _CHOOSE_YOURSELF if "test" in what else ""
        before = set(self.distributions().values())
        self.uv(*arguments, *["--dry-run"] * dry_run, failure=f"could not install {what}", remedy=remedy)
        if dry_run:
            return
        if self.damage():  # uv trusts its cache
            self.uv(*arguments, "--reinstall", "--refresh", "--no-cache", failure=f"could not install {what}")
            return
        others = other_site_packages(self.site_packages, self.workspace.folder.parent)
        for info in set(self.distributions().values()) - before:
            borrow_bytecode(info, (name for name, _ in recorded_files(info)), others)

    def resolve(
        self, lines: Sequence[str], without: Collection[str], constraints: Sequence[str]
    ) -> list[str]:
        """What `install` would choose, each as an exact requirement."""
        (answer := self.path / "resolved.txt").unlink(missing_ok=True)
        self.uv(
            *("pip", "compile", "-q", "--no-header", "--no-annotate", "-o", answer),
            *self.arguments(lines, without, constraints, flag=()),
            failure="--instrument: no release fits what the project requires",
            remedy="Check the name, or choose a release with NAME==VERSION.",
        )
        return answer.read_text().splitlines()

    def arguments(
        self,
        lines: Sequence[str],
        without: Collection[str],
        constraints: Sequence[str],
        flag: Sequence[str] = ("-r",),
    ) -> list[str | Path]:
        plain, project = local.divert(lines, self.workspace)
        arguments: list[str | Path] = ["--python", self.python]
        if any(re.search(r"^(-e )?/|file:", line) for line in lines):
            arguments.append("--refresh")  # uv keeps a folder's wheel until its build files change
        if project:
            import tomlkit

            write_atomic(path := self.path / "sources" / "pyproject.toml", tomlkit.dumps(project))
            arguments += [*flag, path]
        for name, option, content in (
            ("requirements", flag, plain),
            ("overrides", ["--overrides"], [f"{name}; sys_platform == 'never'" for name in without]),
            ("constraints", ["--constraints"], constraints),
        ):
            if content:
                write_atomic(path := self.path / f"{name}.txt", "".join(f"{line}\n" for line in content))
                arguments += [*option, path]
        return arguments

    def install_wheels(self, wheels: Sequence[Path]) -> None:
        arguments = (
            "pip",
            "install",
            "--python",
            self.python,
            "--no-deps",
            "--no-index",
            "--no-cache",
            "--reinstall",
        )
        self.uv(*arguments, *wheels, failure="could not install the built wheel")

    def distributions(self) -> dict[str, Path]:
        """Each installed package's .dist-info folder."""
        return {
            normalise(path.name.partition("-")[0]): path for path in self.site_packages.glob("*.dist-info")
        }

    def packages(self) -> dict[str, str]:
        versions = {name: path.stem.partition("-")[2] for name, path in sorted(self.distributions().items())}
        versions.pop("sanenv-probe", None)
        return versions

    def damage(self) -> str | None:
        """A file that an installed package should have, and has not."""
        site = str(self.site_packages)
        if not self.python.exists() or not (self.path / "pyvenv.cfg").exists():
            return "bin/python"
        for info in self.distributions().values():
            if not (info / "RECORD").is_file():
                return f"{info.name}/RECORD"
            for name, size in recorded_files(info):
                try:
                    if os.stat(f"{site}/{name}").st_size == 0 < size:
                        return name
                except OSError:
                    return name
        return None


def recorded_files(info: Path) -> Iterator[tuple[str, int]]:
    with (info / "RECORD").open(newline="", encoding="utf-8", errors="surrogateescape") as record:
        for row in csv.reader(record):
            if len(row) == 3 and not row[0].endswith(".pyc"):
                yield row[0], int(row[2]) if row[2].isdigit() else 0
