"""Files, folders and archives as INPUT."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile
from pathlib import Path

import pytest
import zstandard

from toolchain import api
from toolchain.findings.codec import encode
from toolchain.inputs import unpack

pytestmark = pytest.mark.quick

MIXED = (Path(__file__).parent / "fixtures/mixed.log").read_bytes()
EXPECTED = api.analyze(MIXED)
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(data):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        entry = tarfile.TarInfo("../logs/asan.1")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def load(tmp_path):
    def load_bytes(data, name="input"):
        (tmp_path / name).write_bytes(data)
        return api.load(tmp_path / name)

    return load_bytes


@pytest.mark.parametrize("pack", [*COMPRESSORS, tarred, lambda data: zipped({"a/b.gz": gzip.compress(data)})])
def test_packed_logs_are_known_by_their_content(load, pack):
    assert load(pack(MIXED)) == EXPECTED


def test_githubs_step_logs_do_not_double_the_counts(load):
    result = load(zipped({"0_test.txt": MIXED, "test/3_Run.txt": MIXED, "test/system.txt": b"runner"}))
    assert result.findings == EXPECTED.findings
    assert "1 step logs" in result.notes[0]


def test_a_result_stands_for_the_logs_beside_it(tmp_path, load):
    files = {
        f"out/{job}/{name}": data
        for job in "ab"
        for name, data in (("findings.json", encode(EXPECTED)), ("logs/1", MIXED))
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    assert api.load(tmp_path / "out") == load(zipped(files)) == api.merge([EXPECTED, EXPECTED])


def test_a_folder_without_a_log_is_never_green(tmp_path, load):
    assert api.load(tmp_path).exit_code == 3
    (tmp_path / "core").write_bytes(b"\x7fELF" + MIXED)
    (tmp_path / "loop").symlink_to(tmp_path)
    result = api.load(tmp_path)
    assert (result.exit_code, result.findings, len(result.notes)) == (3, (), 1)
    assert load(zipped({})).exit_code == 3


@pytest.mark.parametrize("pack", COMPRESSORS)
def test_a_cut_download_is_never_green(load, pack):
    result = load(pack(random.Random(1).randbytes(9000).hex().encode())[:-500])
    assert (result.exit_code, result.problems[0].code) == (3, "damaged-input")


@pytest.mark.parametrize("repeats", [1, 50])
def test_what_precedes_the_damage_is_kept(load, repeats):
    result = load(gzip.compress(MIXED[:1500] * repeats)[:-8])
    assert (result.findings[0].count, result.problems[0].code) == (repeats, "damaged-input")


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.zip", zipped({"log": MIXED})[:-30], "cannot read this archive"),
        ("a.so", b"\x7fELF" + MIXED, "binary file"),
        ("noise", random.Random(1).randbytes(9000), "binary file"),
        ("known.json", b"", "not valid JSON"),
        ("a.sarif", api.render(EXPECTED, "sarif").encode(), "not a findings.json"),
        ("cut", encode(EXPECTED)[:900], "not valid JSON"),
        ("fenced", b"```json\n" + encode(EXPECTED) + b"```", "not valid JSON"),
        ("deep", gzip.compress(gzip.compress(gzip.compress(tarred(MIXED)))), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(load, name, data, words):
    with pytest.raises(api.ConfigError, match=f"{name}.*{words}"):
        load(data, name)


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, lambda data: zipped({"log": data})])
def test_a_bomb_is_refused(load, monkeypatch, pack):
    monkeypatch.setattr(unpack, "RATIO_FROM", 1 << 20)
    with pytest.raises(api.ConfigError, match="unpacks to more than"):
        load(pack(bytes(8 << 20)))


def test_a_bomb_of_empty_lines_is_refused(load, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_LINES", 1000)
    with pytest.raises(api.ConfigError, match="1,000 lines"):
        load(gzip.compress(b"\n" * 2000))
