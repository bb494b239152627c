"""The engine under every further pass: fork, run, watch, and confirm alone."""
