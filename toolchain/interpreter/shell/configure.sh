#!/usr/bin/env bash
# Stands in for ./configure when python-build runs it.
# shellcheck disable=SC1091,SC2154 # the variables come from the build's own file
. "${0%/*}/variables"
SANENV_CONFIGURING=1 ./configure "$@" --config-cache "${configure[@]}" || exit
# Bytecode is written on first use; compiling all of it three times would add a fifth to the build.
# shellcheck disable=SC2016 # make's variable
sed -i '/LIBDEST)\/compileall.py/s/$(PYTHON_FOR_BUILD)/true/' Makefile
