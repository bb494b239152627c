"""The matcher and the grammar, compared with the real runtimes of gcc and clang."""

import os
import random
import re
from collections import Counter

import pytest
from suppression_support import TODAY, document, faulty_program, leak_log, leaking_program, run_bare

from toolchain.findings.grouping.group import group, parts
from toolchain.findings.logs.parse import parse_text
from toolchain.findings.model import Result
from toolchain.suppressions import editing, hiding
from toolchain.suppressions.matching import Matcher, subjects
from toolchain.suppressions.pattern import matches
from toolchain.suppressions.usage import read_tables

pytestmark = pytest.mark.parametrize("family", ["gcc", "clang"])

FILES = int(os.environ.get("SUPPRESSION_TRIALS", "25"))


def generate_pattern(rng, name):
    """A pattern cut from a real name, so that it often matches and often just misses."""
    start, end = sorted(rng.choices([0, len(name), *rng.choices(range(len(name)), k=2)], k=2))
    characters = list(name[start:end] or name)
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.randrange(len(characters))
        characters[at : at + rng.randint(0, 6)] = rng.choice(["*", "*", "*", "**", "$", "^", "?", "T"])
    return (
        rng.choice(["", "", "^", "*", "^*"]) + "".join(characters) + rng.choice(["", "$", "$", "*$"])
    ).strip()


def leaked_bytes(log):
    return sum(int(size) for size in re.findall(r"leak of (\d+) byte", log))


def test_generated_rules_hide_the_same_leaks_and_get_the_same_credit(family, tmp_path):
    findings = group(parse_text(leak_log(family)).reports)
    reports = [report for finding in findings for report in parts(finding)]
    assert len(reports) == 7
    # Names that every stack has would make most files hide everything, which proves little.
    spread = Counter(name for report in reports for name in {s.text for s in subjects(report, "leak")})
    names = sorted(spread)
    weights = [1 if spread[name] > 4 else 25 for name in names]
    rng, path, outcomes = random.Random(family), tmp_path / "generated.supp", set()
    for _ in range(FILES):
        text = "".join(f"leak:{generate_pattern(rng, name)}\n" for name in rng.choices(names, weights, k=5))
        path.write_text(text)
        log = run_bare(leaking_program(family), suppressions=path)
        ours = hiding.apply(Result(findings=findings), [document(text)], TODAY)

        assert sum(finding.bytes for finding in ours.findings) == leaked_bytes(log), text
        credit = Counter()
        for finding in ours.suppressed:
            credit[finding.rule] += finding.bytes
        table = {use.rule: use.bytes for use in read_tables(log.splitlines())}
        assert credit == table, text
        outcomes.add(leaked_bytes(log))
    assert len(outcomes) >= 5


def test_there_is_no_backtracking(family, tmp_path):
    (path := tmp_path / "one.supp").write_text("leak:table$\n")
    log = run_bare(leaking_program(family), suppressions=path)
    assert "in fill_table_table " in log
    assert "in fill_table " not in log
    assert matches("table$", "fill_table")
    assert not matches("table$", "fill_table_table")


AS_PEOPLE_SAVE_IT = [
    "\ufeffleak:take_ticket\n",
    "leak:take_ticket\r\n",
    "leak:take_ticket\r\n\r\nleak:stock_up\r\n",
    "\t leak:take_ticket \t",
    "Leak:take_ticket\n",
    "leak :take_ticket\n",
    "leak: take_ticket\n",
    "leak:take_ticket # kept\n",
    "leak:take_ticket\u00a0\n",
    "\u200bleak:take_ticket\n",
    "# note\rleak:take_ticket\r",
    "leak:\nleak:take_ticket\n",
]


@pytest.mark.parametrize("text", AS_PEOPLE_SAVE_IT, ids=ascii)
def test_lint_foretells_the_bare_runtime_and_fix_brings_it_into_line(family, text, tmp_path):
    written, path = document(text), tmp_path / "saved.supp"
    everything = Result(findings=group(parse_text(leak_log(family)).reports))
    meant = sum(finding.bytes for finding in hiding.apply(everything, [written], TODAY).findings)
    assert 0 < meant < leaked_bytes(leak_log(family))

    path.write_bytes(text.encode())
    log = run_bare(leaking_program(family), suppressions=path)
    assert ("failed to parse" in log) == any(defect.severity == "fatal" for defect in written.defects)
    assert (leaked_bytes(log) == meant) == (not written.defects)

    if family == "gcc":  # the mended text is plain, and clang's symbolizer is slow
        path.write_bytes(editing.fix(written).text.encode())
        assert leaked_bytes(run_bare(leaking_program(family), suppressions=path)) == meant


OTHER_TOOLS = {
    "overflow": (
        "undefined",
        "UBSAN_OPTIONS",
        ["signed-integer-overflow:^add_up$", "signed-integer-overflow:faults.c"],
        ["signed-integer-overflow:^main$", "undefined:add_up", "alignment:add_up"],
    ),
    "scan": (
        "address",
        "ASAN_OPTIONS",
        ["interceptor_name:^strlen$", "interceptor_via_fun:^main$", "interceptor_via_lib:faults-"],
        ["interceptor_name:scan_name", "interceptor_via_fun:faults.c"],
    ),
    "poke": ("address", "ASAN_OPTIONS", [], ["interceptor_via_fun:poke"]),
    "race": (
        "thread",
        "TSAN_OPTIONS",
        ["race:^worker$", "race_top:^bump$", "race:^shared_counter$"],
        ["race_top:^worker$", "race:start_worker", "mutex:bump"],
    ),
}


@pytest.mark.parametrize("fault", OTHER_TOOLS)
def test_rules_of_the_other_sanitizers(family, fault, tmp_path):
    sanitizers, variable, hiding_rules, idle_rules = OTHER_TOOLS[fault]
    program, path = faulty_program(family, sanitizers), tmp_path / "other.supp"
    options = "print_stacktrace=1" if fault == "overflow" else "detect_leaks=0"

    def reports(rules):
        path.write_text("".join(f"{rule}\n" for rule in rules))
        log = run_bare(program, fault, suppressions=path, variable=variable, options=options)
        if "unexpected memory mapping" in log:
            pytest.skip("this TSan cannot start under the kernel's address randomisation")
        return parse_text(log).reports

    (report,) = reports(idle_rules)
    assert Matcher(document("\n".join(idle_rules)).rules).first(report) is None
    for rule in hiding_rules:
        assert reports([rule]) == ()
        assert Matcher(document(rule).rules).first(report).text == rule
