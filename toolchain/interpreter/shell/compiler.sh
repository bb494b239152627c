#!/usr/bin/env bash
# Stands in for the compiler on PATH, so that neither our flags nor this machine's paths end up in sysconfig.
# shellcheck disable=SC1091,SC2154 # the variables come from the build's own file
. "${0%/*}/variables"
case $0 in
    *++) real=("${cxx[@]}") ;;
    *) real=("${cc[@]}") ;;
esac

if [ -n "$SANENV_CONFIGURING" ]; then
    case " $* " in *' conftest'*) ;; *) exec "${real[@]}" "$@" ;; esac
    case " $* " in *' -c '* | *' -E '*) ldflags=() ;; esac
    exec "${real[@]}" "$@" "${configure_cflags[@]}" -O0 -g0 -fno-sanitize=all "${ldflags[@]}"
fi

export TMPDIR=$lasting_tmpdir # a launcher's server outlives this build's folder
for word; do
    for pattern in "${uninstrumented[@]}"; do
        # shellcheck disable=SC2053 # it is a pattern
        if [[ ${word#./} == $pattern ]]; then cflags+=(-fno-sanitize=all); fi
    done
done
case " $* " in
    *' -c '*) exec "${launcher[@]}" "${real[@]}" "$@" "${cflags[@]}" ${launcher:+-MD} ;;
    *' -shared '*) exec "${real[@]}" "$@" "${ldflags[@]}" ;;
esac
exec "${real[@]}" "$@"
