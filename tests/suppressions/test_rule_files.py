"""The grammar, the comment fields, lint and edits."""

from datetime import date

import pytest
from support import ROOT
from suppression_support import document

from toolchain.base.errors import ConfigError
from toolchain.inputs.suppression_files import change_file, load_files, read_document, shipped_files
from toolchain.suppressions import editing
from toolchain.suppressions.comments import annotate
from toolchain.suppressions.lint import lint
from toolchain.suppressions.model import Rule

pytestmark = pytest.mark.quick

NEW = Rule("leak", "^new$", annotate("caf\u00e9"))


def codes(*texts):
    documents = [document(text, f"{index}.supp") for index, text in enumerate(texts)]
    return [(defect.line, defect.code) for defect in lint(documents)]


def test_comments_describe_the_rules_below_them_up_to_a_blank_line_or_comment():
    first, second, third, fourth, accepted = document(
        "# A heading.\n\n# reason: One table\n# link: https://example.org/7\n# sanenv-expires: 2031-02-03\n"
        "# sanenv-scope: python>=3.12,<3.14\nleak:a\n#leak:disabled\nleak:b\n"
        "# Plain words\n# on two lines.\n#\n# More.\nleak:c\n\nleak:d # a note\n"
        "# reason: known\n# sanenv-accept: 0123456789AB address segv in f\n"
    ).rules
    assert first.annotation == second.annotation
    assert (first.annotation.reason, first.annotation.link) == ("One table", "https://example.org/7")
    assert first.annotation.expires == date(2031, 2, 3)
    assert (third.annotation.reason, third.annotation.expires) == ("Plain words on two lines.", None)
    assert (fourth.pattern, fourth.annotation.reason) == ("d", "a note")
    assert (accepted.text, accepted.sanitizer) == ("accept:0123456789ab", "address")


@pytest.mark.parametrize(
    "text",
    [
        "leak:ring::Pool::grow(int)::{lambda()#1}::operator()\n",
        "leak:ring::operator|\nleak:ring::operator^\nleak:libring.*\nleak:^ring_new$\r\n",
        "# scope: the process\n# expires: after the port\n# sanenv is used here\nleak:ring_new\n",
        "# sanenv-scope: python<3.12\nleak:ring_new\n# sanenv-scope: python>=3.12\nleak:ring_new\n",
        "# sanenv-expires: 2031-01-01\nleak:ring_\n\nleak:ring_new\n",
        "# sanenv-allow: broad\nleak:PyUnicode_New\n",
        "leak:table$\nleak:fill_table$\n",
        "",
    ],
)
def test_sound_files_raise_no_alarm(text):
    assert codes(text) == []


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("leak:", "empty-pattern"),
        ("leak: pool", "space-after-colon"),
        ("leak:pool # why", "trailing-comment"),
        ("leak:pool#why", "trailing-comment"),
        ("LEAK:pool", "type-spelling"),
        ("leek:pool", "unknown-type"),
        ("shift:pool", "unknown-type"),
        ("pool_new", "unknown-type"),
        ("\r", "blank-crlf"),
        ("leak:pool\u200b", "invisible"),
        ("leak:first_rule", "duplicate"),
        ("leak:^first_rule_too$", "shadowed"),
        ("leak:pool$LT$T", "pattern-syntax"),
        ("leak:pool_.*", "pattern-syntax"),
        ('leak:"pool"', "pattern-syntax"),
        ("leak:pool.c:41", "pattern-syntax"),
        ("leak:^$", "never-matches"),
        ("leak:*", "catch-all"),
        ("leak:PyMem_*", "catch-all"),
        ("leak:libpython3", "catch-all"),
        ("leak:libasan", "catch-all"),
        ("leak:ring", "catch-all"),  # as in PyUnicode_FromString
        ("race:pool", "mixed-tools"),
        ("# sanenv-expires: 03/02/2031", "bad-field"),
        ("# sanenv-expire: 2031-02-03", "bad-field"),
        ("# sanenv-scope: python 3.12", "bad-field"),
        ("# sanenv-format: 2", "bad-field"),
        ("# sanenv-accept: 12ab", "bad-field"),
        ("# sanenv-expires: 2031-02-03", "stray-field"),
        ("# expires: 2031-02-03", "plain-expiry"),
    ],
)
def test_lint_names_each_mistake_with_its_line(line, code):
    assert codes(f"leak:first_rule\n{line}\n") == [(2, code)]


def test_lint_looks_across_files_and_forwards():
    assert codes("leak:ring_new\nleak:ring_\n", "\nleak:ring_\n") == [(1, "shadowed"), (2, "duplicate")]


def test_fix_touches_only_what_is_wrong():
    text = "\ufeff# Head\r\n  leak:a\r\n\r\nleak:b # why\r\nleak: c\r\nleak:\r\nleak:a\r\nleek:d\r\n"
    mended = "# Head\r\n  leak:a\r\n\n# reason: why\r\nleak:b\r\n\nleak:c\r\n#leak:\r\nleek:d\r\n"
    assert editing.fix(document(text)).text == mended


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_edit_keeps_the_bytes_that_were_there(encoding, end, tmp_path):
    original = f"# d\u00e9j\u00e0 vu{end}leak:old{end}".encode(encoding)
    (path := tmp_path / "x.supp").write_bytes(original)
    before, after = change_file(path, lambda found: editing.append(found, NEW))
    assert path.read_bytes().startswith(original)
    assert [rule.annotation.reason for rule in load_files([path])[0].rules] == [
        "d\u00e9j\u00e0 vu",
        "caf\u00e9",
    ]
    assert after.text.endswith(f"leak:^new${end}")
    assert after.defects == before.defects


def test_remove_takes_fields_and_leaves_prose():
    text = (
        "# Head\n\n# reason: gone\nleak:a\n\n# Prose\n# link: x\nleak:b\n# reason: shared\nleak:c\nleak:d\n"
    )
    before = document(text)
    assert editing.remove(before, before.rules[:3]).text == "# Head\n\n# Prose\n\n# reason: shared\nleak:d\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"leak:a\nleek:b\n", r"x\.supp:2: unknown type 'leek'"), (b"\x7fELF\0\0", r"x\.supp:1: NUL byte")],
)
def test_an_unclear_file_is_refused_with_its_line(data, message, tmp_path):
    (path := tmp_path / "x.supp").write_bytes(data)
    with pytest.raises(ConfigError, match=message) as caught:
        load_files([path])
    assert caught.value.remedy


def test_shipped_files_are_sound_and_explained():
    documents = load_files(shipped_files())
    assert documents
    assert lint(documents) == []
    assert all(rule.annotation.reason for found in documents for rule in found.rules)


def test_the_shared_samples():
    folder = ROOT.parent / "shared" / "suppression-files"
    if not folder.is_dir():
        pytest.skip("there is no shared/suppression-files beside the checkout")
    assert all(found.rules for found in load_files(sorted(folder.glob("*.supp"))))
    assert [defect.line for defect in lint([read_document(folder / "typos.supp")])] == [1, 3, 4, 5, 6, 8, 11]
