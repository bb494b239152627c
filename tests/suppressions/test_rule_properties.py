"""Laws that hold for any pattern and any file."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from suppression_support import document

from toolchain.suppressions import editing
from toolchain.suppressions.comments import annotate
from toolchain.suppressions.model import Rule
from toolchain.suppressions.pattern import PatternIndex, covers, exact, matches

pytestmark = pytest.mark.quick

patterns = st.text("ab*^$", max_size=6)
names = st.text("ab", min_size=1, max_size=7)
SHORT_NAMES = [format(n, "b")[1:].replace("0", "a").replace("1", "b") for n in range(2, 128)]

lines = st.sampled_from(
    [
        *("", "", " ", "# prose", "#", "# reason: why", "# link: https://example.org/1", "#leak:off"),
        *("# sanenv-expires: 2031-01-01", "# sanenv-scope: python<3.14", "# sanenv-accept: 0123456789ab"),
        *(
            "leak:a",
            "leak:b",
            "  leak:c ",
            "leak: d",
            "Leak:e",
            "leak:f # note",
            "leak:g // other",
            "leak:h #",
        ),
        *("leak:", "Leak: # nothing", "\u200bleak:i", "leak:j # sanenv-expires: 2029-01-01", "\u00a0"),
    ]
)
files = st.builds(
    lambda bom, body, end, closed: bom + end.join(body) + end * closed,
    st.sampled_from(["", "\ufeff"]),
    st.lists(lines, max_size=10),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)


def meaning(parsed):
    return [(rule.text, rule.annotation) for rule in parsed.rules]


@given(st.lists(st.text("ab*^$", max_size=9), max_size=12, unique=True), st.text("ab", max_size=12))
def test_the_index_finds_what_trying_every_pattern_would(some, name):
    index = PatternIndex(some)
    assert sorted(index.matching(name)) == sorted(pattern for pattern in some if matches(pattern, name))
    for narrow in some:
        assert sorted(index.covering(narrow)) == sorted(wide for wide in some if covers(wide, narrow))


@given(patterns, names)
def test_a_match_is_a_glob_match_and_only_an_end_anchor_makes_them_differ(pattern, name):
    body, dollar, _ = pattern.removeprefix("^").partition("$")
    glob = ".*".join(map(re.escape, body.split("*")))
    if not body and dollar:
        assert not matches(pattern, name)
        return
    as_glob = bool(re.search(("^" if pattern.startswith("^") else "") + glob + dollar, name))
    assert matches(pattern, name) <= as_glob if dollar else matches(pattern, name) == as_glob


@settings(max_examples=400)
@given(patterns, patterns)
def test_a_covering_pattern_matches_all_that_the_covered_one_does(wide, narrow):
    if covers(wide, narrow):
        assert all(matches(wide, name) for name in SHORT_NAMES if matches(narrow, name))


@given(st.text("ab*$#/ ^(),\n\u00a0", min_size=1, max_size=12).filter(lambda name: name == name.strip()))
def test_any_name_has_an_exact_rule_that_survives_a_file(name):
    parsed = document(f"leak:{exact(name)}\n")
    assert not parsed.defects
    assert matches(parsed.rules[0].pattern, name)


@given(st.one_of(st.text(), files))
def test_any_text_parses_and_is_kept_exactly(text):
    assert document(text).text == text


@settings(max_examples=300)
@given(files)
def test_fix_keeps_the_meaning_and_leaves_nothing_to_mend(text):
    before = document(text)
    after = editing.fix(before)
    limits = [{(text, note.expires, note.scope) for text, note in meaning(side)} for side in (before, after)]
    assert limits[1] <= limits[0]
    for text, expires, scope in limits[0] - limits[1]:  # only a repeat of a wider rule may go
        assert any(
            text == kept[0] and kept[1] in (None, expires) and kept[2] in ((), scope) for kept in limits[1]
        )
    assert not [defect for defect in after.defects if defect.fixable]
    assert editing.fix(after).text == after.text


@given(files, st.text(min_size=1).map(lambda text: f"x{text}\nleak:*\r# sanenv-accept: ffffffffffff"))
def test_append_adds_one_rule_whatever_the_reason_and_changes_no_other(text, reason):
    before, annotation = document(text), annotate(reason)
    after = editing.append(before, Rule("leak", "^new$", annotation))
    assert after.text.startswith(text)
    assert meaning(after) == [*meaning(before), ("leak:^new$", annotation)]


@settings(max_examples=300)
@given(files, st.data())
def test_remove_changes_no_other_rule_and_keeps_all_prose(text, data):
    before = document(text)
    doomed = [rule for rule in before.rules if data.draw(st.booleans())]
    after = editing.remove(before, doomed)
    assert meaning(after) == meaning(replace(before, rules=[r for r in before.rules if r not in doomed]))
    assert after.text.count("# prose") == text.count("# prose")
