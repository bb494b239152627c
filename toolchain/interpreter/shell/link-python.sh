#!/usr/bin/env bash
# Links the interpreter. The C++ driver brings in the parts of the runtime that C++ extensions need.
# shellcheck disable=SC1091,SC2154 # the variables come from the build's own file
. "${0%/*}/variables"
# shellcheck disable=SC2016 # the loader's variable
if [ -n "$shared" ]; then ldflags+=('-Wl,-rpath,$ORIGIN/../lib'); fi
exec "${cxx[@]}" "$hooks" "$@" "${ldflags[@]}" -Wl,--no-as-needed -lstdc++
