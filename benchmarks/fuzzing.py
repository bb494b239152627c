"""`sanenv test --fuzz` beside a hand-written Atheris harness under ASan. Prints a table for docs/benchmarks.md.

python benchmarks/fuzzing.py WORK_FOLDER [--seconds 60] [--pairs 3] [--only ujson]

Both start from the same seeds, and share one core for that time, so that a machine's slow spells hit both. Atheris gets
at least the CPU time that sanenv's search took. It runs as its manual says: on this stock Python, with the package
built by clang and the runtime preloaded. Lines are counted by giving each corpus to the hand-written harness in one
build. It fails if the median is below 0.8 of Atheris's calls a second, or below its lines.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from toolchain.checks.fuzz.inside.corpus import name_of

HARNESS = Path(__file__).resolve().with_name("atheris_harness.py")
JOURNAL = ".sanenv/last/passes/fuzz/journal.jsonl"
LEAST_RATE = 0.8


class Decoder(NamedTuple):
    release: str
    test: str
    seeds: tuple[bytes, ...]


DECODERS = {
    "ujson": Decoder(
        "ujson==6.1.0",
        "ujson.loads(data)",
        (b'{"name": "fig", "sizes": [1, 2.5, -3]}', b'[true, null, "caf\\u00e9"]'),
    ),
    "msgpack": Decoder(
        "msgpack==1.2.4",
        "msgpack.unpackb(data)",
        (b"\x82\xa4name\xa3fig\xa1n\x93\x01\x02\x03", b"\x92\xc3\xc4\x02hi"),
    ),
    "hiredis": Decoder(
        "hiredis==3.5.0",
        "reader = hiredis.Reader(); reader.feed(data); reader.gets()",
        (b"*2\r\n+fruit\r\n:12\r\n", b"$3\r\nfig\r\n"),
    ),
}
TEST = """import {name}

def test_decoding():
    for data in {seeds!r}:
        {test}
"""
REPLAY = """import os, pathlib
from atheris_harness import harness_for

def test_corpus():
    for path in pathlib.Path(os.environ["CORPUS"]).iterdir():
        harness_for({name!r})(path.read_bytes())
"""


class Figures(NamedTuple):
    calls: int
    cpu: float
    corpus: Path

    @property
    def rate(self) -> float:
        return self.calls / self.cpu


def sanenv(folder: Path, release: str, *words: object, **variables: str) -> dict:
    command = [sys.executable, "-m", "toolchain", "test", folder, "--instrument", release, *words]
    done = subprocess.run(list(map(str, command)), env=os.environ | variables, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    return json.loads((folder / ".sanenv/last/findings.json").read_text())


def with_sanenv(name: str, folder: Path, seconds: float) -> Figures:
    decoder, corpus = DECODERS[name], folder / ".sanenv/corpus"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "test_decoding.py").write_text(TEST.format(name=name, **decoder._asdict()))
    calls = sanenv(folder, decoder.release, "--fuzz", seconds)["fuzz"]["calls"]
    events = map(json.loads, (folder / JOURNAL).read_text().splitlines())
    cpu = sum(event.get("cpu_seconds", 0) for event in events if event["event"].startswith("fuzz-"))
    (inputs,) = corpus.glob("v1/*/inputs")
    return Figures(calls, cpu, inputs)


def atheris_venv(folder: Path, release: str) -> Path:
    python, clang = folder / "bin/python", shutil.which("clang-19") or "clang"
    if not (folder / release).exists():
        flags = "-fsanitize=address,fuzzer-no-link"
        variables = {"CC": clang, "CXX": clang.replace("clang", "clang++"), "LDSHARED": f"{clang} -shared"}
        variables |= {"CFLAGS": f"-O2 -g {flags}", "CXXFLAGS": f"-O2 -g {flags}"}
        uv = [sys.executable, "-m", "uv", "-q", "--no-cache"]
        subprocess.run([*uv, "venv", "--allow-existing", "-p", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "-p", python, "atheris"], check=True)
        built = ["--no-binary", release.partition("=")[0], release]
        subprocess.run([*uv, "pip", "install", "-p", python, *built], env=os.environ | variables, check=True)
        (folder / release).touch()
    return python


def cpu_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def with_atheris(name: str, work: Path, seconds: float, ours: Future[Figures]) -> Figures:
    python, corpus = atheris_venv(work / "atheris", DECODERS[name].release), work / name / "atheris-corpus"
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir()
    for seed in DECODERS[name].seeds:
        (corpus / name_of(seed)).write_bytes(seed)
    variables = {
        "LD_PRELOAD": str(next(work.glob("atheris/lib/*/site-packages/asan_with_fuzzer.so"))),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=64",
    }
    command = [python, HARNESS, name, corpus, "-print_final_stats=1", "-verbosity=0"]
    journal = work / name / "fuzzed" / JOURNAL
    while not ours.done() and not (journal.exists() and "fuzz-round" in journal.read_text()):
        time.sleep(0.1)
    with (log := work / name / "atheris.log").open("w") as stream:
        process = subprocess.Popen(command, env=os.environ | variables, stderr=stream, cwd=work / name)
        try:
            time.sleep(seconds * 0.9)
            process.send_signal(signal.SIGSTOP)  # until it is known how much sanenv has had
            cpu, used = ours.result().cpu, 0.0
            process.send_signal(signal.SIGCONT)
            while process.poll() is None and (used := cpu_of(process.pid)) < cpu:
                time.sleep(0.05)
            process.send_signal(signal.SIGUSR1)  # libFuzzer's graceful exit
            process.wait()
        finally:
            process.kill()
    if not (calls := re.search(r"number_of_executed_units: (\d+)", log.read_text())):
        sys.exit(f"Atheris did not run: see {log}")
    return Figures(int(calls[1]), used, corpus)


def lines_of(name: str, folder: Path, corpus: Path) -> int:
    folder.mkdir(exist_ok=True)
    shutil.copy(HARNESS, folder)
    (folder / "test_corpus.py").write_text(REPLAY.format(name=name))
    limit = "max_allocation_size_mb=64"
    result = sanenv(folder, DECODERS[name].release, "--coverage", CORPUS=str(corpus), ASAN_OPTIONS=limit)
    return result["coverage"]["covered"]


def side_by_side(name: str, work: Path, seconds: float) -> tuple[Figures, Figures]:
    atheris_venv(work / "atheris", DECODERS[name].release)
    shutil.rmtree(work / name / "fuzzed/.sanenv", ignore_errors=True)
    (work / name).mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        ours = pool.submit(with_sanenv, name, work / name / "fuzzed", seconds)
        theirs = with_atheris(name, work, seconds, ours)
    return ours.result(), theirs


def with_spread(values: Sequence[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def measure(name: str, work: Path, seconds: float, pairs: int) -> bool:
    ratios, lines, rates = [], ([], []), ([], [])
    for _ in range(pairs):
        both = side_by_side(name, work, seconds)
        ratios.append(both[0].rate / both[1].rate)
        for side, one in enumerate(both):
            rates[side].append(one.rate)
            lines[side].append(lines_of(name, work / name / "counted", one.corpus))
    cells = [
        DECODERS[name].release.replace("==", " "),
        " / ".join(f"{median(side):,.0f}" for side in rates),
        with_spread(ratios, ".2f"),
        *(with_spread(side, ",.0f") for side in lines),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return median(ratios) >= LEAST_RATE and median(lines[0]) >= median(lines[1])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--only", action="append", choices=DECODERS)
    options = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print("| Decoder | Calls a CPU second: sanenv / Atheris | Ratio | sanenv's lines | Atheris's lines |")
    print("|---|--:|--:|--:|--:|")
    met = [
        measure(name, options.work.resolve(), options.seconds, options.pairs)
        for name in options.only or DECODERS
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
