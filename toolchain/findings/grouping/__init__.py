"""From many reports, and many runs, to a few findings."""
