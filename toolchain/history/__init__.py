"""A project's past: what has changed since a commit, older commits in a tree of our own, and searches over them."""

from toolchain.recipe.check_options import Option

SINCE = Option("since", "", "Fail only on what the work since the merge base with REF adds.", "REF")
