# shellcheck shell=bash disable=SC2154
# Cargo's RUSTC_WRAPPER. Unlike RUSTFLAGS, it leaves the project's own flags in force. stand_ins.py sets `rustflags`.

# Build scripts, macros and their dependencies come without a target, and run without the sanitizer's runtime.
[[ " $* " == *" --target"[\ =]* ]] || exec "$@"
words=()
while (($#)); do
    if [[ $1 == -C ]]; then word=-C$2 && shift; else word=$1; fi
    shift
    case $word in
        -Clto | -Clto=* | -Clinker-plugin-lto*) ;;
        *) words+=("$word") ;;
    esac
done
exec "${words[@]}" "${rustflags[@]}"
