"""The state of a triage. Each decision is saved when it is made, so an interruption loses none."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.process import run_in_foreground
from toolchain.findings.identity import place
from toolchain.findings.model import Finding
from toolchain.inputs.suppression_files import change_file, load_files, read_or_empty
from toolchain.suppressions import adding, editing, hiding
from toolchain.suppressions.comments import annotate
from toolchain.suppressions.evidence import Evidence
from toolchain.suppressions.model import Annotation, Document
from toolchain.symbols.source_files import SourceFiles


@dataclass(frozen=True)
class _Written:
    addition: adding.Addition
    before: Document
    created_file: bool


class Triage:
    def __init__(self, evidence: Evidence, target: Path, other_files: Sequence[Path]) -> None:
        self.target = target
        self._evidence = evidence
        files = [
            *(path for path in other_files if path.resolve() != target.resolve()),
            *filter(Path.exists, [target]),
        ]
        documents = load_files(files)
        findings = hiding.apply(hiding.reopen(evidence.result, documents), documents, date.today()).findings
        self.findings = [finding for finding in findings if finding.sanitizer != "runtime"]
        self.sanitizer_failures = len(findings) - len(self.findings)
        roots = (root for run in evidence.result.runs for root in run.source_roots)
        self.source_roots = tuple(dict.fromkeys((*roots, os.getcwd())))
        self._decisions: list[_Written | None] = []  # one for each finding passed; None for a skip

    @property
    def position(self) -> int:
        return len(self._decisions)

    @property
    def current(self) -> Finding | None:
        return self.findings[self.position] if self.position < len(self.findings) else None

    @property
    def suppressed(self) -> int:
        return sum(decision is not None for decision in self._decisions)

    def preview(self) -> adding.Addition:
        return self._plan(read_or_empty(self.target), Annotation())

    def suppress(self, reason: str) -> adding.Addition:
        annotation, existed = annotate(reason), self.target.exists()

        def add(document: Document) -> Document:
            written.append(_Written(self._plan(document, annotation), document, not existed))
            return written[0].addition.document

        written: list[_Written] = []
        change_file(self.target, add)
        self._decisions += written
        return written[0].addition

    def skip(self) -> None:
        self._decisions.append(None)

    def undo(self) -> adding.Addition | None:
        """Go back one finding; returns what was taken out of the file, if anything."""
        last = self._decisions[-1]
        if last and last.addition.is_new:
            _, after = change_file(self.target, lambda document: _without(last, document))
            if last.created_file and not after.text:
                self.target.resolve().unlink(missing_ok=True)
        self._decisions.pop()
        return last.addition if last else None

    def open_editor(self) -> None:
        finding = self.findings[self.position]
        frame = place(finding)
        source = SourceFiles(self.source_roots).find(frame) if frame else None
        if source is None:
            raise ConfigError(
                f"no source file found for {finding.file or 'this finding'}",
                "Start triage in the project's folder.",
            )
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        try:
            run_in_foreground(_editor_command(editor, source.absolute(), finding.line or 1))
        except (SetupError, ValueError, IndexError) as error:
            raise ConfigError(f"cannot run the editor '{editor}'", "Set VISUAL or EDITOR.") from error

    def _plan(self, document: Document, annotation: Annotation) -> adding.Addition:
        # Leaks come last in the walk, and are what a native file is most wanted for.
        tool = "lsan" if any(finding.sanitizer == "leak" for finding in self.findings) else None
        finding = self.findings[self.position]
        return adding.plan(document, finding, annotation, self._evidence, date.today(), tool)


def _without(written: _Written, document: Document) -> Document:
    if document.text == written.addition.document.text:
        return written.before
    # Somebody edited the file meanwhile: take out only the rule.
    ours = [rule for rule in document.rules if rule.text == written.addition.rule.text]
    return editing.remove(document, ours[-1:])


def _editor_command(editor: str, source: Path, line: int) -> list[str]:
    words = shlex.split(editor)
    program = Path(words[0]).name
    if program in ("code", "codium"):
        return [*words, "--goto", f"{source}:{line}"]
    if program in ("subl", "zed", "hx"):
        return [*words, f"{source}:{line}"]
    return [*words, f"+{line}", str(source)]
