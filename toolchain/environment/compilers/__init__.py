"""Wrappers round the compilers, and the record that they keep."""
