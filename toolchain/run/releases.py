"""What a run does otherwise for a release, whose files and settings the user cannot mend."""

from __future__ import annotations

from contextlib import suppress

from toolchain.base.errors import ConfigError
from toolchain.base.home import store_root
from toolchain.environment.dependencies import cibuildwheel
from toolchain.environment.dependencies.search import project_of
from toolchain.recipe.settings import Settings


def is_release(settings: Settings) -> bool:
    return settings.project.is_relative_to((store_root() / "releases").resolve())


def wheel_tests(settings: Settings) -> tuple[str, ...]:
    """The files and folders that a release tests its wheels with. Its sdist may lack what other tests import."""
    with suppress(ConfigError):
        if is_release(settings):
            return tuple(map(str, cibuildwheel.tested_paths(project_of(settings))))
    return ()
