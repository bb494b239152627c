"""The optional checks: one folder each, listed in registry.py."""
