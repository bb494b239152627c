"""A toolchain as one file, format 1.

It is a .tar.zst whose first member is the header. A zstd skippable frame ends the file and holds the SHA-256
of all before it, so the archive checks itself and plain `tar` still reads it.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
import struct
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import msgspec

from toolchain.interpreter import host, store

FORMAT = 1
HEADER = "sanenv-archive.json"
SUFFIX = ".tar.zst"
_SEAL_START = struct.pack("<II", 0x184D2A50, 32)
_SEAL_SIZE = len(_SEAL_START) + 32
MAX_BYTES = 2 << 30
_LEVEL = 10


class Refused(Exception):
    """Why an archive cannot be used."""


class _Version(msgspec.Struct, frozen=True):
    format: int


class _Header(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    manifest: store.Manifest


class Archive(msgspec.Struct, frozen=True):
    """An archive that passed every check, held in memory."""

    manifest: store.Manifest
    files: list[tuple[tarfile.TarInfo, bytes]]
    links: dict[str, str]

    def write_to(self, folder: Path) -> None:
        for member, content in self.files:
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            if member.mode & 0o100:
                path.chmod(0o755)
            os.utime(path, (member.mtime, member.mtime))  # bytecode is valid only for its source's time
        for name, target in self.links.items():
            (folder / name).symlink_to(target)


def archive_name(manifest: store.Manifest, recipe: str = "") -> str:
    """Only characters that release pages and package registries leave alone."""
    parts = (
        *(
            "sanenv",
            recipe or manifest.recipe,
            f"python{manifest.python}",
            manifest.compiler.replace(" ", ""),
        ),
        *(str(manifest.inputs["libc"]).replace("-", ""), str(manifest.inputs["architecture"]), manifest.key),
    )
    return re.sub(r"[^A-Za-z0-9._-]+", "_", "-".join(parts)) + SUFFIX


def encode_archive(prefix: Path, manifest: store.Manifest) -> bytes:
    """The manifest's files and their bytecode; nothing that was put into the prefix later."""
    import zstandard

    bytecode = (str(path.relative_to(prefix)) for path in prefix.glob("lib/**/__pycache__/*.pyc"))
    names = sorted([*manifest.files, *(name for name in bytecode if _source_of(name) in manifest.files)])
    header = tarfile.TarInfo(HEADER)
    header.size = len(text := msgspec.json.encode(_Header(manifest=manifest)))
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        tar.addfile(header, io.BytesIO(text))
        for name in names:
            path, member = prefix / name, tarfile.TarInfo(name)
            if path.is_symlink():
                member.type, member.linkname, content = tarfile.SYMTYPE, os.readlink(path), b""
            else:
                found, content = path.stat(), path.read_bytes()
                member.size, member.mtime = len(content), int(found.st_mtime)
                member.mode = 0o755 if found.st_mode & 0o100 else 0o644
            tar.addfile(member, io.BytesIO(content))
    return seal(zstandard.ZstdCompressor(level=_LEVEL, threads=-1).compress(plain.getbuffer()))


def seal(compressed: bytes) -> bytes:
    return compressed + _SEAL_START + hashlib.sha256(compressed).digest()


def decode_archive(data: bytes) -> Archive:
    """Check everything, writing nothing."""
    import zstandard

    compressed = data[:-_SEAL_SIZE]
    if data[-_SEAL_SIZE:-32] != _SEAL_START:
        raise Refused("it is cut off, or was not made by `sanenv cache pack`")
    if hashlib.sha256(compressed).digest() != data[-32:]:
        raise Refused("it was altered: its checksum does not match")
    try:
        with (
            zstandard.ZstdDecompressor().stream_reader(compressed) as stream,
            tarfile.open(fileobj=stream, mode="r|") as tar,
        ):
            return _checked(_members(tar))
    except (zstandard.ZstdError, tarfile.TarError, msgspec.DecodeError) as error:
        raise Refused(f"it cannot be read: {error}") from error


def _members(tar: tarfile.TarFile) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    total = 0
    for member in tar:
        if (total := total + member.size) > MAX_BYTES:
            raise Refused(f"it unpacks to more than {MAX_BYTES >> 30} GB")
        stream = tar.extractfile(member) if member.isfile() else None
        yield member, stream.read() if stream else b""


def _checked(members: Iterator[tuple[tarfile.TarInfo, bytes]]) -> Archive:
    first, text = next(members, (None, b""))
    if first is None or first.name != HEADER:
        raise Refused(f"it does not start with {HEADER}")
    if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
        raise Refused(f"it has format {version}, and this sanenv reads format {FORMAT}")
    archive = Archive(msgspec.json.decode(text, type=_Header).manifest, [], {})
    _check_platform(archive.manifest)
    expected = archive.manifest.files
    for member, content in members:
        name = member.name
        if {"", ".", ".."} & set(name.split("/")) or "/" in member.linkname or member.linkname in {".", ".."}:
            raise Refused(f"its member {name!r} leads out of its folder")
        if not (member.isfile() or member.issym()):
            raise Refused(f"its member {name!r} is neither a file nor a link")
        if name not in expected and _source_of(name) not in expected:
            raise Refused(f"its member {name!r} is not in its manifest")
        if member.issym():
            archive.links[name] = member.linkname
        elif name in expected and hashlib.sha256(content).hexdigest() != expected[name][1]:
            raise Refused(f"it was altered: {name!r} does not match its manifest")
        else:
            archive.files.append((member, content))
    _check_complete(archive)
    return archive


def _check_platform(manifest: store.Manifest) -> None:
    made_for = f"{manifest.inputs.get('architecture')} with {manifest.inputs.get('libc')}"
    here = f"{host.architecture()} with {host.libc()}"
    if made_for != here:
        raise Refused(f"it was made for {made_for}, and this machine is {here}")


def _check_complete(archive: Archive) -> None:
    files = {member.name for member, _ in archive.files}
    names = files | archive.links.keys()
    if lost := {*archive.manifest.files, "bin/python3"} - names:
        raise Refused(f"it lacks {min(lost)!r}")
    folders = {str(parent) for name in names for parent in PurePosixPath(name).parents}
    if clashes := (folders & names) | (files & archive.links.keys()):
        raise Refused(f"it holds {min(clashes)!r} twice, as different things")
    for name, target in archive.links.items():
        if str(PurePosixPath(name).parent / target) not in names:
            raise Refused(f"its link {name!r} leads to no file of its own")


def _source_of(bytecode: str) -> str:
    return re.sub(r"/__pycache__/([^/.]+)\.[^/]+\.pyc$", r"/\1.py", bytecode)
