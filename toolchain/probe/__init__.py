"""Runs inside the instrumented interpreter, and imports nothing else from sanenv.

It is copied into each venv as `_sanenv_probe.probe`, with each check's inside/ at its own
place beside it. There a .pth file starts it in every Python process. All but the pytest
plugin import built-in modules only, so that a child process starts as it would without sanenv.
"""
