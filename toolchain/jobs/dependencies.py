"""`--dependencies`, after a run: the native packages that it loaded, though no import in the sources named them."""

from __future__ import annotations

from toolchain.environment.suspects.choosing import remember_loaded
from toolchain.findings.model import Problem, Result
from toolchain.run.folder import RunFolder
from toolchain.verdict.adding import added


def overlooked(folder: RunFolder) -> list[str]:
    """The next run builds them."""
    environment = folder.environment
    if not environment.settings.values.dependencies:
        return []
    loaded = (module.shown for module in folder.record().modules if not module.is_own)
    names = {environment.built.libraries.get(path, "").partition(" ")[0] for path in loaded}
    return remember_loaded(environment.workspace, names - {"", *environment.built.suspects})


def with_overlooked(names: list[str], result: Result, _: object) -> Result:
    """A user's command may do what must not be done twice, so only the user repeats it."""
    problem = Problem(
        code="dependency-overlooked",
        message=f"The command also loaded {', '.join(names)}, which ran as built by its makers.",
        remedy="Run it again: sanenv has noted that, and builds it instrumented.",
        decisive=False,
    )
    return added(result, [problem] if names else [])
