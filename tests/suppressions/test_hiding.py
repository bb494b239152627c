"""Applying rules to a result."""

import pytest
from msgspec.structs import replace
from suppression_support import FULL_RUN, TODAY, document, error, foreign, leak, own, result

from toolchain.base.errors import Exit
from toolchain.findings.model import Frame, RunInfo
from toolchain.suppressions import hiding

pytestmark = pytest.mark.quick

RING = leak(own("ring_new"))


def apply(text, found):
    return hiding.apply(found, [document(text)], TODAY)


def test_what_is_hidden_carries_its_rule_and_reason():
    after = apply("\n# reason: kept\nleak:ring_new\n", result(RING, leak(own("other"))))
    assert [finding.function for finding in after.findings] == ["other"]
    (hidden,) = after.suppressed
    assert (hidden.rule, hidden.rule_source, hidden.reason) == ("leak:ring_new", "x.supp:3", "kept")


def test_a_finding_is_split_when_only_some_of_its_stacks_match():
    before = result(*(leak(own("ring_new"), own(name), size=size) for name, size in [("a1", 1), ("b2", 20)]))
    after = apply("leak:^a1$", before)
    assert [(f.id, f.bytes) for f in (*after.findings, *after.suppressed)] == [
        (before.findings[0].id, 20),
        (before.findings[0].id, 1),
    ]


def test_raw_names_are_matched_and_python_frames_are_not():
    cython = Frame(function="ring.grow", raw_function="__pyx_f_4ring_grow", module="ring.so")
    found = result(leak(cython, Frame(function="test_grow", file="test_ring.py", origin="python")))
    assert apply("leak:__pyx_f_", found).suppressed
    assert not apply("leak:^ring.grow\nleak:test_grow\nleak:test_ring.py", found).suppressed
    assert apply("leak:site-packages/ring", result(RING)).suppressed


def test_a_bare_rule_hides_nothing_and_says_so():
    after = apply("leak:\n", result(RING))
    assert after.exit_code == Exit.FINDINGS
    assert "x.supp:1" in after.notes[0]


def test_a_star_is_obeyed_but_not_quietly():
    after = apply("leak:*\n", result(RING))
    assert after.suppressed
    assert "hides every report" in after.notes[0]


def test_a_rule_hides_through_its_last_day_and_then_says_that_it_expired():
    assert apply("# sanenv-expires: 2030-06-15\nleak:ring", result(RING)).suppressed
    after = apply("# sanenv-expires: 2030-06-14\nleak:ring", result(RING))
    assert after.findings
    assert after.notes == ("x.supp:2: leak:ring expired on 2030-06-14, and hides nothing",)


@pytest.mark.parametrize(
    ("scope", "hides"),
    [
        *((scope, True) for scope in ("python==3.13", "python<=3.13", "python==3.13.*", "python~=3.12")),
        *((scope, True) for scope in ("python >= 3.12, < 3.14", "gcc", "gcc==12", "NumPy>=2.1")),
        *((scope, False) for scope in ("python>3.13", "python!=3.13", "python<3.13.5", "clang", "gcc>=13")),
        *((scope, False) for scope in ("numpy<2", "scipy")),
    ],
)
def test_scopes(scope, hides):
    assert bool(apply(f"# sanenv-scope: {scope}\nleak:ring", result(RING)).suppressed) == hides


def test_a_scope_must_hold_in_all_merged_runs_and_an_unknown_one_is_noted():
    text = "# sanenv-scope: python==3.13\nleak:ring"
    assert not apply(text, result(RING, runs=[FULL_RUN, RunInfo(python="3.12.1")])).suppressed
    from_log = apply(text, result(RING, runs=[]))
    assert from_log.suppressed
    assert "does not say whether python==3.13" in from_log.notes[0]


def test_any_finding_but_a_failure_of_the_sanitizer_can_be_accepted_by_id():
    found = result(error("address", "heap-use-after-free", own("peek")), error("runtime", "check-failed"))
    after = apply("".join(f"# sanenv-accept: {finding.id}\n" for finding in found.findings), found)
    assert [finding.sanitizer for finding in after.findings] == ["runtime"]
    assert [finding.function for finding in after.suppressed] == ["peek"]


def test_a_rule_hides_only_reports_of_its_own_type():
    double_free = error("address", "double-free", foreign("free", "sanitizer"), own("ring_free"))
    found = result(double_free, error("undefined", "alignment", own("ring_load")))
    assert not apply("leak:ring\ninterceptor_via_fun:ring\nnull:ring\nrace:ring", found).suppressed


def test_earlier_verdicts_are_kept():
    once = apply("leak:ring_new", replace(result(RING, leak(own("other"))), notes=("a note",)))
    twice = apply("leak:other", once)
    assert [finding.rule for finding in twice.suppressed] == ["leak:ring_new", "leak:other"]
    assert twice.notes == ("a note",)


def test_reopening_takes_back_only_what_the_given_files_hid_and_joins_split_findings():
    before = result(RING, leak(own("ring_new"), own("caller")), leak(own("other")))
    hidden = hiding.apply(before, [document("leak:caller"), document("leak:other", "y.supp")], TODAY)
    after = hiding.reopen(hidden, [document("")])
    assert [(finding.function, finding.bytes, finding.rule) for finding in after.findings] == [
        ("ring_new", 20, None)
    ]
    assert [finding.function for finding in after.suppressed] == ["other"]
