"""The watchers of every run."""
