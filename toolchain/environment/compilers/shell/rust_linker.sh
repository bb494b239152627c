# shellcheck shell=bash disable=SC2154
# Links Rust code for TSan, with rust_locks.c around the standard library's locks. wrappers.py sets the lists.

library=''
for word in "$@"; do
    [[ $word == @* ]] && word=$(grep -m1 '/libstd-[0-9a-f]*\.rlib$' "${word#@}")
    [[ $word == */libstd-*.rlib ]] && library=$word
done
[[ $library ]] || exec "${linker[@]}" "$@"

# The names have a hash in them, which differs between versions of Rust. The archive's first member lists them.
index_size=$(head -c 66 "$library" | tail -c 10)
symbols=$(head -c $((68 + index_size)) "$library" | tr '\0' '\n' | LC_ALL=C grep -axE '_(ZN|R)\w*3std(3sys|4sync|6thread)\w*')
defines=() wraps=()
for wanted in MUTEX_LOCK=5Mutex14lock_contended READ_LOCK=6RwLock14read_contended WRITE_LOCK=6RwLock15write_contended \
    ONCE_CALL=4Once4call ONCE_WAIT=4Once4wait WAIT=7Condvar4wait WAIT_TIMEOUT=7Condvar12wait_timeout \
    BARRIER=7Barrier4wait SCOPE_END=9ScopeData29decrement_num_running_threads; do
    symbol=$(grep -m1 -E "(futex|barrier|scoped)\w*${wanted#*=}(17h[0-9a-f]{16}E)?\$" <<<"$symbols") || continue
    defines+=("-D${wanted%=*}=\"$symbol\"") wraps+=("-Wl,--wrap=$symbol")
done
wraps+=("-Wl,--wrap=__tsan_atomic"{{32,64}_{load,fetch_sub,compare_exchange_val},_thread_fence} "-Wl,--wrap=free")

object=$(mktemp --suffix=.o) || exit
trap 'rm -f "$object"' EXIT
"${plain[@]}" -O2 -fPIC -fexceptions "${defines[@]}" -c "${locks[0]}" -o "$object" || exit
"${linker[@]}" "$object" "$@" "${wraps[@]}"
