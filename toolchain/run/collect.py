from pathlib import Path

from toolchain.findings.model import Result
from toolchain.inputs.results_folder import judge_folder


def collect_folder(folder: Path) -> Result:
    return judge_folder(folder).result
