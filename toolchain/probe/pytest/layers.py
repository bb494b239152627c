"""zope.testrunner's layers: set-up that many tests share, named by a `layer` on their class or suite."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import pytest


class Layers:
    def __init__(self) -> None:
        self.standing: list[Any] = []
        self.in_test: list[Any] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for layer in _layers_of(item):
            if layer not in self.standing:
                _call(layer, "setUp")
                self.standing.append(layer)
        for layer in self.standing:
            _call(layer, "testSetUp")
            self.in_test.append(layer)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        while self.in_test:
            _call(self.in_test.pop(), "testTearDown")
        for layer in self.standing[::-1]:
            if layer not in _layers_of(nextitem):
                self.standing.remove(layer)
                with suppress(NotImplementedError):  # how a layer says that it cannot be undone
                    _call(layer, "tearDown")


def _layers_of(item: pytest.Item | None) -> list[Any]:
    kind, unittest = getattr(item, "cls", None), sys.modules.get("unittest")
    owner = kind if kind and unittest and issubclass(kind, unittest.TestCase) else item
    return list(dict.fromkeys(_with_bases(getattr(owner, "layer", None))))


def _with_bases(layer: Any) -> list[Any]:
    if layer is object or not hasattr(layer, "__bases__"):
        return []
    return [*(one for base in layer.__bases__ for one in _with_bases(base)), layer]


def _call(layer: Any, name: str) -> None:
    if method := getattr(layer, name, None):
        method()
