"""Addresses to names and lines, and the source files behind them."""
