import os
import unittest

import _interpreters
import odd


def before():
    odd.lose_raw()


def crashing():
    odd.call(os.abort)


def cpython_leaks():
    interpreter = _interpreters.create()
    assert _interpreters.run_string(interpreter, "raise ValueError")
    _interpreters.destroy(interpreter)


def test_suite():
    return unittest.TestSuite(map(unittest.FunctionTestCase, [before, crashing, cpython_leaks]))
