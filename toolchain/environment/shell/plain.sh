# shellcheck shell=bash disable=SC2154
# Stands in for the compiler where nothing may be instrumented. stand_ins.py sets `real`.
exec "${real[@]}" "$@" -fno-sanitize=all
