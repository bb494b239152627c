# shellcheck shell=bash disable=SC2154
# Cargo's RUSTC_WRAPPER. Unlike RUSTFLAGS, it leaves the project's own flags in force. wrappers.py sets the lists.

note() { # event
    [[ $crate && $crate != ___ && -d $SANENV_BUILD_RECORD ]] || return 0
    printf '%s\t%s\t%s\t%s\t%s\t\n' "$1" "$SECONDS" "$PWD" "$crate" "$crate" >>"$SANENV_BUILD_RECORD/journal"
}

# Build scripts, macros and their dependencies come without a target, and run without the sanitizer's runtime.
[[ " $* " == *" --target"[\ =]* ]] || rustflags=() assertions=()
words=() crate='' level=0 asserts='' overflows=''
while (($#)); do
    if [[ $1 == -C ]]; then word=-C$2 && shift; else word=$1; fi
    shift
    case $word in
        -Clto | -Clto=* | -Clinker-plugin-lto*) continue ;;
        -O) level=3 ;;
        -Copt-level=*) level=${word#*=} ;;
        -Cdebug[-_]assertions*) [[ $word == *=* ]] && asserts=${word#*=} || asserts=on ;;
        -Coverflow[-_]checks*) [[ $word == *=* ]] && overflows=${word#*=} || overflows=on ;;
        --crate-name) crate=$1 ;;
    esac
    words+=("$word")
done
# Unless they are given, overflow checks follow debug assertions, and those the level. Code may rely on wrapping.
if ((${#rustflags[@]})); then
    [[ $asserts ]] || { [[ $level == 0 ]] && asserts=on || asserts=off; }
    rustflags+=("-Coverflow-checks=${overflows:-$asserts}" "-Cdebug-assertions=$asserts" "${assertions[@]}")
fi
note started
"${words[@]}" "${rustflags[@]}" || exit
note compiled
