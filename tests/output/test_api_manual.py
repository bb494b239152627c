"""The manual's example runs."""

import re

import pytest
from output_samples import MIXED, MIXED_LOG
from support import ROOT

pytestmark = pytest.mark.quick


def test_the_example(tmp_path, monkeypatch, capsys):
    (tmp_path / "asan.log").write_bytes(MIXED_LOG.read_bytes())
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    exec(example, {})
    assert f"{MIXED.findings[0].id} heap-use-after-free ring_peek 1\n" in capsys.readouterr().out
    assert "ring_peek" in (tmp_path / "report.html").read_text("utf-8")
