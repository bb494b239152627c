"""Records the calls that tests make into the project's native code, and writes them as Python."""
