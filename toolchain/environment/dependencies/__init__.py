"""Finds a project's test dependencies, however it declares them. One file reads each kind of declaration."""

from toolchain.environment.dependencies.documents import read_pyproject
from toolchain.environment.dependencies.model import Wanted
from toolchain.environment.dependencies.names import normalise
from toolchain.environment.dependencies.search import find_test_dependencies

__all__ = ["Wanted", "find_test_dependencies", "normalise", "read_pyproject"]
