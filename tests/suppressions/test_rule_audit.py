"""Verdicts on rules, and the choice of narrow ones."""

import pytest
from msgspec.structs import replace
from suppression_support import FULL_RUN, TODAY, document, error, foreign, leak, own, result

from toolchain.base.errors import Exit
from toolchain.findings.grouping.group import group
from toolchain.findings.model import Frame, Problem
from toolchain.suppressions import adding, hiding
from toolchain.suppressions.audit import audit
from toolchain.suppressions.comments import annotate
from toolchain.suppressions.evidence import Evidence
from toolchain.suppressions.export import export
from toolchain.suppressions.usage import Use, read_tables

pytestmark = pytest.mark.quick

TEXT = leak(foreign("PyUnicode_New"), own("make_label"), size=50, tests=("t.py::test_label",))
TABLE = leak(own("make_table"), size=800)
AT_IMPORT = leak(foreign("PyUnicode_New"), foreign("init_types", "dependency", "/venv/dep.so"))


def verdict(text, found, **evidence):
    (only,) = audit([document(text)], Evidence(found, **evidence), TODAY).rules
    return only


def planned(found, function, text="", name="x.supp"):
    finding = next(finding for finding in found.findings if finding.function == function)
    return adding.plan(document(text, name), finding, annotate("why"), Evidence(found), TODAY)


def test_a_broad_rule_is_named_with_what_it_hides_even_after_it_was_applied():
    text = "leak:PyUnicode_New"
    found = hiding.apply(result(TEXT, TABLE, set_aside=group([AT_IMPORT])), [document(text)], TODAY)
    broad = verdict(text, found)
    assert (broad.status, broad.bytes, broad.tests) == ("over-broad", 60, ("t.py::test_label",))
    assert [(item.function, item.project, item.replacement) for item in broad.findings] == [
        ("make_label", True, "leak:^make_label$"),
        ("init_types", False, None),
    ]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("leak:^make_label$", "used"),
        ("leak:make_l", "used"),
        ("leak:make_", "over-broad"),
        ("leak:ring.so", "over-broad"),
        ("leak:src/ring.c", "over-broad"),
        ("# sanenv-allow: broad\nleak:make_", "used"),
        ("leak:dep.so", "used"),
        ("leak:no_such_function", "stale"),
        ("# sanenv-accept: 0123456789ab address", "stale"),
        ("# sanenv-allow: stale\nleak:no_such_function", "unproven"),
        ("# sanenv-expires: 2030-01-01\nleak:^make_label$", "expired"),
        ("# sanenv-scope: python<3.13\nleak:no_such_function", "out-of-scope"),
        ("leak:/usr/bin/python3.11", "unproven"),
        ("race:no_such_function", "unproven"),
        ("leak:", "ignored"),
    ],
)
def test_statuses_and_exit_codes(text, status):
    found = audit([document(text)], Evidence(result(TEXT, TABLE, set_aside=group([AT_IMPORT]))), TODAY)
    assert found.rules[0].status == status
    passes = status in ("used", "unproven", "out-of-scope")
    assert found.exit_code == (Exit.CLEAN if passes else Exit.FINDINGS)


def test_a_leak_with_a_test_but_no_frame_of_the_project_is_the_projects():
    kept_alive = leak(foreign("_PyObject_GC_New"), foreign("build_map"), tests=("t.py::test_ref",))
    broad = verdict("leak:_PyObject_GC_New", result(kept_alive))
    assert (broad.status, broad.findings[0].replacement) == ("over-broad", f"accept:{broad.findings[0].id}")


def shard(index, **changes):
    return replace(FULL_RUN, shard=(index, 2), **changes)


@pytest.mark.parametrize(
    ("found", "status"),
    [
        (result(runs=[shard(1), shard(2)]), "stale"),
        (result(runs=[replace(FULL_RUN, complete=False), FULL_RUN]), "stale"),
        (result(runs=[replace(FULL_RUN, complete=False)]), "unproven"),
        (result(runs=[replace(FULL_RUN, sanitizers=("address",))]), "unproven"),
        (result(runs=[shard(1), shard(1)]), "unproven"),
        (result(runs=[shard(1), shard(2, python="3.12.1")]), "unproven"),
        (result(runs=[shard(1), shard(2, suite="another")]), "unproven"),
        (result(problems=(Problem(code="x", message="no test ran"),)), "unproven"),
        (result(error("runtime", "check-failed")), "unproven"),
        (result(leak(Frame(module="ring.so", offset=16))), "unproven"),
        (result(TABLE, runs=[]), "unproven"),
    ],
)
def test_stale_needs_evidence_that_could_have_shown_a_need(found, status):
    assert verdict("leak:no_such_function", found).status == status


def test_plain_logs_prove_use_by_their_tables_and_staleness_only_when_vouched_for():
    log = [
        "7: Suppressions used:",
        "7:   count      bytes template",
        "7:    3   216 ^a b$",
        "7: ---",
        "1 2 x",
    ]
    uses = list(read_tables([*log, "ThreadSanitizer: Matched 4 suppressions (pid=1):", "4 race:bump"]))
    assert uses == [("leak:^a b$", 3, 216), ("race:bump", 4, 0)]
    used = verdict("leak:^a b$", result(runs=[]), runtime_use=uses)
    assert (used.status, used.runtime_count, used.runtime_bytes) == ("used", 3, 216)
    assert verdict("leak:x", result(runs=[]), runtime_use=uses, vouched_complete=True).status == "stale"


def test_a_catch_all_whose_catch_is_not_in_the_log_does_not_pass():
    uses = [Use("leak:PyMem_Malloc", 3, 216)]
    assert verdict("leak:PyMem_Malloc", result(runs=[]), runtime_use=uses).status == "over-broad"


def test_a_catch_all_that_caught_nothing_is_still_pointed_out():
    idle = verdict("leak:PyMem_Malloc", result(TABLE))
    assert (idle.status, "could hide new bugs" in idle.explanation) == ("stale", True)


def test_an_audit_of_nothing_is_not_green():
    assert audit([document("leak:x")], Evidence(result(runs=[])), TODAY).exit_code == Exit.UNCHECKED


def test_add_passes_over_shared_and_allocating_functions():
    found = result(leak(own("helper"), own("first")), leak(own("second"), own("helper")))
    assert planned(found, "helper").rule.text == "leak:^first$"
    assert (
        planned(result(leak(own("ring_xmalloc"), own("first"))), "ring_xmalloc").rule.text == "leak:^first$"
    )


@pytest.mark.parametrize(
    ("reports", "name", "why"),
    [
        ([leak(own("f")), leak(own("g"), own("f"))], "x.supp", "would also hide"),
        ([error("address", "heap-buffer-overflow", own("f"))], "x.supp", "the runtime has no rule"),
        (
            [error("address", "unknown-crash", foreign("strlen", "sanitizer"), own("f"))],
            "x.supp",
            "every bad",
        ),
        ([error("undefined", "alignment", own("f"))], "lsan.supp", "the file is for LSan"),
    ],
)
def test_add_accepts_by_id_where_no_native_rule_will_do(reports, name, why):
    found = result(*reports)
    addition = planned(found, "f", name=name)
    assert why in addition.why_by_id
    assert [f.function for f in hiding.apply(found, [addition.document], TODAY).suppressed] == ["f"]
    assert all(line.startswith("#") for line in addition.document.text.splitlines() if line)


def test_add_leaves_out_the_hash_of_a_rust_function():
    frame = replace(own("wire::take"), raw_function="wire::take::h0123456789abcdef")
    assert planned(result(leak(frame)), "wire::take").rule.text == "leak:^wire::take::h"


def test_add_twice_changes_nothing_but_an_expired_rule_is_renewed():
    found = result(TABLE)
    once = planned(found, "make_table").document.text
    assert planned(found, "make_table", once).document.text == once
    assert planned(found, "make_table", "# sanenv-expires: 2030-01-01\nleak:^make_table$\n").is_new


def test_export_names_all_that_it_leaves_out():
    first = "\ufeffLeak: a # why\r\n\r\nleak:\r\nrace:b\r\n# sanenv-accept: 0123456789ab\r\n"
    second = "leak:a\n# sanenv-expires: 2030-01-01\nleak:c\n# sanenv-scope: clang\nleak:d\n"
    flat = export([document(first), document(second, "y.supp")], None, [FULL_RUN], TODAY)
    written = document(flat.text)
    assert [(rule.text, rule.annotation.reason) for rule in written.rules] == [("leak:a", "why")]
    assert not written.defects
    assert [line.split(": ")[0] for line in flat.left_out] == [
        "x.supp:3",
        "x.supp:4",
        "x.supp:5",
        "y.supp:3",
        "y.supp:5",
    ]


def test_a_resized_object_that_escapes_its_makers_rule_is_named():
    resized = replace(leak(foreign("realloc"), own("format_label")), object_type="str")
    assert "format_label escapes it" in verdict("leak:PyUnicode_New", result(resized)).explanation
    assert "format_label" not in verdict("leak:PyTuple_New", result(resized)).explanation
