import hashlib
import json
import os
import re
import shlex
import subprocess
import tarfile

import pytest
from ci_support import members_of, resealed
from support import need, sanenv

from toolchain.base.errors import ConfigError, SetupError
from toolchain.interpreter import packing

QUIET = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}


@pytest.fixture(scope="module")
def members(archive):
    return members_of(archive)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SANENV_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def output(*command, **env):
    return subprocess.run(command, env=QUIET | env, check=True, capture_output=True, text=True).stdout.strip()


def assert_at_home(prefix, *former):
    include = f"{prefix}/include/python3.13"
    question = "import json, sysconfig; print(json.dumps(sysconfig.get_config_vars()))"
    variables = json.loads(output(f"{prefix}/bin/python", "-c", question))
    assert (variables["INCLUDEPY"], variables["LIBDIR"]) == (include, f"{prefix}/lib")
    assert f"--prefix={prefix}" in shlex.split(variables["CONFIG_ARGS"])
    assert not [value for value in variables.values() for old in former if old in str(value)]
    config = f"{prefix}/bin/python3-config"
    assert output(config, "--prefix", "--configdir").splitlines() == [prefix, variables["LIBPL"]]
    assert set(shlex.split(output(config, "--includes"))) == {f"-I{include}"}
    assert shlex.split(output(config, "--ldflags"))[:2] == [f"-L{variables['LIBPL']}", f"-L{prefix}/lib"]
    pkg_config, search = need("pkg-config"), {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    flags = shlex.split(output(pkg_config, "--cflags", "--libs", "python3-embed", **search))
    assert flags[:2] == [f"-I{include}", f"-L{prefix}/lib"]
    assert output(pkg_config, "--variable=prefix", "python3", **search) == prefix
    assert output(f"{variables['LIBPL']}/python-config.py", "--prefix") == prefix


def test_archive_is_small_and_named_for_what_it_holds(archive, prefix, members):
    name = rf"sanenv-asan-python3\.13\.5-(gcc|clang)[\d.]+-glibc[\d.]+-{os.uname().machine}-{prefix.name}\.tar\.zst"
    assert re.fullmatch(name, archive.name)
    assert archive.stat().st_size < 30_000_000
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert archive.with_name(f"{archive.name}.sha256").read_text() == f"{digest}  {archive.name}\n"
    assert json.loads(members[0][1])["format"] == 1


def test_unpacked_toolchain_is_right_under_awkward_paths_and_after_another_move(archive, prefix, tmp_path):
    first, second = tmp_path / "it's my #1 store", tmp_path / "moved & again"
    done = sanenv("cache", "unpack", archive, env={"SANENV_HOME": str(first)})
    assert done.returncode == 0 and "self-test" in done.stderr, done.stderr
    unpacked = done.stdout.strip()
    assert unpacked == f"{first}/v1/interpreters/{prefix.name}"
    assert_at_home(unpacked, str(prefix))
    loading = subprocess.run([f"{unpacked}/bin/python", "-vc", "import pdb"], env=QUIET, capture_output=True)
    assert b"pdb.cpython-313.pyc matches" in loading.stderr  # the packed bytecode is valid here

    first.rename(second)
    done = sanenv("build", env={"SANENV_HOME": str(second)}, cwd=tmp_path)
    assert done.stderr == ""
    assert_at_home(done.stdout.strip(), str(prefix), "my #1")
    assert "already" in sanenv("cache", "unpack", archive, env={"SANENV_HOME": str(second)}).stderr


def entry(name, kind=tarfile.REGTYPE, target=""):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member, b""


def with_header(members, change):
    header = json.loads(members[0][1])
    change(header)
    return [(members[0][0], json.dumps(header).encode()), *members[1:]]


def made_for(**inputs):
    return lambda members: with_header(
        members[:1], lambda header: header["manifest"]["inputs"].update(inputs)
    )


def listed(*entries):
    """Members that the manifest vouches for."""
    files = {member.name: [0, hashlib.sha256().hexdigest()] for member, _ in (*entries, entry("bin/python3"))}
    return lambda members: with_header(
        [members[0], entry("bin/python3"), *entries], lambda header: header["manifest"].update(files=files)
    )


@pytest.mark.parametrize(
    ("tamper", "reason"),
    [
        (made_for(architecture="riscv64"), "made for riscv64"),
        (made_for(libc="glibc-1.0"), "with glibc-1.0"),
        (lambda members: with_header(members[:1], lambda header: header.update(format=2)), "format 2"),
        (lambda members: members[1:3], "does not start with"),
        (lambda members: members[:20], "lacks"),
        (lambda members: [members[0], entry("bin/python3.13")], "does not match its manifest"),
        (lambda members: [members[0], entry("lib/python3.13/sitecustomize.py")], "not in its manifest"),
        (lambda members: with_header(members, lambda h: h["manifest"].update(key="../../x")), "key does not"),
        (listed(entry("../../../../escaped")), "leads out"),
        (listed(entry("/dev/null/escaped")), "leads out"),
        (listed(entry("lib", tarfile.SYMTYPE, ".."), entry("lib/escaped")), "leads out"),
        (listed(entry("bin/up", tarfile.SYMTYPE, "../../../..")), "leads out"),
        (listed(entry("lib", tarfile.SYMTYPE, "bin"), entry("lib/x")), "twice"),
        (listed(entry("bin/dangling", tarfile.SYMTYPE, "nothing")), "leads to no file"),
        (listed(entry("bin/hard", tarfile.LNKTYPE, "python3")), "neither a file nor a link"),
        (listed(entry("bin/pipe", tarfile.FIFOTYPE)), "neither a file nor a link"),
    ],
)
def test_archive_with_a_valid_checksum_and_wrong_content_is_refused(members, tamper, reason, home, tmp_path):
    path = tmp_path / "wrong.tar.zst"
    path.write_bytes(resealed(tamper(members)))
    with pytest.raises(ConfigError, match=reason):
        packing.unpack(path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: b"", "cut off"),
        (lambda data: data[:-1], "cut off"),
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], "altered"),
    ],
)
def test_damaged_archive_is_refused(archive, damage, reason, home, tmp_path):
    path = tmp_path / archive.name
    path.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(ConfigError, match=reason):
        packing.unpack(path)
    assert not home.exists()


def test_checksum_file_beside_the_archive_counts(archive, home, tmp_path):
    (tmp_path / "a.tar.zst").symlink_to(archive)
    (tmp_path / "a.tar.zst.sha256").write_text(f"{'0' * 64}  a.tar.zst\n")
    done = sanenv("cache", "unpack", tmp_path / "a.tar.zst")
    assert (done.returncode, done.stdout) == (2, "") and "does not match a.tar.zst.sha256" in done.stderr
    assert not home.exists()


def test_toolchain_that_fails_its_self_test_stays_out_of_the_store(members, home, tmp_path):
    script = b"#!/bin/sh\necho imported\n"
    hollow = [(member, script if member.name == "bin/python3.13" else content) for member, content in members]
    vouched = {"bin/python3.13": [len(script), hashlib.sha256(script).hexdigest()]}
    path = tmp_path / "hollow.tar.zst"
    path.write_bytes(
        resealed(with_header(hollow, lambda header: header["manifest"]["files"].update(vouched)))
    )
    with pytest.raises(SetupError, match="planted overflow was not reported"):
        packing.unpack(path)
    assert not list(home.glob("v1/interpreters/*")) and not list(home.glob("v1/staging/*"))


def test_preload_has_nothing_to_pack(home, tmp_path):
    done = sanenv("cache", "pack", "--recipe", "preload", cwd=tmp_path)
    assert done.returncode == 2 and "nothing to pack" in done.stderr


def test_a_huge_file_is_refused_unread(tmp_path):
    with (huge := tmp_path / "huge.tar.zst").open("wb") as stream:
        stream.truncate(1 << 40)
    done = sanenv("cache", "unpack", huge, env={"SANENV_HOME": str(tmp_path / "store")})
    assert (done.returncode, "larger than 2 GB" in done.stderr) == (2, True), done.stderr
