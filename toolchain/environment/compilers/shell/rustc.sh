# shellcheck shell=bash disable=SC2154
# Cargo's RUSTC_WRAPPER. Unlike RUSTFLAGS, it leaves the project's own flags in force. wrappers.py sets `rustflags`.

note() { # event
    [[ $crate && $crate != ___ && -d $SANENV_BUILD_RECORD ]] || return 0
    printf '%s\t%s\t%s\t%s\t%s\t\n' "$1" "$SECONDS" "$PWD" "$crate" "$crate" >>"$SANENV_BUILD_RECORD/journal"
}

# Build scripts, macros and their dependencies come without a target, and run without the sanitizer's runtime.
[[ " $* " == *" --target"[\ =]* ]] || rustflags=()
words=() crate=''
while (($#)); do
    if [[ $1 == -C ]]; then word=-C$2 && shift; else word=$1; fi
    shift
    case $word in
        -Clto | -Clto=* | -Clinker-plugin-lto*) continue ;;
        --crate-name) crate=$1 ;;
    esac
    words+=("$word")
done
note started
"${words[@]}" "${rustflags[@]}" || exit
note compiled
