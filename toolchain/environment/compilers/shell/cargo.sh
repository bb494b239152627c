# shellcheck shell=bash disable=SC2154
# Wraps cargo. sanenv names a target and a folder of its own, but a script looks for the results in the usual place.
# wrappers.py sets `real` and `target`.

"${real[@]}" "$@" || exit
[[ $SANENV_BUILD_RECORD && " $* " == *\ @(build|b|rustc)\ * && $* != *--message-format* ]] || exit 0
folder=$CARGO_TARGET_DIR manifest=() previous=''
for word; do
    case $previous=$word in
        --target-dir=*) folder=$word ;;
        *=--target-dir=*) folder=${word#*=} ;;
        --manifest-path=*) manifest=(--manifest-path "$word") ;;
        *=--manifest-path=*) manifest=("$word") ;;
    esac
    previous=$word
done
usual=$(env -u CARGO_TARGET_DIR "${real[@]}" metadata --no-deps --format-version 1 "${manifest[@]}" |
    sed -n 's/.*"target_directory":"\([^"]*\)".*/\1/p')
[[ $folder ]] || folder=$usual
[[ $folder == /* ]] || folder=$PWD/$folder
for made in "$folder/$target"/*/*; do
    name=${made#"$folder/$target/"}
    [[ -f $made ]] || continue
    for place in "$folder/$name" ${usual:+"$usual/$name" "$usual/$target/$name"}; do
        [[ $place -ef $made ]] ||
            { mkdir -p -- "${place%/*}" && { ln -f -- "$made" "$place" 2>/dev/null || cp -fp -- "$made" "$place"; }; } || exit
    done
done
