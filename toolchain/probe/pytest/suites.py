"""Lets pytest run what unittest and zope.testrunner would: tests.py, `load_tests` and `test_suite()`.

Each case becomes a pytest item, so it has a name, and is resumed and sharded like any other.
"""

from __future__ import annotations

import ast
import copy
import inspect
import os
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .layers import Layers

if TYPE_CHECKING:
    import unittest

_USUAL_FILES = ["test_*.py", "*_test.py"]
_WHOLE_MODULE = ("load_tests", "test_suite")  # for their own runners, these stand for all of a module's tests
_DEFINES_SUITE = re.compile(rb"^def (load_tests|test_suite)\(", re.MULTILINE)
_DEFINES_CLASS = re.compile(rb"^class (Test\w*|\w*Tests?|\w*TestCase)\(|^class \w+\(.*TestCase", re.MULTILINE)
_DEFINES_FUNCTION = re.compile(rb"^def test_", re.MULTILINE)


class Suites:
    def __init__(self) -> None:
        self.suites: dict[pytest.Collector, list[Suite]] = {}
        self.left_out = 0

    def pytest_configure(self, config: pytest.Config) -> None:
        if not config.pluginmanager.has_plugin("zope.pytestlayer"):
            config.pluginmanager.register(Layers(), "sanenv-layers")

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        if parent.session.isinitpath(file_path) or not _is_overlooked(file_path, parent.config):
            return None
        return pytest.Module.from_parent(parent, path=file_path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: Any) -> list[Suite] | None:
        if not isinstance(collector, pytest.Module):
            return None
        if collector not in self.suites:
            members = list(vars(collector.obj).items())
            self.suites[collector] = [
                Suite.from_parent(collector, name=key) for key, value in members if _returns_suite(key, value)
            ]
        return [suite for suite in self.suites[collector] if suite.name == name] or None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """Where a module lists its tests, the others are often base classes, or need arguments."""
        outcome = yield
        module = collector.getparent(pytest.Module)
        suites = self.suites.get(module, []) if module else []
        if suites and (report := outcome.get_result()).passed:
            report.result[:] = [node for node in report.result if self._stays(node, suites)]

    def _stays(self, node: Any, suites: list[Suite]) -> bool:
        kind = getattr(node, "cls", None)
        if not kind or not issubclass(kind, _unittest().TestCase):
            return True
        method = node.name if isinstance(node, pytest.Item) else None
        listed = [
            case
            for suite in suites
            for case in suite.cases
            if type(case.test) is kind and method in (None, case.method)
        ]
        if listed:
            return any(case.is_plain for case in listed)
        # A project with settings for pytest runs under it, and may have let its lists go stale.
        if _has_settings(node.config) or not any(
            one.name in _WHOLE_MODULE and not one.error for one in suites
        ):
            return True
        self.left_out += 1 if method else len(_unittest().TestLoader().getTestCaseNames(kind))
        return False

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """A suite may list the tests of other files, which pytest may have found too."""
        if not any(isinstance(item, SuiteTest) for item in items):
            return
        seen = {_identity(kind, item.name) for item in items if (kind := getattr(item, "cls", None))}
        kept = []
        for item in items:
            if isinstance(item, SuiteTest) and item.case.is_plain:
                if (identity := _identity(type(item.case.test), item.case.method)) in seen:
                    continue
                seen.add(identity)
            kept.append(item)
        items[:] = kept

    def pytest_report_collectionfinish(self) -> list[str]:
        return [f"left out by load_tests or test_suite(): {self.left_out}"] if self.left_out else []


class Case:
    """One test of a suite, with what the suites round it add."""

    def __init__(self, test: unittest.TestCase, wrappers: tuple[Any, ...], layer: object) -> None:
        self.test, self.wrappers = test, wrappers
        self.layer = getattr(test, "layer", layer)
        self.method: str = getattr(test, "_testMethodName", "")
        self.is_plain = (
            not wrappers and self.layer is getattr(type(test), "layer", None) and self._is_as_new()
        )

    def _is_as_new(self) -> bool:
        """Whether pytest, given only its class and method, would make the same test."""
        with suppress(Exception):
            new = vars(type(self.test)(self.method))
            return bool(vars(self.test) == new and self.method.startswith("test"))
        return False


class Suite(pytest.Collector):
    """A function that returns a suite. It is called early, since it decides about the module's classes too."""

    def __init__(self, **details: Any) -> None:
        super().__init__(**details)
        self.module = details["parent"].obj
        self.cases: list[Case] = []
        self.error: BaseException | None = None
        try:
            self.cases = list(_flatten(self._load(), (), None))
        except (Exception, pytest.skip.Exception) as error:
            self.error = error

    def _load(self) -> Any:
        if self.name != "load_tests":
            return getattr(self.module, self.name)()
        loader, path = _unittest().TestLoader(), Path(self.module.__file__)
        if path.name == "__init__.py":
            top = path.parents[self.module.__name__.count(".") + 1]
            suite = loader.discover(str(path.parent), top_level_dir=str(top))
        else:
            suite = loader.loadTestsFromModule(self.module, pattern="test*.py")
        if loader.errors:
            raise self.CollectError(loader.errors[0])
        return suite

    def collect(self) -> Iterator[SuiteTest]:
        if isinstance(self.error, _unittest().SkipTest):
            pytest.skip(str(self.error), allow_module_level=True)
        if self.error:
            raise self.error
        counts: Counter[str] = Counter()
        for case in self.cases:
            if not (case.is_plain and type(case.test) in vars(self.module).values()):  # those are pytest's
                name = os.path.basename(case.test.id()).removeprefix(f"{self.module.__name__}.")
                counts[name] += 1
                suffix = f"[{counts[name]}]" if counts[name] > 1 else ""
                yield SuiteTest.from_parent(self, name=name + suffix, case=case)


class SuiteTest(pytest.Item):
    def __init__(self, *, case: Case, **details: Any) -> None:
        super().__init__(**details)
        self.case, self.layer = case, case.layer

    def runtest(self) -> None:
        suite = _unittest().TestSuite([self.case.test])  # which sets up the class and the module
        for wrapper in reversed(self.case.wrappers):
            suite, inner = copy.copy(wrapper), suite
            suite._tests = [inner]
        suite.run(result := _unittest().TestResult())
        if faults := [text for _, text in result.errors + result.failures]:
            pytest.fail("\n".join(faults), pytrace=False)
        if result.unexpectedSuccesses:
            pytest.fail("unexpected success", pytrace=False)
        if result.expectedFailures:
            pytest.xfail("expected failure")
        if result.skipped or not result.testsRun:
            pytest.skip(result.skipped[0][1] if result.skipped else "its suite did not run it")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _unittest() -> Any:
    import unittest

    return unittest


def _has_settings(config: pytest.Config) -> bool:
    file = config.inipath
    return file is not None and (file.name != "pyproject.toml" or b"[tool.pytest" in file.read_bytes())


def _is_overlooked(path: Path, config: pytest.Config) -> bool:
    """Whether unittest would find tests in this file, and pytest only for its name would not."""
    if path.suffix != ".py" or config.getini("python_files") != _USUAL_FILES:
        return False
    if path.name in {"test.py", "tests.py"}:
        signs = [_DEFINES_SUITE, _DEFINES_CLASS, _DEFINES_FUNCTION]
    elif _has_settings(config) or any(map(path.match, _USUAL_FILES)):
        return False
    elif path.name == "__init__.py" and path.parent.name in {"test", "tests"}:
        signs = [_DEFINES_SUITE]
    elif path.name.startswith("test") and path.stem != "testing":
        signs = [_DEFINES_SUITE, _DEFINES_CLASS]
    else:
        return False
    source = path.read_bytes()
    return any(sign.search(source) for sign in signs)


def _returns_suite(name: str, function: Any) -> bool:
    """Told from its source, since calling a real test here would run it under no test's name."""
    if not (name.startswith("test") or name in {"load_tests", "additional_tests"}):
        return False
    if not inspect.isfunction(function) or name == "load_tests":
        return inspect.isfunction(function)
    code = function.__code__
    if code.co_argcount > len(function.__defaults__ or ()):
        return False
    if name != "test_suite" and not any(
        re.search("Suite$|^loadTests|^discover$", word) for word in code.co_names
    ):
        return False
    with suppress(OSError, SyntaxError):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        return any(_returns_value(statement) for statement in getattr(definition, "body", ()))
    return False


def _returns_value(node: ast.AST) -> bool:
    if isinstance(node, ast.Return):
        return node.value is not None and not isinstance(node.value, ast.Constant)
    nested = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    return not nested and any(map(_returns_value, ast.iter_child_nodes(node)))


def _flatten(test: Any, wrappers: tuple[Any, ...], layer: object) -> Iterator[Case]:
    if isinstance(test, _unittest().BaseTestSuite):
        if type(test).run not in (_unittest().TestSuite.run, _unittest().BaseTestSuite.run):
            wrappers = (*wrappers, test)
        for member in test:
            yield from _flatten(member, wrappers, getattr(test, "layer", layer))
    elif isinstance(test, _unittest().TestCase):
        yield Case(test, wrappers, layer)
    elif test is not None:
        raise TypeError(f"expected a unittest suite, got {test!r}")


def _identity(kind: type, method: str) -> tuple[str, str, str]:
    """pytest and unittest may have imported one file under two names."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return os.path.realpath(file) if file else kind.__module__, kind.__qualname__, method
