# shellcheck shell=bash disable=SC2154
# Stands in for the C or C++ compiler. stand_ins.py sets the lists that are not set here; build_record.py reads
# what is written to $SANENV_BUILD_RECORD.

case " $* " in
    *" -E "* | *" -M "* | *" -MM "*) step=preprocess ;;
    *" -c "* | *" -S "*) step=compile ;;
    *" -print-"* | *" --print-"* | *" -dump"* | " -v " | *"--version "*) exec "${real[@]}" "$@" ;;
    *) step='link' ;;
esac
# C that Cargo compiles for a build script or a macro runs without the sanitizer's runtime.
if [[ $CARGO_MANIFEST_DIR && $HOST && $OUT_DIR && $OUT_DIR != */"$TARGET"/* ]]; then
    exec "${real[@]}" "$@"
fi
case "$PWD $*" in
    *conftest* | *_configtest* | *meson-private* | *CMakeScratch* | *CMakeTmp* | *CompilerId* | *flag_check*)
        feature_test=1 ;;
    *) feature_test='' ;;
esac

words=() sources=() output='' depfile='' reusable=1
while (($#)); do
    word=$1
    shift
    case $word in
        -s | -g0 | -flto | -flto=* | -fno-fat-lto-objects) continue ;;
        # A feature test may rely on -Werror; real code must not fail on warnings that our flags bring.
        -Werror | -Werror=* | -pedantic-errors) [[ $feature_test ]] || continue ;;
        -fno-strict-overflow) word=-fwrapv ;;
        -Xlinker)
            case $1 in -s | -S | --strip-*) ;; *) words+=(-Xlinker "$1") ;; esac
            shift
            continue ;;
        -Wl,*)
            word+=,
            for option in -s -S --strip-all --strip-debug; do word=${word//,$option,/,}; done
            word=${word%,}
            [[ $word != -Wl ]] || continue ;;
        -o) output=$1 ;;
        -MF) depfile=$1 ;;
        -MMD) word=-MD ;;
        # These read or write files that the compiler's list of dependencies leaves out.
        @* | -Wp,-M* | -MF?* | -Wa,* | *-pch* | -fpch* | *-header | -fmodule* | -gsplit-dwarf | -save-temps* | \
            -fprofile-*use* | -fplugin* | -*specs* | -fsanitize-*list*) reusable='' ;;
        -*) ;;
        *.c | *.cc | *.cpp | *.cxx | *.c++ | *.C)
            # Cargo compiles in each crate's folder, where a relative name would mislead the report.
            [[ $CARGO_MANIFEST_DIR && $word != /* ]] && word=$PWD/$word
            sources+=("$word") ;;
    esac
    words+=("$word")
done

if [[ $feature_test ]]; then
    [[ $step == link ]] || ldflags=()
    [[ $step == link && " ${words[*]} " == *" -shared "* ]] && ldflags+=("-Wl,-z,undefs")
    exec "${real[@]}" "${words[@]}" "${cflags[@]}" "${ldflags[@]}"
fi
last=("${cflags[@]}" "${check_cflags[@]}")
[[ $step == preprocess ]] && exec "${real[@]}" "${words[@]}" "${last[@]}" "${assertions[@]}"

record=$SANENV_BUILD_RECORD
[[ -d $record ]] || record=''
headers=''
[[ $record && -f $record/headers ]] && headers=$(<"$record/headers") && export CCACHE_EXTRAFILES=$record/headers
lacks=''
for pattern in "${light_files[@]}"; do
    if [[ $step == compile && ($PWD/${sources[0]} == */$pattern || /${sources[0]} == */$pattern) ]]; then
        last+=("${light_flags[@]}") fill_locals=() lacks=light
        break
    fi
done

note() { # event, detail
    [[ $record ]] || return 0
    printf '%s\t%s\t%s\t%s\t%s\t%s\n' "$1" "$SECONDS" "$PWD" "${sources[0]}" "$output" "$2" >>"$record/journal"
}

attempt() {
    { errors=$("${launcher[@]}" "${real[@]}" "${words[@]}" "${last[@]}" "$@" 2>&1 >&3); } 3>&1
}

# With all the optional flags that this code accepts.
build() {
    # Standard input cannot be read twice, and only C and C++ have a use for them.
    if ((${#sources[@]} == 0)) && [[ " ${words[*]} " != *" @"* || $step == link ]]; then
        attempt
        return
    fi
    attempt "${assertions[@]}" "${fill_locals[@]}" "${rounding[@]}" && return
    attempt || return
    attempt "${assertions[@]}" "${fill_locals[@]}" && return
    attempt "${fill_locals[@]}" "${rounding[@]}" && lacks+=${assertions:+ assertions} && return
    attempt "${assertions[@]}" "${rounding[@]}" && lacks+=${fill_locals:+ fill-locals} && return
    lacks+=${assertions:+ assertions}${fill_locals:+ fill-locals}
    attempt
}

finish() { # status
    [[ -z $errors ]] || printf '%s\n' "$errors" >&2
    if (($1)); then
        reason=$(grep -m1 -E 'error|cannot find' <<<"$errors")
        note failed "${reason//$'\t'/ }"
    fi
    exit "$1"
}

if [[ $step == link ]]; then
    launcher=() trace=''
    # rustc links with -nodefaultlibs, which also leaves out gcc's runtimes.
    [[ " ${words[*]} " == *" -nodefaultlibs "* ]] && words=("${runtimes[@]}" "${words[@]}")
    case " ${words[*]} " in
        # The runtime's symbols are in the interpreter, not in the module.
        *" -shared "*) words+=("-Wl,-z,undefs") trace=${record:+$record/linked/$$.$RANDOM} ;;
        *" -r "* | *" -nostdlib "* | *" -fsyntax-only "* | *" -x"*) ;;
        *) words+=("${announce[@]}") ;;
    esac
    last+=("${ldflags[@]}" "${check_ldflags[@]}")
    if [[ $trace ]]; then last+=("-Wl,--trace") && build >"$trace"; else build; fi || finish $?
    ((${#sources[@]} == 0)) || note compiled "$lacks"
    note linked "$trace"
    finish 0
fi

# An object is used again if the command is the same, and so is each file that the compiler read for it.
kept=''
if [[ $record && $reusable && $output && $output != /dev/* && $output != - && ${#sources[@]} == 1 ]] &&
    [[ $depfile || " ${words[*]} " != *" -MD "* ]]; then
    key=$(printf '%s\0' "$PWD" "$CPATH" "$C_INCLUDE_PATH" "$CPLUS_INCLUDE_PATH" "$headers" "${real[@]}" \
        "${words[@]}" "${last[@]}" "${assertions[@]}" "${fill_locals[@]}" | sha1sum)
    kept=$record/objects/${key%% *}
    coverage_notes=${output%.*}.gcno
    if [[ -f $kept.read ]] && sha1sum --check --status "$kept.read" 2>/dev/null && cp -- "$kept.o" "$output" &&
        { [[ -z $depfile ]] || cp -- "$kept.d" "$depfile"; } &&
        { [[ ! -f $kept.gcno ]] || cp -- "$kept.gcno" "$coverage_notes"; }; then
        touch -- "$kept.read"
        note reused "$(<"$kept.lacks")"
        note read "$kept.read"
        exit 0
    fi
    rm -f -- "$kept".*
    [[ $depfile ]] || words+=(-MD -MF "$kept.d")
fi
note started
build || finish $?
note compiled "$lacks"
if [[ $kept ]] && { [[ -z $depfile ]] || cp -- "$depfile" "$kept.d"; } 2>/dev/null; then
    # shellcheck disable=SC2162  # make's escapes are the shell's
    read -a rule <"$kept.d"
    while ((${#rule[@]})) && [[ ${rule[0]} != *: ]]; do rule=("${rule[@]:1}"); done
    if ((${#rule[@]} > 1)) && sha1sum -- "${rule[@]:1}" >"$kept.partial" 2>/dev/null &&
        ! grep -qF .incbin -- "${rule[@]:1}" && cp -- "$output" "$kept.o" &&
        { [[ ! -f $coverage_notes ]] || cp -- "$coverage_notes" "$kept.gcno"; }; then
        echo "$lacks" >"$kept.lacks" && mv -- "$kept.partial" "$kept.read" && note read "$kept.read"
    fi
fi
finish 0
