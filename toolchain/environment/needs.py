"""All that goes into the venv beside the project."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from toolchain.base.files import write_atomic
from toolchain.environment.dependencies import Wanted, normalise
from toolchain.environment.dependencies.names import package_in, requirement_in
from toolchain.environment.dependencies.spare import providing
from toolchain.environment.lockfile import Locked
from toolchain.environment.releases import instrumented
from toolchain.environment.venvs import metadata
from toolchain.environment.venvs.filling import install_dependencies
from toolchain.environment.venvs.venv import Venv


class Needs:
    def __init__(self, venv: Venv, wanted: Wanted, locked: Locked) -> None:
        self.venv, self.wanted, self.locked = venv, wanted, locked
        self.lines, self.guesses = wanted.needed, list(wanted.dispensable)
        self.spare = list(wanted.spare)
        self.instrumented: list[instrumented.Instrumented] = []
        self._asked = venv.workspace.settings.values.instrument
        self._open = list(filter(instrumented.is_open, self._asked))
        self._instrument(line for line in self._asked if line not in self._open)

    @property
    def wheels(self) -> list[Path]:
        return [one.wheel for one in self.instrumented]

    @property
    def instrumented_names(self) -> list[str]:
        return [*map(metadata.wheel_name, self.wheels), *filter(None, map(package_in, self._open))]

    def _instrument(self, requirements: Iterable[str]) -> None:
        workspace = self.venv.workspace
        for line in requirements:
            self.instrumented.append(
                one := instrumented.instrumented_wheel(line, workspace, self.locked.packages)
            )
            extras = metadata.extras_named_in([*self.lines, *self._asked], metadata.wheel_name(one.wheel))
            self.lines += metadata.requirements_of(one.wheel, workspace.interpreter.plan.version, extras)

    def instrument_the_rest(self, project: list[str], more: Sequence[str] = ()) -> None:
        """Those whose version depends on what the project requires."""
        fixed = list(map(metadata.wheel_name, self.wheels))
        requirements = [line for line in self._open if package_in(line) not in fixed]
        own, self._open = {*fixed, *filter(None, project)} - {*map(package_in, requirements)}, []
        pins = [f"{name}=={version}" for name, version in self.locked.packages.items()]
        self._instrument(
            instrumented.as_the_project_has_them(
                requirements,
                self.venv,
                needed=[*self.lines, *more],
                dispensable=self.guesses,
                own=own,
                locked=pins or self.wanted.locked,
            )
        )

    def install(self, project: list[str], *more: str, alone: bool = False) -> list[str]:
        own = [*self.instrumented_names, *filter(None, project)]
        if self.venv.workspace.settings.values.dependencies and self.wanted.locked:
            pins = self.venv.workspace.folder / "project-pins.txt"
            write_atomic(pins, "".join(f"{line}\n" for line in self.wanted.locked))
            more = (*more, f'-c "{pins}"')
        supplied = {module: providing(module, self.spare) for module in self.wanted.missed}
        notes = install_dependencies(
            self.venv,
            [*self.lines, *more],
            [*self.guesses, *(one.line for choices in supplied.values() for one in choices)],
            plugins=self.wanted.plugins,
            own=own,
            locked=self.locked,
            alone=alone,
        )
        asked, installed = set(map(package_in, [*self.lines, *self.guesses])), self.venv.distributions()
        return notes + [
            f"installed unasked: {one.package}, from {one.source}, as a test imports {module}"
            for one, module in {choices[0]: module for module, choices in supplied.items() if choices}.items()
            if one.package in installed and one.package not in asked
        ]

    def broken_pins(self, versions: Mapping[str, str]) -> Iterator[str]:
        python, asked = self.venv.workspace.interpreter.plan.version, self.instrumented_names
        for one in filter(None, map(requirement_in, dict.fromkeys([*self.lines, *self.wanted.locked]))):
            name = normalise(one.name)
            is_broken = name in asked and not one.specifier.contains(versions[name], prereleases=True)
            if is_broken and metadata.applies(one, python):
                yield f"{name} {versions[name]} ran, though the project asks for {one.name}{one.specifier}"
