"""Judges the record of a run. Pure: it reads no file and starts no process."""
