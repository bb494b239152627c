"""Every rule of the verdict, on records alone."""

import pytest
from msgspec.structs import replace
from records import (
    CHILD,
    DEAD_RUNNER,
    MODULE,
    RUNNER,
    SCRIPT,
    once_accepted,
    passed,
    record,
    script,
    seen,
    unfinished,
    verdict,
)

from toolchain.findings.model import Frame, Problem, Stack
from toolchain.probe.protocol import NotCollected, Selected
from toolchain.record.description import Description
from toolchain.record.model import LoadedModule, Options, Process, Record, Step
from toolchain.verdict.judge import judge

pytestmark = pytest.mark.quick

ADDRESS_ONLY = frozenset({"address"})
PROGRAM = Process(number=7, step=1, program="/store/work/check", status=0)


def test_a_clean_run_says_what_it_checked():
    result = judge(record())
    assert (result.exit_code, result.notes, result.tests.passed) == (0, (), 1)
    assert (result.runs[0].sanitizers, result.runs[0].complete) == (("address", "leak", "undefined"), True)


def test_an_empty_record_is_not_green():
    assert verdict(Record()) == (3, ["no-tests", "nothing-instrumented"])
    assert verdict(Record(description=Description(is_set_up=False))) == (3, ["unfinished-run"])


class TestTests:
    @pytest.mark.parametrize("entered", [False, True])
    def test_a_skipped_test_has_not_run(self, entered):
        assert verdict(record(attempts=[passed(outcome="skipped", entered=entered)])) == (3, ["no-tests"])

    def test_an_expected_failure_has(self):
        assert verdict(record(attempts=[passed(outcome="skipped", xfailed=True)])) == (0, [])

    def test_a_failed_one_is_exit_4(self):
        failed = record(replace(RUNNER, finished=1), attempts=[passed(outcome="failed")], status=1)
        assert verdict(failed) == (4, [])

    def test_each_selected_one_must_have_its_turn(self):
        assert verdict(record(selected=["test_a", "test_b"])) == (3, ["tests-not-run"])

    def test_a_file_that_was_not_collected_outranks_findings_and_names_the_module(self):
        broken = NotCollected(test="test_b.py", outcome="failed", message="E  No module named 'yaml'")
        result = judge(record(not_collected=(broken,), observations=(seen("leak"),)))
        assert (result.exit_code, len(result.findings), result.runs[0].complete) == (3, 1, False)
        assert "test_b.py" in result.problems[0].message and "no module yaml" in result.problems[0].remedy

    def test_an_empty_shard_of_a_suite_is_fine(self):
        runner = replace(RUNNER, has_project=False, finished=5)
        fields = {"attempts": [], "modules": (), "status": 5, "description": {"shard": (2, 2)}}
        assert verdict(record(runner, selections=(Selected(tests=(), total=1),), **fields)) == (0, [])
        assert verdict(record(runner, selections=(Selected(tests=(), total=0),), **fields))[0] == 3

    def test_a_second_run_is_not_counted_and_not_reported_twice(self):
        again = replace(RUNNER, number=2, pid=11, second_run=True)
        first, second = seen("shift", sanitizer="undefined"), seen("shift", sanitizer="undefined", process=2)
        second.context.pid = 11
        attempts = [passed(), passed(process=2, outcome="failed")]
        result = judge(record(RUNNER, again, attempts=attempts, observations=(first, second)))
        assert (result.tests.passed, result.tests.failed, result.findings[0].count) == (1, 0, 1)

    def test_one_that_measures_memory_or_time_gets_a_hint(self):
        def notes(failure):
            return judge(record(attempts=[passed(outcome="failed", failure=failure)])).notes

        assert "quarantine" in notes("assert usage.ru_maxrss < limit")[0]
        assert "time limit" in notes("\nE   Failed: Timeout (>5.0s) from pytest-timeout.\nAll traceback")[0]
        assert "time limit" in notes("E       hypothesis.errors.DeadlineExceeded: Test took 310.2ms")[0]
        assert not notes("assert discuss() == 2") and not notes("E   TimeoutError: no answer")


class TestModules:
    def test_none_was_loaded(self):
        assert verdict(record(replace(RUNNER, has_project=False), modules=())) == (
            3,
            ["nothing-instrumented"],
        )

    def test_a_pytest_that_only_gave_help_excuses_no_other(self):
        helper = Process(number=2, step=0, runner="pytest", gave_up="")
        assert verdict(record(replace(RUNNER, has_project=False), helper, modules=())) == (
            3,
            ["nothing-instrumented"],
        )

    def test_one_was_built_without_the_sanitizer(self):
        plain = replace(MODULE, path="/store/source/other.so", instrumented=False)
        assert verdict(record(modules=(MODULE, plain))) == (3, ["not-instrumented"])

    @pytest.mark.parametrize("path", ["/project/old.so", "/elsewhere/ring.abi3.so"])
    def test_a_stale_one_was_loaded(self, path):
        stale = LoadedModule(path=path, shown=path, is_own=False)
        assert verdict(record(modules=(MODULE, stale))) == (3, ["stale-module"])

    def test_what_was_not_looked_at_is_named(self):
        linked = replace(MODULE, system_libraries=("libz.so.1",))
        result = judge(record(modules=(linked,), description={"modules": (MODULE.path, "/store/unused.so")}))
        assert result.exit_code == 0 and "unused.so" in result.notes[0]
        assert [(one.path, one.instrumented) for one in result.modules] == [
            ("ring.so", True),
            ("libz.so.1", False),
        ]


class TestDeaths:
    def died(self, *observations, runner=DEAD_RUNNER, others=()):
        return record(
            runner, *others, attempts=[unfinished()], observations=observations, status=runner.status
        )

    def test_a_finding_of_the_same_process_explains_one(self):
        assert verdict(self.died(seen())) == (1, [])
        assert once_accepted(self.died(seen())) == 0

    def test_no_report_does_not(self):
        result = judge(self.died(runner=replace(DEAD_RUNNER, status=-9)))
        assert result.exit_code == 3 and "killed (Killed) during test_a" in result.problems[0].message

    def test_nor_does_a_finding_of_a_child_or_one_that_kills_nobody(self):
        assert verdict(self.died(seen(process=2), others=[CHILD])) == (3, ["unexplained-death"])
        assert verdict(self.died(seen("shift", sanitizer="undefined"))) == (3, ["unexplained-death"])

    def test_a_time_out_is_a_failed_test(self):
        hung = self.died(seen("abrt", event="hang"), runner=replace(DEAD_RUNNER, status=-9))
        ended = self.died(runner=replace(DEAD_RUNNER, status=1, left_through="pytest_timeout"))
        for result in map(judge, (hung, ended)):
            assert (result.exit_code, result.tests.failed, result.tests.crashed) == (4, 1, 0)

    def test_a_test_that_died_in_its_own_fork_needs_a_finding_from_there(self):
        def forked(*observations):
            child, attempts = replace(CHILD, proved=ADDRESS_ONLY), [passed(outcome="crashed", entered=False)]
            return record(
                replace(RUNNER, finished=1), child, attempts=attempts, observations=observations, status=1
            )

        assert verdict(forked()) == (3, ["unexplained-death"])
        assert verdict(forked(seen(process=2, test="test_b"))) == (3, ["unexplained-death"])
        assert verdict(forked(seen("abrt", event="abort", process=2, origin="interpreter"))) == (1, [])
        assert judge(forked(seen(process=2))).tests.crashed == 1


class TestSteps:
    @pytest.mark.parametrize("status", [1, 2, 5, 86])
    def test_a_status_that_nobody_accounts_for_stands(self, status):
        assert verdict(record(status=status)) == (4, [])

    def test_a_child_s_crash_accounts_for_none(self):
        assert once_accepted(script(SCRIPT, CHILD, observations=(seen(process=2),), status=86)) == 4

    def test_a_crash_accounts_only_for_the_status_that_it_gives(self):
        crashed = replace(SCRIPT, proved=ADDRESS_ONLY)
        assert once_accepted(script(crashed, observations=(seen(),), status=86)) == 0
        assert once_accepted(script(crashed, observations=(seen(),), status=7)) == 4
        assert once_accepted(script(crashed, observations=(seen("abrt", event="abort"),), status=134)) == 0

    def test_one_that_never_ended(self):
        assert verdict(record(status=None)) == (3, ["unfinished-run"])

    def test_a_native_test_must_run_a_program_of_the_build(self):
        steps = Step(status=0), Step(phase="native test", status=0)
        assert verdict(record(steps=steps)) == (3, ["nothing-instrumented"])
        assert verdict(record(RUNNER, PROGRAM, steps=steps)) == (0, [])

    def test_one_program_s_finding_does_not_cover_another_s_failure(self):
        def ctest(status):
            programs = replace(PROGRAM, status=None), replace(PROGRAM, number=8, status=status)
            steps = Step(status=0), Step(phase="native test", status=8)
            return record(RUNNER, *programs, steps=steps, observations=(seen(process=7),))

        assert (once_accepted(ctest(0)), once_accepted(ctest(1))) == (0, 4)


class TestProofs:
    @pytest.mark.parametrize("sanitizer", ["address", "leak"])
    def test_a_lapse_in_a_main_process_is_exit_3_and_leaves_the_checked_line(self, sanitizer):
        result = judge(record(replace(RUNNER, lapses={sanitizer: "so it showed"})))
        assert (result.exit_code, sanitizer in result.runs[0].sanitizers) == (3, False)
        assert "so it showed" in result.problems[0].message

    def test_where_nothing_was_loaded_nothing_is_claimed(self):
        unloaded = record(replace(RUNNER, has_project=False), description={"checks": ("assertions",)})
        assert [(run.sanitizers, run.checks) for run in judge(unloaded).runs] == [((), ())]

    def test_no_proof_at_all_is_a_lapse(self):
        assert verdict(record(replace(RUNNER, proved=frozenset({"leak"})))) == (3, ["check-lapsed"])

    def test_a_lapse_in_a_child_is_said(self):
        result = judge(record(RUNNER, replace(CHILD, lapses={"leak": "so it showed"})))
        assert result.exit_code == 0 and "leaks in a child process" in result.notes[0]

    def test_leaks_switched_off_by_an_option_are_said_and_not_claimed(self):
        options = Options(detects_leaks=False, notes=("not checked: leaks",))
        result = judge(
            record(replace(RUNNER, proved=ADDRESS_ONLY, lapses={"leak": "no canary"}, options=options))
        )
        assert (result.exit_code, result.notes) == (0, options.notes)
        assert result.runs[0].sanitizers == ("address", "undefined")

    def test_suppressions_that_the_runtime_applied_itself_drop_reports_uncounted(self):
        for overruled, expected in ((True, (0, [])), (False, (3, ["check-lapsed"]))):
            options = Options(suppressions=("old.supp",), overruled=overruled)
            assert verdict(record(replace(RUNNER, options=options))) == expected

    def test_tests_whose_process_missed_its_leak_check(self):
        missed = replace(RUNNER, proved=ADDRESS_ONLY)
        assert verdict(record(missed)) == (3, ["leaks-not-checked"])
        again = replace(RUNNER, number=2, second_run=True)
        assert verdict(record(missed, again, attempts=[passed(), passed(process=2)])) == (0, [])

    def test_a_script_that_missed_it(self):
        assert verdict(script()) == (0, [])
        assert verdict(script(replace(SCRIPT, proved=ADDRESS_ONLY))) == (3, ["leaks-not-checked"])

    def test_only_real_children_that_missed_it_are_counted(self):
        result = judge(record(RUNNER, replace(CHILD, proved=ADDRESS_ONLY), Process(number=3, parent=1)))
        assert result.exit_code == 0 and "1 child processes" in result.notes[0]


class TestExcuses:
    def reasons(self, observation, *processes, **fields):
        result = judge(record(RUNNER, *processes, observations=(observation,), **fields))
        assert len(result.findings) + len(result.set_aside) == 1
        return [finding.reason for finding in result.set_aside]

    @pytest.mark.parametrize(
        "fields", [{"excuse": "handle"}, {"excuse": "owned"}, {"inherited": True}, {"importing": True}]
    )
    def test_leaks(self, fields):
        assert self.reasons(seen("leak", **fields))

    def test_the_project_s_import_leak_fails_when_strict(self):
        assert not self.reasons(seen("leak", importing=True), description={"fail_import_leaks": True})

    def test_an_abort_is_deliberate_only_in_a_child(self):
        outside = {"event": "abort", "origin": "interpreter"}
        assert self.reasons(seen("abrt", process=2, **outside), CHILD)
        assert not self.reasons(seen("abrt", **outside))
        assert not judge(script(observations=(seen("abrt", **outside),))).set_aside

    def test_and_in_the_project_s_code_only_if_the_test_passed_and_no_assertion_failed(self):
        abort = {"event": "abort", "process": 2}
        assert self.reasons(seen("abrt", **abort), CHILD)
        assert not self.reasons(seen("abrt", **abort), CHILD, attempts=[passed(outcome="failed")])
        assert not self.reasons(seen("abrt", details={"assertion": "size > 0"}, **abort), CHILD)

    @pytest.mark.parametrize("sanitizer", ["address", "thread"])
    def test_a_crash_outside_the_project_has_none(self, sanitizer):
        assert not self.reasons(seen("segv", sanitizer=sanitizer, process=2, origin="interpreter"), CHILD)

    def test_a_race_needs_the_project_on_one_side(self):
        assert self.reasons(seen("data-race", origin="interpreter"))
        assert not self.reasons(seen("data-race"))


class TestLegibility:
    def test_a_probe_that_failed_or_a_log_that_is_damaged(self):
        assert verdict(record(replace(RUNNER, probe_failure="OSError"))) == (3, ["probe-failed"])
        assert verdict(record(damage=(Problem(code="damaged-log", message="", decisive=False),))) == (
            3,
            ["damaged-log"],
        )

    def test_reports_without_names(self):
        raw = seen("leak")
        stack = Stack(role="allocation", frames=(Frame(module="ring.so", offset=1),))
        raw = replace(raw, report=replace(raw.report, stacks=(stack,)))
        assert verdict(record(observations=(raw,))) == (3, ["no-symbolizer"])


def test_the_rerun_line_names_the_test_as_pytest_can_find_it():
    def line(**selection):
        selections = (Selected(tests=("test_a",), **selection),)
        run = record(
            selections=selections,
            observations=(seen("leak"),),
            description={"arguments": ("--pyargs", "ring")},
        )
        return judge(run).findings[0].reproduce

    assert line(root="/project") == "sanenv test -- test_a"
    assert line(root="/project/tests") == "sanenv test -- tests/test_a"
    assert line(by_path=False) == "sanenv test -- --pyargs ring --only-test=test_a"
