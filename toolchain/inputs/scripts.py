"""Takes each finding's reproducer into the result, which may travel without its folder."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from toolchain.base.text import decode
from toolchain.findings.model import Finding, Result

MAX_SCRIPT = 32 << 10  # bytes; a longer one is only named


def with_scripts(result: Result, folder: Path) -> Result:
    """`folder` is that of findings.json."""

    def filled(finding: Finding) -> Finding:
        if finding.script or not finding.reproducer:
            return finding
        return replace(finding, script=_read(folder, finding.reproducer))

    return replace(
        result,
        findings=tuple(map(filled, result.findings)),
        suppressed=tuple(map(filled, result.suppressed)),
        set_aside=tuple(map(filled, result.set_aside)),
    )


def _read(folder: Path, name: str) -> str | None:
    """A stored result chooses the path, and reports get published: only a script inside its folder is read."""
    try:
        path = (folder / name).resolve()
        is_script = path.suffix == ".py" and path.is_relative_to(folder.resolve()) and path.is_file()
        return decode(path.read_bytes()) if is_script and path.stat().st_size <= MAX_SCRIPT else None
    except (OSError, ValueError, RuntimeError):
        return None
