"""What error paths, reference audits and coverage add to a result survives every stage."""

from datetime import date

import pytest
from msgspec.structs import replace

from toolchain import api
from toolchain.findings import codec, model
from toolchain.findings.model import Coverage, ErrorPaths, FileCoverage, Injected, RunInfo
from toolchain.suppressions import adding, hiding
from toolchain.suppressions.audit import audit
from toolchain.suppressions.comments import annotate
from toolchain.suppressions.evidence import Evidence
from toolchain.suppressions.grammar import parse

pytestmark = pytest.mark.quick

TODAY = date(2026, 1, 1)
NO_MEMORY = Injected(call="PyMem_Malloc", function="grow", file="ring.c", line=7)
RAISES = Injected(call="PyObject_IsTrue", function="peek", file="ring.c", line=20, cause="exception")
PLAIN = RunInfo(sanitizers=("address", "leak", "undefined"), complete=True)
DEEP = replace(PLAIN, checks=("error-paths", "references", "deep"))


def report(function="peek", sanitizer="address", kind="segv", **more):
    frames = (api.Frame(function=function, file="ring.c", line=21),) if function else ()
    return api.Report(
        sanitizer=sanitizer, kind=kind, stacks=(api.Stack(role="access", frames=frames),), **more
    )


def result(*reports, run=DEEP, **more):
    return api.Result(findings=api.group(reports), runs=(run,), **more)


def flat(text):
    return " ".join(text.split())


def test_one_bug_behind_several_calls_is_shown_by_the_likeliest():
    reports = [report(injected=NO_MEMORY, reproduce="a"), report(injected=RAISES, reproduce="b")]
    for whole in (result(*reports), api.merge([result(one) for one in reports])):
        (finding,) = codec.decode(codec.encode(whole), "x").findings
        assert (finding.injected, finding.reproduce, finding.count) == (RAISES, "b", 2)
        assert "PyMem_Malloc in grow at ring.c:7 fails" in api.render(whole)
    assert result(*reports, report()).findings[0].injected is None


def test_what_takes_an_exception_comes_before_what_takes_running_out_of_memory():
    leak = report("b", "leak", "leak", injected=RAISES)
    found = result(report("a", injected=NO_MEMORY), leak, report("c", "undefined", "null")).findings
    assert [finding.function for finding in found] == ["c", "b", "a"]


def test_without_a_frame_the_failed_call_is_blamed():
    reports = [
        report(None, "python", "null-without-exception", injected=site) for site in (RAISES, NO_MEMORY)
    ]
    assert [(f.function, f.line) for f in result(*reports).findings] == [("peek", 20), ("grow", 7)]


@pytest.mark.parametrize("format", api.FORMATS)
def test_every_format_names_the_failed_call_and_its_cause(format):
    text = flat(api.render(result(report(injected=RAISES), report("grow", injected=NO_MEMORY)), format))
    if format == "json":
        assert '"cause": "exception"' in text
    else:
        assert "PyObject_IsTrue in peek at ring.c:20 fails, which takes only an exception" in text
        assert "PyMem_Malloc in grow at ring.c:7 fails, which takes running out of memory" in text


def test_an_alias_counts_as_the_id_but_does_not_join_two_bugs():
    vague = result(report(None, "leak", "leak", object_type="list"))
    old_id = vague.findings[0].id
    one, two = (report(name, "python", "surplus-reference", aliases=(old_id,)) for name in "ab")
    for now, baseline in ((result(one), vague), (vague, result(one))):
        judged = api.apply_baseline(now, baseline)
        assert (judged.findings, judged.fixed) == ((), ())
    assert [f.function for f in api.apply_baseline(result(one, two), result(one)).findings] == ["b"]
    rules = [parse(f"# sanenv-accept: {old_id} leak\n", "a.supp")]
    assert not hiding.apply(result(one), rules, TODAY).findings
    assert audit(rules, Evidence(result(one)), TODAY).rules[0].status == "used"
    merged = api.merge([result(one), result(replace(one, aliases=("0" * 12,)))])
    assert merged.findings[0].aliases == ("0" * 12, old_id)


@pytest.mark.parametrize("deeper", [report(injected=RAISES), report("a", "python", "missing-reference")])
def test_a_plain_run_proves_nothing_about_a_deeper_finding(deeper):
    before = result(deeper)
    rules = adding.plan(parse("", "a.supp"), before.findings[0], annotate("old"), Evidence(before), TODAY)
    assert not hiding.apply(before, [rules.document], TODAY).findings
    for run, fixed, status in ((PLAIN, 0, "unproven"), (DEEP, 1, "stale")):
        assert len(api.apply_baseline(result(run=run), before).fixed) == fixed
        assert audit([rules.document], Evidence(result(run=run)), TODAY).rules[0].status == status


@pytest.mark.parametrize(
    ("rule", "left"), [("python:^peek$", 0), ("assertion:peek", 1), ("leak:peek", 1), ("python:other", 2)]
)
def test_api_findings_are_hidden_by_function(rule, left):
    found = result(report("peek", "python", "assertion"), report("peek", "python", "surplus-reference"))
    assert len(hiding.apply(found, [parse(rule, "a.supp")], TODAY).findings) == left


def test_an_api_finding_speaks_for_itself():
    said = report("a", "python", "missing-reference", object_type="dict", message="It lost 1 a call.")
    text = api.render(result(said))
    assert "missing-reference to dict in a" in text and "It lost 1 a call." in text and "Py_NewRef" in text
    text = api.render(result(replace(said, details={"hint": "Count it."})))
    assert "Count it." in text and "Py_NewRef" not in text


def test_shards_count_a_shared_site_and_line_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.c").write_text("one\ntwo\n<three>\n")

    def shard(sites, covered, missed):
        files = (
            FileCoverage(file="a.c", covered=covered, missed=missed),
            FileCoverage(file="b.c", covered=(4, 5)),
        )
        return result(error_paths=ErrorPaths(reached=len(sites), sites=sites), coverage=Coverage(files=files))

    merged = api.merge(
        [shard({"x": "", "y": "hung"}, (1,), (2, 3)), shard({"x": "hung", "z": ""}, (2,), (1, 3))]
    )
    text = flat(api.render(merged))
    assert "3 call sites reached, 2 made to fail left out 1 call site: hung" in text
    assert "4 of 5 native lines ran (80%) least run a.c 66.6%" in text
    page = api.render(merged, "html")
    assert '<div class="missed"><span>3</span>&lt;three&gt;' in page and "Ran: 4-5." in page
    counted_only = result(error_paths=ErrorPaths(reached=3, failed=2, left={"hung": 1}))
    assert api.merge([counted_only] * 2).error_paths == ErrorPaths(reached=6, failed=4, left={"hung": 2})


def test_a_plain_run_mentions_error_paths_once():
    plain = result(run=PLAIN, tests=model.TestCounts(passed=1))
    assert api.render(plain).count("--error-paths") == 1
    assert "--error-paths" not in api.render(replace(plain, error_paths=ErrorPaths()))


@pytest.mark.parametrize(
    ("message", "filler"),
    [
        ("signed integer overflow: -4702111234474983746 * 2 cannot be represented in type 'long'", "ASan"),
        ("member access within misaligned address 0xfefefefefefeff06 for type 'struct a'", "gcc"),
        ("index -1431655766 out of bounds for type 'int[4]'", "clang"),
        ("load of value 190, which is not a valid value for type 'bool'", "ASan"),
        ("-5.31401e+303 is outside the range of representable values of type 'int'", "gcc"),
        ("left shift of 2863311530 by 33 places cannot be represented in type 'long'", None),
        ("load of misaligned address 0xaaaaaaaaaaa1 for type 'int'", None),
        ("signed integer overflow: 2147483647 + 190 cannot be represented in type 'int'", None),
    ],
)
def test_a_fill_pattern_means_uninitialised_memory(message, filler):
    text = flat(api.render(api.analyze(f"a.c:1:2: runtime error: {message}\n")))
    assert f"Uninitialised memory was used: {filler} fills" in text if filler else "Uninitialised" not in text
