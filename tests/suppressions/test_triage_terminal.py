"""`suppress triage`, driven through a pseudo-terminal."""

import os

import pexpect
import pytest
from support import SANENV, obey_ctrl_c
from suppression_support import FIXTURES, leak_log

from toolchain.inputs.suppression_files import load_files

PROMPT = "[q]uit? "


@pytest.fixture
def start(tmp_path):
    (tmp_path / "leaks.log").write_text(leak_log("gcc"))
    (editor := tmp_path / "an editor").write_text('#!/bin/sh\ntest -t 0 && echo "editing $*"\n')
    editor.chmod(0o755)
    env = {**os.environ, "VISUAL": f"'{editor}' --wait", "NO_COLOR": "1"}
    arguments = [*SANENV[1:], "suppress", "triage", "--file", "a.supp", "--run", "leaks.log"]
    children = []

    def spawn():
        options = {"cwd": tmp_path, "env": env, "encoding": "utf-8", "timeout": 120}
        child = pexpect.spawn(SANENV[0], arguments, preexec_fn=obey_ctrl_c, **options)
        children.append(child)
        child.expect_exact(PROMPT)
        return child

    yield spawn
    for child in children:
        child.close(force=True)


def answer(child, text, expected=PROMPT):
    child.sendline(text)
    child.expect_exact(expected)
    return child.before


def suppress(child, reason):
    answer(child, "s", "Reason")
    return answer(child, reason)


def status(child):
    child.expect(pexpect.EOF)
    return child.wait()


def test_suppress_skip_edit_and_undo(start, tmp_path):
    (path := tmp_path / "a.supp").write_bytes(original := b"# Ours\r\nleak:unrelated")
    child = start()
    assert "Finding 1 of 6" in child.before
    assert "evening_round" in child.before
    assert "malloc(500 + n)" in child.before
    assert "Rule: leak:^chain_links$" in child.before
    assert f"editing --wait +27 {FIXTURES / 'depot.cpp'}" in answer(child, "e")
    assert "Nothing to undo" in answer(child, "u")

    assert "Finding 2 of 6" in suppress(child, "by mistake")
    assert b"by mistake" in path.read_bytes()
    assert "Finding 1 of 6" in answer(child, "u")
    assert path.read_bytes() == original

    assert "Finding 2 of 6" in answer(child, "n")
    assert "take back the last decision" in answer(child, "what?")
    suppress(child, "one shelf per process")
    child.sendline("q")
    assert status(child) == 0
    assert "1 suppressed in a.supp, 5 still open" in child.before
    assert [rule.annotation.reason for rule in load_files([path])[0].rules] == [
        "Ours",
        "one shelf per process",
    ]


def test_ctrl_c_loses_nothing_and_the_next_walk_has_only_what_is_left(start, tmp_path):
    child = start()
    suppress(child, "kept")
    answer(child, "s", "Reason")
    child.sendintr()
    assert status(child) == 130
    assert [rule.text for rule in load_files([tmp_path / "a.supp"])[0].rules] == ["leak:^chain_links$"]
    assert "Finding 1 of 5" in start().before


def test_undo_keeps_what_somebody_else_wrote_meanwhile(start, tmp_path):
    child, path = start(), tmp_path / "a.supp"
    suppress(child, "first")
    answer(child, "u")
    assert not path.exists()
    suppress(child, "second")
    path.write_text("leak:theirs\n" + path.read_text())
    answer(child, "u")
    assert [rule.text for rule in load_files([path])[0].rules] == ["leak:theirs"]
