"""The work of the `suppress` commands: which files and runs they mean, and the changes they save."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from toolchain.base.console import say
from toolchain.base.errors import ConfigError, Exit, SetupError
from toolchain.base.files import write_atomic
from toolchain.checks.registry import load_settings
from toolchain.findings.lookup import find
from toolchain.inputs.loading import load_inputs
from toolchain.inputs.suppression_files import (
    change_file,
    distinct,
    load_files,
    read_document,
    read_or_empty,
    shipped_files,
)
from toolchain.jobs.suppress_evidence import load_audit_evidence, load_evidence
from toolchain.suppressions import adding, editing
from toolchain.suppressions.audit import Audit, audit
from toolchain.suppressions.export import export
from toolchain.suppressions.lint import lint
from toolchain.suppressions.model import Annotation, Defect, Document

_DEFAULT_FILE = Path("sanenv.supp")


@dataclass(frozen=True)
class Pruning:
    path: Path
    before: Document
    after: Document


def configured_files() -> Sequence[Path]:
    return load_settings(Path.cwd()).suppressions


def files_or_configured(given: Sequence[Path]) -> list[Path]:
    if files := given or configured_files():
        return distinct(files)
    raise ConfigError("no suppression file", "Name one, or set `suppressions` in [tool.sanenv].")


def target_file(given: Path | None) -> Path:
    """The file that new rules go to."""
    if given:
        return given
    files = configured_files()
    if len(files) > 1:
        raise ConfigError("the project has several suppression files", "Choose one with --file.")
    return files[0] if files else _DEFAULT_FILE


def remind_if_not_configured(path: Path) -> None:
    if path.exists() and path.resolve() not in map(Path.resolve, configured_files()):
        say(f"to use {path}, pass it with --suppressions, or add it to `suppressions` in [tool.sanenv]")


def lint_files(paths: Sequence[Path], *, fix: bool) -> tuple[list[Defect], list[Defect], int]:
    """The defects that remain, those that were mended, and the number of rules."""
    documents = [read_document(path) for path in paths]
    fixed: list[Defect] = []
    for index, path in enumerate(paths if fix else ()):
        # A binary file is not a suppression file with mistakes in it.
        if not any(defect.code == "binary" for defect in documents[index].defects):
            mendable = [defect for defect in lint([documents[index]]) if defect.fixable]
            if mendable:
                documents[index] = change_file(path, editing.fix)[1]
            fixed += mendable
    return lint(documents), fixed, sum(len(document.rules) for document in documents)


def audit_files(paths: Sequence[Path], inputs: Sequence[str], *, complete: bool) -> Audit:
    return audit(load_files(paths), load_audit_evidence(inputs, complete=complete), date.today())


def add_rule(
    path: Path, finding_id: str, annotation: Annotation, inputs: Sequence[str], *, write: bool
) -> adding.Addition:
    evidence = load_evidence(inputs)
    finding = find(evidence.result, finding_id)
    before = read_or_empty(path)
    if write:
        before, _ = change_file(
            path, lambda document: adding.plan(document, finding, annotation, evidence, date.today()).document
        )
    return adding.plan(before, finding, annotation, evidence, date.today())


def add_all(path: Path, annotation: Annotation, inputs: Sequence[str], *, write: bool) -> adding.Adoption:
    result = load_evidence(inputs).result
    if not result.findings and result.exit_code == Exit.UNCHECKED:
        raise SetupError(
            "that run could not check, and has no finding to accept", "`sanenv report` says why."
        )
    before = read_or_empty(path)
    if write:
        before, _ = change_file(
            path, lambda old: adding.plan_all(old, result, annotation, date.today()).document
        )
    if result.problems or not all(run.complete for run in result.runs):
        say("that run did not cover the whole suite, so the next may find more")
    if result.tests.failed or result.hangs:
        say("that run also had failing tests, which no rule hides")
    return adding.plan_all(before, result, annotation, date.today())


def plan_pruning(paths: Sequence[Path], inputs: Sequence[str], *, complete: bool) -> list[Pruning]:
    documents = load_files(paths)
    verdicts = audit(documents, load_audit_evidence(inputs, complete=complete), date.today())
    if verdicts.problems:
        raise SetupError(f"nothing can be judged: {verdicts.problems[0]}", "Name a sound run with --run.")
    if unproven := [verdict for verdict in verdicts.rules if verdict.status == "unproven"]:
        say(f"keeping {len(unproven)} that may be needed elsewhere; `sanenv suppress audit` says why")
    doomed = {
        (verdict.file, verdict.line) for verdict in verdicts.rules if verdict.status in ("stale", "expired")
    }
    return [
        Pruning(path, document, editing.remove(document, rules))
        for path, document in zip(distinct(paths), documents, strict=True)
        if (rules := [rule for rule in document.rules if (rule.file, rule.line) in doomed])
    ]


def save_pruning(pruning: Pruning) -> None:
    def unless_changed(document: Document) -> Document:
        if document.text != pruning.before.text:
            raise ConfigError(f"{pruning.path} changed after the diff was shown", "Run prune again.")
        return pruning.after

    change_file(pruning.path, unless_changed)
    say(f"{pruning.before.name}: removed {len(pruning.before.rules) - len(pruning.after.rules)}")


def export_files(
    paths: Sequence[Path], tool: str | None, inputs: Sequence[str], output: Path | None, *, with_shipped: bool
) -> str:
    """Returns what is left to print."""
    paths = [*(shipped_files() if with_shipped else ()), *paths]
    if output and output.resolve() in map(Path.resolve, paths):
        raise ConfigError(f"{output} is one of the files to export", "Write to another file.")
    flat = export(load_files(paths), tool, load_inputs(inputs).runs if inputs else (), date.today())
    for line in flat.left_out:
        say(f"left out: {line}")
    if output is None:
        return flat.text
    write_atomic(output, flat.text)
    return ""
