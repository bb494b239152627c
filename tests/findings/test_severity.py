"""Severity, and what `--fail-on` makes of it."""

import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from toolchain import api
from toolchain.cli.report import command
from toolchain.findings import codec, model

pytestmark = pytest.mark.quick

NO_MEMORY = model.Injected(call="PyList_New")
RAISES = model.Injected(call="PyObject_IsTrue", cause="exception")
PRIVATE = {"severity": "low", "takes": "a private name"}


def report(sanitizer, kind, function="f", line=1, **more):
    stack = api.Stack(role="access", frames=(api.Frame(function=function, file="a.c", line=line),))
    return api.Report(sanitizer=sanitizer, kind=kind, stacks=(stack,), **more)


THREE = api.Result(
    findings=api.group(
        [
            report("address", "segv", line=1, injected=NO_MEMORY),
            report("leak", "leak", line=2, bytes=8),
            report("address", "heap-buffer-overflow", line=3, injected=RAISES),
        ]
    ),
    runs=(model.RunInfo(sanitizers=("address", "leak")),),
)
LESSER = replace(THREE, findings=THREE.findings[1:], fail_on="high")


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (report("address", "stack-overflow"), "high"),
        (report("address", "strcpy-param-overlap"), "medium"),
        (report("address", "double-free", injected=RAISES), "high"),
        (report("address", "double-free", injected=NO_MEMORY), "low"),
        (report("address", "segv", details=PRIVATE), "low"),
        (report("undefined", "bounds"), "high"),
        (report("undefined", "null", message="load of null pointer of type 'int'"), "high"),
        (report("undefined", "null", message="member access within null pointer"), "medium"),
        (report("undefined", "shift-base"), "medium"),
        (report("undefined", "bool", details={"uninitialised": "0xbe"}), "high"),
        (report("thread", "data-race"), "high"),
        (report("thread", "lock-order-inversion"), "medium"),
        (report("python", "missing-reference"), "medium"),
        (report("python", "panic"), "medium"),
        (report("python", "exit", injected=RAISES), "high"),
        (report("leak", "leak", injected=NO_MEMORY), "low"),
    ],
    ids=lambda value: getattr(value, "kind", value),
)
def test_severity_follows_the_harm_and_what_it_takes(one, expected):
    (finding,) = api.group([one])
    assert finding.severity == expected
    assert finding.takes in api.render([finding], width=400) and finding.takes


def test_a_shared_function_does_not_lift_a_lesser_finding_above_a_graver_one():
    reports = [report("address", "segv"), report("leak", "leak", line=2), report("thread", "data-race", "g")]
    assert [finding.kind for finding in api.group(reports)] == ["segv", "data-race", "leak"]


def test_a_fault_that_a_public_name_reaches_too_is_not_low():
    private, public = report("address", "segv", details=PRIVATE), report("address", "segv")
    shards = [api.Result(findings=api.group([one])) for one in (private, public)]
    for findings in (api.group([private, public]), api.merge(shards).findings):
        assert [(one.severity, one.count) for one in findings] == [("high", 2)]
        assert "private" not in api.render(findings)


def test_an_older_file_gets_severities_and_their_order():
    document = json.loads(codec.encode(THREE))
    document["findings"].reverse()
    for finding in document["findings"]:
        del finding["severity"], finding["takes"]
    assert codec.decode(json.dumps(document).encode(), "old").findings == THREE.findings
    assert [finding.severity for finding in THREE.findings] == ["high", "medium", "low"]


def test_lesser_findings_hide_no_other_failure():
    assert LESSER.exit_code == 0
    assert replace(LESSER, tests=model.TestCounts(failed=1)).exit_code == 4
    assert replace(LESSER, problems=(api.Problem(code="x", message="x", decisive=False),)).exit_code == 3
    assert api.merge([LESSER, replace(LESSER, fail_on=None)]).exit_code == 1


def test_every_format_counts_what_does_not_fail():
    for format in ("text", "markdown", "html", "github", "sarif", "junit"):
        assert "2 findings, none of them high (exit 0)" in api.render(LESSER, format), format
    assert "::error" not in api.render(LESSER, "github") and api.render(LESSER, "github").count("::warn") == 2
    results = json.loads(api.render(replace(THREE, fail_on="high"), "sarif"))["runs"][0]["results"]
    assert [result["level"] for result in results] == ["error", "warning", "note"]
    suite = ElementTree.fromstring(api.render(LESSER, "junit"))[0]
    assert (suite.get("failures"), suite.get("skipped")) == ("0", "2")
    entries = json.loads(api.render(THREE, "gitlab"))
    assert [entry["severity"] for entry in entries] == ["critical", "major", "minor"]


@pytest.mark.parametrize(
    ("stored", "setting", "variable", "flag", "code"),
    [
        (None, None, None, None, 1),
        ("high", None, None, None, 0),
        ("high", None, None, "medium", 1),
        ("high", None, "low", None, 1),
        ("low", "high", None, None, 1),
        (None, "high", None, None, 0),
        (None, "severe", None, None, 1),
        (None, None, "low", "high", 0),
    ],
)
def test_where_report_takes_its_limit_from(tmp_path, monkeypatch, stored, setting, variable, flag, code):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SANENV_FAIL_ON", variable or "")
    (tmp_path / "findings.json").write_bytes(codec.encode(replace(LESSER, fail_on=stored)))
    (tmp_path / "sanenv.toml").write_text(f'fail-on = "{setting}"' if setting else "")
    done = CliRunner().invoke(command, ["findings.json", *(["--fail-on", flag] if flag else [])])
    assert done.exit_code == code and f"(exit {code})" in done.output
