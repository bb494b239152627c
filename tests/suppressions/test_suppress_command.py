"""The commands, on real LeakSanitizer logs, with the bare runtime as the judge of what they write."""

import gzip
import json
import re
import subprocess

import msgspec
import pytest
from support import SANENV, sanenv
from suppression_support import FULL_RUN, error, leak, leak_log, leaking_program, own, result, run_bare


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def report(*args):
    return json.loads(sanenv("report", "leaks.log", "--format", "json", *args).stdout)


def save_as_last_run(project, found):
    (project / ".sanenv/last").mkdir(parents=True)
    (project / ".sanenv/last/findings.json").write_bytes(msgspec.json.encode(found))


@pytest.mark.parametrize("family", ["gcc", "clang"])
def test_add_hides_one_finding_under_sanenv_and_under_the_bare_runtime(family, project):
    (project / "leaks.log").write_text(leak_log(family))
    before = report()["findings"]
    (chosen,) = [finding for finding in before if finding["function"] == "fill_table_table"]
    reason = "two lines\nleak:*"
    added = sanenv(
        "suppress", "add", chosen["id"][:6], "--file", "a.supp", "--reason", reason, "--run", "leaks.log"
    )
    assert added.returncode == 0
    assert "leak:^fill_table_table$" in added.stdout

    after = report("--suppressions", "a.supp")
    assert [(f["id"], f["reason"]) for f in after["suppressed"]] == [(chosen["id"], "two lines leak:*")]
    assert len(after["findings"]) == len(before) - 1

    assert sanenv("suppress", "export", "a.supp", "-o", "flat.supp").returncode == 0
    for name in ("a.supp", "flat.supp"):
        log = run_bare(leaking_program(family), suppressions=project / name)
        sizes = [set(re.findall(r"leak of (\d+) byte", text)) for text in (leak_log(family), log)]
        assert sizes[0] - sizes[1] == {"202"}


@pytest.mark.quick
def test_lint_reports_then_fixes(project):
    (path := project / "a.supp").write_bytes(b"\xef\xbb\xbfleak:take_ticket\r\n\r\nleak: stock_up\r\n")
    found = sanenv("suppress", "lint", path)
    assert found.returncode == 1
    assert re.findall(r"^a.supp:(\d): (\w+)", found.stdout, re.M) == [
        ("1", "fatal"),
        ("2", "fatal"),
        ("3", "error"),
    ]
    fixed = sanenv("suppress", "lint", "--fix", "--format", "json", path)
    assert (fixed.returncode, len(json.loads(fixed.stdout)["fixed"])) == (0, 3)
    assert path.read_bytes() == b"leak:take_ticket\r\n\nleak:stock_up\r\n"


def test_audit_reads_a_bare_runtimes_table_from_a_pipe_or_an_archive(project):
    (path := project / "a.supp").write_text("leak:take_ticket\nleak:no_such_function\nleak:evening_round\n")
    (project / "b.supp").write_text("leak:take_ticket\n")
    log = run_bare(leaking_program("gcc"), suppressions=project / "b.supp")
    piped = sanenv("suppress", "audit", path, "--run", "-", "--format", "json", input=log)
    assert piped.returncode == 1
    assert [(rule["status"], rule["runtime_bytes"]) for rule in json.loads(piped.stdout)["rules"]] == [
        ("used", 301),
        ("unproven", 0),
        ("over-broad", 0),
    ]
    (project / "logs").mkdir()
    (project / "logs/job.gz").write_bytes(gzip.compress(log.encode()))
    text = sanenv("suppress", "audit", path, "--run", "logs", "--complete").stdout
    assert "3 rules: 1 used, 1 stale, 1 over-broad." in text
    assert "narrower: leak:^chain_links$" in text


@pytest.mark.quick
def test_prune_shows_the_diff_and_saves_only_when_told(project):
    save_as_last_run(project, result(leak(own("ring_new"))))
    (project / "pyproject.toml").write_text('[tool.sanenv]\nsuppressions = ["a.supp"]\n')
    kept, stale = "# Head\n\nleak:^ring_new$\nrace:not_checked\n", "\n# reason: gone\nleak:^ring_old$\n"
    (path := project / "a.supp").write_text(kept + stale)
    assert "-leak:^ring_old$" in sanenv("suppress", "prune", input="y\n").stdout
    assert path.read_text() == kept + stale
    assert sanenv("suppress", "prune", "--yes").returncode == 0
    assert path.read_text() == kept


@pytest.mark.quick
def test_add_all_accepts_the_old_and_names_the_mended(project):
    old = [leak(own("zeta")), error("address", "segv", own("mu")), error("undefined", "null", own("alpha"))]
    save_as_last_run(project, result(*old))
    assert "Would accept 3" in sanenv("suppress", "add", "--all", "--reason", "old", "--dry-run").stdout
    path = project / "sanenv.supp"
    assert not path.exists()
    for words in ("Accepted 3 findings in sanenv.supp", "Nothing added"):
        assert words in sanenv("suppress", "add", "--all", "--reason", "old").stdout
    assert re.sub("[0-9a-f]{12}", "ID", path.read_text()).splitlines() == [
        "# sanenv-format: 1",
        "",
        "# reason: old",
        "# sanenv-accept: ID undefined null in alpha (src/ring.c)",
        "# sanenv-accept: ID address segv in mu (src/ring.c)",
        "# sanenv-accept: ID leak in zeta (src/ring.c)",
    ]
    assert sanenv("suppress", "lint", path).returncode == 0
    for reports, runs, code, mended in (
        (old, [FULL_RUN], 0, 0),
        ([*old[1:], leak(own("new"))], [FULL_RUN], 1, 1),
        (old[1:], [msgspec.structs.replace(FULL_RUN, complete=False)], 0, 0),
    ):
        (project / "next.json").write_bytes(msgspec.json.encode(result(*reports, runs=runs)))
        done = sanenv("report", "next.json", "--suppressions", path)
        assert (done.returncode, "rules from  sanenv.supp" in done.stdout) == (code, True)
        assert len(re.findall(r"mended +sanenv.supp:6: \w+ leak in zeta", done.stdout)) == mended


@pytest.mark.quick
def test_add_prints_control_characters_escaped(project):
    found = result(leak(own("a\x1b[2J\n::error::b\u202ec\x9b")))
    save_as_last_run(project, found)
    done = sanenv("suppress", "add", found.findings[0].id, "--reason", "x", "--file", "a\x07.supp")
    assert "a\\x1b[2J\\n::error::b\\u202ec\\x9b" in done.stdout
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()


@pytest.mark.quick
def test_adds_at_the_same_time_lose_nothing(project):
    found = result(*(leak(own(f"maker_{number}")) for number in range(3)))
    save_as_last_run(project, found)
    commands = [[*SANENV, "suppress", "add", finding.id, "--reason", "x"] for finding in found.findings]
    assert [process.wait() for process in [subprocess.Popen(command) for command in commands]] == [0, 0, 0]
    assert (project / "sanenv.supp").read_text().count("leak:^maker_") == 3


@pytest.mark.quick
@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("lint missing.supp", "missing.supp: No such file"),
        ("audit a.supp", "there is no last run"),
        ("add ffffffffffff --reason x --file a.supp --run leaks.log", "no finding has the id"),
        ("add ffff --reason x --expires 1/2/2031 --file a.supp --run leaks.log", "YYYY-MM-DD"),
        ("add --reason x --run leaks.log", "either a finding's ID or --all"),
        ("add 2 --reason x --file a.supp --run leaks.log", "no finding number 2"),
        ("export a.supp -o a.supp", "one of the files to export"),
        ("triage --file a.supp --run leaks.log", "needs a terminal"),
    ],
)
def test_wrong_usage_is_explained_and_changes_nothing(args, message, project):
    (project / "a.supp").write_text("leak:x_y\n")
    (project / "leaks.log").write_text("Direct leak of 8 byte(s) in 1 object(s)\n    #0 0x1 in make a.c:1\n")
    done = sanenv("suppress", *args.split(), input="")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert (project / "a.supp").read_text() == "leak:x_y\n"
