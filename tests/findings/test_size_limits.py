"""An input that would exhaust memory is refused, and one at the limit is read."""

import gzip

import pytest
from support import sanenv

from toolchain import api
from toolchain.findings.codec import encode
from toolchain.inputs import loading, suppression_files

pytestmark = pytest.mark.quick

LEAK = "Direct leak of 8 byte(s) in 1 object(s) allocated from:\n    #0 0x1 in make_{} a.c:1\n\n"


def test_a_suppression_file_that_is_too_long(tmp_path):
    (long := tmp_path / "long.supp").write_text("leak:a\n" * (suppression_files.MAX_LINES + 1))
    for path in (long, "/dev/zero"):
        done = sanenv("suppress", "lint", path, timeout=60)
        assert done.returncode == 2 and "too much for a suppression file" in done.stderr


def test_a_very_long_pattern_is_linted(tmp_path):
    (path := tmp_path / "a.supp").write_text(f"leak:{'a' * 200_000}\nleak:{'a' * 200_001}\n")
    assert "[shadowed]" in sanenv("suppress", "lint", path, timeout=60).stdout


def test_too_many_different_stacks(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_STACKS", 3)
    (log := tmp_path / "a.log").write_text("".join(LEAK.format(n % 3) for n in range(9)))
    assert len(api.load(log).findings) == 3
    log.write_text("".join(map(LEAK.format, range(4))))
    with pytest.raises(api.ConfigError, match="more than 3 different stacks"):
        api.load(log)


def test_a_result_that_is_too_large_even_if_packed(tmp_path, monkeypatch):
    result = encode(api.analyze(LEAK.format(1)))
    (packed := tmp_path / "findings.json").write_bytes(gzip.compress(result))
    monkeypatch.setattr(loading, "MAX_RESULT_BYTES", len(result))
    assert len(api.load(packed).findings) == 1
    monkeypatch.setattr(loading, "MAX_RESULT_BYTES", len(result) - 1)
    with pytest.raises(api.ConfigError, match=r"too much for a findings\.json"):
        api.load(packed)
