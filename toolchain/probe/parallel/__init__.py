"""`-n` without xdist's second start-up: the workers are forks of the pytest that would have controlled them.

They are forked before any of the project's code runs, and each collects for itself, so they share no more than
xdist's do. They look like xdist's to tests and plugins. A project that uses xdist's hooks or modes keeps xdist.
"""
