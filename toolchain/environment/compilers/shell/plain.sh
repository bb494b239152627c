# shellcheck shell=bash disable=SC2154
# Wraps the compiler where nothing may be instrumented. wrappers.py sets `real`.
exec "${real[@]}" "$@" -fno-sanitize=all
