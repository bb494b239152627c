"""Modules that are copied into the venv of a build."""
