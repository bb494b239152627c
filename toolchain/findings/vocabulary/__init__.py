"""The names and messages by which code and faults are recognised."""
