"""`sanenv suppress`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from toolchain.base.console import say
from toolchain.base.errors import Exit
from toolchain.jobs import suppress as actions
from toolchain.jobs.suppress_evidence import load_evidence
from toolchain.output import suppressions as shown
from toolchain.suppressions.comments import annotate
from toolchain.suppressions.rule_types import RUNTIME_NAMES

_PATH = click.Path(dir_okay=False, path_type=Path)

_files = click.argument("files", nargs=-1, type=_PATH, metavar="[FILE]...")
_runs = click.option(
    "--run",
    "inputs",
    multiple=True,
    metavar="INPUT",
    help="An --out folder, findings.json, log, folder of logs, or -. Repeatable. Default: the last run.",
)
_complete = click.option(
    "--complete", is_flag=True, help="Vouch that the input covers the whole suite, as plain logs cannot."
)
_target = click.option(
    "--file", "file", type=_PATH, help="Where rules go. Default: the project's file, or else sanenv.supp."
)
_format = click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text")


@click.group("suppress")
def command() -> None:
    """Check, audit and edit suppression files.

    Where FILE is left out, the project's `suppressions` setting names the files; without one, sanenv.supp.

    \b
    Example:
      sanenv suppress audit lsan.supp
    """


@command.command()
@_files
@click.option("--fix", is_flag=True, help="Make the bare runtime read the file as sanenv does.")
@_format
def lint(files: tuple[Path, ...], fix: bool, format_: str) -> Exit:
    """Name what is fatal, silently wrong or too wide.

    Needs no run. Exits 1 if any fault remains.

    \b
    Example:
      sanenv suppress lint --fix lsan.supp
    """
    defects, fixed, rule_count = actions.lint_files(actions.files_or_configured(files), fix=fix)
    click.echo(
        shown.lint_json(defects, fixed) if format_ == "json" else shown.lint_text(defects, fixed, rule_count)
    )
    return Exit.FINDINGS if defects else Exit.CLEAN


@command.command()
@_files
@_runs
@_complete
@_format
def audit(files: tuple[Path, ...], inputs: tuple[str, ...], complete: bool, format_: str) -> Exit:
    """Show what each rule hides in a run.

    Exits 1 if a rule is stale, expired, over-broad or ignored.

    \b
    Example:
      sanenv suppress audit lsan.supp --run results/py3.12 --run results/py3.13
    """
    verdicts = actions.audit_files(actions.files_or_configured(files), inputs, complete=complete)
    click.echo(shown.as_json(verdicts) if format_ == "json" else shown.audit_text(verdicts))
    return verdicts.exit_code


@command.command()
@click.argument("finding_id", metavar="[ID]", required=False)
@click.option(
    "--all", "everything", is_flag=True, help="Accept every open finding, so that only new ones fail."
)
@_target
@click.option("--reason", required=True, help="Why this finding may stay.")
@click.option("--link", default="", metavar="URL", help="Where it is tracked.")
@click.option("--expires", default="", metavar="YYYY-MM-DD", help="The last day on which the rule hides it.")
@click.option("--scope", multiple=True, help="Such as 'python<3.14', 'gcc' or 'numpy<2.1'. Repeatable.")
@_runs
@click.option("--dry-run", is_flag=True, help="Show the rule and what it would hide; write nothing.")
def add(
    finding_id: str | None,
    everything: bool,
    file: Path | None,
    reason: str,
    link: str,
    expires: str,
    scope: tuple[str, ...],
    inputs: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Write the narrowest rule that hides one finding.

    Where no native rule can hide it alone, it is accepted by its id. ID may be the start of an id, or the
    finding's number in the report.

    \b
    Examples:
      sanenv suppress add --all --reason "Found when sanenv was adopted"
      sanenv suppress add 3f9a1c2b7d10 --file lsan.supp --reason "One table per process"
    """
    if everything == (finding_id is not None):
        raise click.UsageError("Give either a finding's ID or --all.")
    target, annotation = actions.target_file(file), annotate(reason, link, expires, scope)
    if finding_id is None:
        adoption = actions.add_all(target, annotation, inputs, write=not dry_run)
        click.echo(shown.adoption_text(adoption, written=not dry_run))
    else:
        addition = actions.add_rule(target, finding_id, annotation, inputs, write=not dry_run)
        click.echo(shown.addition_text(addition, written=not dry_run))
    actions.remind_if_not_configured(target)


@command.command()
@_target
@_runs
def triage(file: Path | None, inputs: tuple[str, ...]) -> None:
    """Walk through the open findings, one at a time.

    Suppress each with a reason, skip it, open it in your editor, or undo. Every decision is saved at once.

    \b
    Example:
      sanenv suppress triage --file lsan.supp
    """
    from toolchain.cli.triage_dialogue import walk
    from toolchain.jobs.triage import Triage

    target = actions.target_file(file)
    walk(Triage(load_evidence(inputs), target, actions.configured_files()))
    actions.remind_if_not_configured(target)


@command.command()
@_files
@_runs
@_complete
@click.option("--yes", "-y", is_flag=True, help="Save without asking.")
def prune(files: tuple[Path, ...], inputs: tuple[str, ...], complete: bool, yes: bool) -> None:
    """Remove stale and expired rules, after showing the diff.

    Without a terminal, nothing is saved unless you pass --yes.

    \b
    Example:
      sanenv suppress prune lsan.supp
    """
    prunings = actions.plan_pruning(actions.files_or_configured(files), inputs, complete=complete)
    if not prunings:
        say("nothing to prune")
    for pruning in prunings:
        click.echo(shown.diff_text(pruning.before, pruning.after))
        if yes or (sys.stdin.isatty() and click.confirm("Save?", err=True)):
            actions.save_pruning(pruning)
        else:
            say(f"{pruning.before.name} was not changed; --yes saves")


@command.command()
@_files
@click.option("--output", "-o", type=_PATH, help="Default: standard output.")
@click.option(
    "--tool", type=click.Choice(list(RUNTIME_NAMES)), help="Default: the one the rules are for, or lsan."
)
@click.option(
    "--run", "inputs", multiple=True, metavar="INPUT", help="Leave out rules not scoped to this run."
)
@click.option("--shipped", is_flag=True, help="Include sanenv's own rules.")
def export(
    files: tuple[Path, ...], output: Path | None, tool: str | None, inputs: tuple[str, ...], shipped: bool
) -> None:
    """Write one flat file for the bare runtime.

    Rules that are left out are named on standard error.

    \b
    Example:
      sanenv suppress export lsan.supp vendor.supp -o flat.supp
      LSAN_OPTIONS=suppressions=flat.supp ./my-program
    """
    paths = actions.files_or_configured(files)
    click.echo(actions.export_files(paths, tool, inputs, output, with_shipped=shipped), nl=False)
