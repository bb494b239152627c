"""setuptools' `tests_require`, in setup.py or setup.cfg."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from toolchain.base.files import read_text
from toolchain.environment.dependencies.documents import Script, ini_file
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.pip_arguments import arguments_of


def declared(project: Project) -> Iterator[Declared]:
    texts = [ini_file(project.package / "setup.cfg").get("options", "tests_require", fallback="")]
    if (path := project.package / "setup.py").is_file() and "tests_require" in read_text(path):
        script = Script(path)
        for node in ast.walk(script.tree):
            if isinstance(node, ast.keyword) and node.arg == "tests_require":
                texts += script.words(node.value)
    arguments = arguments_of("\n".join(texts).splitlines())
    yield Declared(source="tests_require", folder=project.package, arguments=arguments)
