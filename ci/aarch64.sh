#!/usr/bin/env bash
# Runs a shell command in an emulated Debian arm64 guest that has this checkout's sanenv and no network.
#
#   ci/aarch64.sh GUEST 'sanenv test examples/buggy --recipe preload' [FOLDER...]
#
# GUEST is a folder for the guest's disk, which is made once and keeps its store. The command starts in a copy of the
# checkout, with each FOLDER beside it, and its status is this script's. Run it as root, with these installed:
# qemu-system-arm, mmdebstrap, e2fsprogs, cpio, xz-utils, git and pip.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,8s/^# \?//p' "$0" >&2; exit 2; }
checkout=$(cd "$(dirname "$0")/.." && pwd) guest=$1 command=$2
shift 2
suite=trixie python=3.13 # the leak check of earlier releases' gcc is very slow on arm64
packages=(
    base-files bash dash coreutils findutils grep sed mawk tar gzip xz-utils util-linux mount libc-bin busybox-static
    gcc g++ libc6-dev binutils make git python3 python3-dev python3-venv linux-image-cloud-arm64
)

fetch_wheels() { # for sanenv, and for the projects that it builds
    local platforms=(--platform=manylinux{2014,_2_17,_2_28,_2_34}_aarch64)
    python3 - "$checkout/pyproject.toml" >"$1/requirements.txt" <<'PYTHON'
import sys, tomllib
print(*tomllib.load(open(sys.argv[1], "rb"))["project"]["dependencies"], sep="\n")
PYTHON
    python3 -m pip download -q --only-binary=:all: --python-version=$python "${platforms[@]}" -d "$1/wheels" \
        -r "$1/requirements.txt" pytest pytest-xdist setuptools wheel
    python3 -m pip install -q --no-compile --no-index -f "$1/wheels" --only-binary=:all: --python-version=$python \
        "${platforms[@]}" --root-user-action=ignore --target "$1/libraries" -r "$1/requirements.txt"
}

make_initrd() { # which only loads the disk's drivers
    local root=$1 initrd=$guest/initrd
    mkdir -p "$initrd"/{bin,dev,disk,modules}
    cp "$root/usr/bin/busybox" "$initrd/bin"
    find "$root/usr/lib/modules" -regex '.*/\(virtio\(_mmio\|_blk\|_ring\)?\|ext4\|jbd2\|mbcache\|crc16\|crc32c_generic\)\.ko.*' \
        -exec cp {} "$initrd/modules" \;
    find "$initrd/modules" -name '*.xz' -exec unxz {} +
    cat >"$initrd/init" <<'INIT'
#!/bin/busybox sh
for _ in 1 2 3; do for module in /modules/*; do busybox insmod "$module" 2>/dev/null; done; done
busybox mount -t devtmpfs dev /dev
busybox mount -t ext4 /dev/vda /disk
busybox mount --move /dev /disk/dev
exec busybox switch_root /disk /bin/bash -c 'rm -rf /job; mkdir /job; tar xf /dev/vdb -C /job; . /job/run'
INIT
    chmod +x "$initrd/init"
    (cd "$initrd" && find . | cpio --quiet -o -H newc) >"$guest/initrd.img"
    rm -r "$initrd"
}

make_guest() { # by unpacking packages, so that no arm64 code runs outside it
    local root=$guest/root
    rm -rf "$root"
    mkdir -p "$root"/usr/{bin,sbin,lib} "$root"/{opt/sanenv,var/guest}
    for name in bin sbin lib; do ln -s usr/$name "$root/$name"; done
    mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu,check/empty \
        --include="${packages[*]}" $suite "$root"
    for pair in cc:gcc c++:g++ awk:mawk; do ln -sf "${pair#*:}" "$root/usr/bin/${pair%:*}"; done
    echo 'root:x:0:0::/var/guest:/bin/bash' >"$root/etc/passwd"
    printf '#!/bin/sh\nexec python3 -c "%s" "$@"\n' \
        "import sys; sys.path[:1] = '/job/sanenv', '/opt/sanenv/libraries'; import toolchain.__main__" >"$root/usr/bin/sanenv"
    chmod +x "$root/usr/bin/sanenv"
    fetch_wheels "$root/opt/sanenv"
    make_initrd "$root"
    cp "$root"/boot/vmlinuz-* "$guest/kernel"
    mke2fs -q -t ext4 -d "$root" "$guest/disk.partial" 16G
    mv "$guest/disk.partial" "$guest/disk"
    rm -rf "$root"
}

mkdir -p "$guest"
[ -f "$guest/disk" ] || make_guest
job=$(mktemp -d)
trap 'rm -rf "$job" "$job.tar"' EXIT
mkdir "$job/sanenv"
git -C "$checkout" ls-files -z | tar c -C "$checkout" --null --ignore-failed-read -T - | tar x -C "$job/sanenv"
[ $# -eq 0 ] || cp -r -- "$@" "$job"
printf '%s\n' "$command" >"$job/command"
cat >"$job/run" <<'RUN'
mount -t proc proc /proc; mount -t sysfs sys /sys; busybox ip link set lo up
export HOME=/var/guest PATH=/usr/bin:/usr/sbin LANG=C.UTF-8 TERM=dumb SANENV_SOURCES=local
export UV_OFFLINE=1 UV_FIND_LINKS=/opt/sanenv/wheels
cd /job/sanenv && bash /job/command </dev/null 2>&1 | cat
echo "guest status ${PIPESTATUS[0]}"
sync; busybox poweroff -f
RUN
tar cf "$job.tar" -C "$job" .
# The devices are numbered from the last one given.
qemu-system-aarch64 -M virt -cpu "${GUEST_CPU:-cortex-a72}" -smp "${GUEST_CORES:-2}" -m 4G -nic none -display none \
    -serial stdio -no-reboot -kernel "$guest/kernel" -initrd "$guest/initrd.img" -append 'console=ttyAMA0 quiet panic=-1' \
    -drive if=none,id=job,format=raw,file="$job.tar" -device virtio-blk-device,drive=job \
    -drive if=none,id=disk,format=raw,file="$guest/disk" -device virtio-blk-device,drive=disk \
    </dev/null | sed -u 's/\r$//' | tee "$job/console"
status=$(sed -n 's/^guest status //p' "$job/console" | tail -n 1)
exit "${status:-3}"
