"""Packages that a project names for other purposes. One is installed when a test turns out to import it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from toolchain.environment.dependencies.model import Spare
from toolchain.environment.dependencies.names import normalise, requirement_in

# Where the module's name does not follow from the package's.
_MODULES = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "opencv-python": "cv2",
    "opencv-python-headless": "cv2",
    "pillow": "pil",
    "protobuf": "google google_protobuf",
    "pycryptodome": "crypto",
    "pycryptodomex": "cryptodome",
    "pymongo": "bson",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
    "setuptools": "distutils pkg_resources",
}
_DECORATION = re.compile(r"^(python-|py(?!test)-?)|(-python|-py|-binary)$")


def spares(lines: Iterable[str], source: str) -> Iterator[Spare]:
    for line in lines:
        if requirement := requirement_in(line):
            name = normalise(requirement.name)
            modules = {name, _DECORATION.sub("", name), requirement.name.lower().partition(".")[0]}
            modules.update(_MODULES.get(name, "").split())
            yield Spare(name, line, source, tuple(sorted(one.replace("-", "_") for one in modules)))


def providing(module: str, choices: Iterable[Spare]) -> list[Spare]:
    """One package's lines from one place, which may differ by their markers. Its very name comes first."""
    fitting = [one for one in choices if module in one.modules]
    best = min(fitting, key=lambda one: one.package != normalise(module), default=None)
    return [one for one in fitting if best and (one.package, one.source) == (best.package, best.source)]
