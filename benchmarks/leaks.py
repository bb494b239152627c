"""How a run grows with the blocks that one test leaks: python benchmarks/leaks.py

Each figure is the whole of `sanenv test` with the project built, and the peak memory of its largest process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNTS = (1_000_000, 4_000_000)
BLOCK_SIZE = 100
MOST_SECONDS, MOST_MEGABYTES = 15, 600  # for the first count
SETUP = 'from setuptools import Extension, setup\nsetup(name="lose", ext_modules=[Extension("lose", ["lose.c"])])\n'
SOURCE = f"""
#include <Python.h>
static void *volatile last;
static PyObject *blocks(PyObject *module, PyObject *count) {{
    for (long left = PyLong_AsLong(count); left > 0; left--) last = malloc({BLOCK_SIZE});
    last = NULL;
    Py_RETURN_NONE;
}}
static PyMethodDef methods[] = {{{{"blocks", blocks, METH_O}}, {{NULL}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "lose", NULL, 0, methods}};
PyMODINIT_FUNC PyInit_lose(void) {{ return PyModule_Create(&definition); }}
"""


def measure(project: Path, count: int) -> tuple[float, float]:
    (project / "test_lose.py").write_text(f"import lose\ndef test_blocks():\n    lose.blocks({count})\n")
    log, started = project.with_name("log"), time.monotonic()
    with log.open("wb") as output:
        command = [sys.executable, "-m", "toolchain", "test", project]
        _, ending, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=output).pid, 0)
    seconds = time.monotonic() - started
    if os.waitstatus_to_exitcode(ending) != 1:
        sys.exit(log.read_text())
    (finding,) = json.loads((project / ".sanenv/last/findings.json").read_text())["findings"]
    if finding["function"] != "blocks":
        sys.exit(log.read_text())
    return seconds, usage.ru_maxrss / 1e3


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "lose")
        project.mkdir()
        (project / "setup.py").write_text(SETUP)
        (project / "lose.c").write_text(SOURCE)
        measure(project, 10)
        figures = {count: measure(project, count) for count in COUNTS}
    print("| Leaked blocks | Time | Memory |\n|--:|--:|--:|")
    for count, (seconds, megabytes) in figures.items():
        print(f"| {count:,} | {seconds:.1f} s | {megabytes:.0f} MB |")
    seconds, megabytes = figures[COUNTS[0]]
    sys.exit(seconds > MOST_SECONDS or megabytes > MOST_MEGABYTES)


if __name__ == "__main__":
    main()
