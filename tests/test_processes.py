import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import obey_ctrl_c

from toolchain.base.errors import SetupError
from toolchain.base.process import TIMED_OUT, capture, run_logged, spawn, wait_for

pytestmark = pytest.mark.quick


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def ends_soon(pid):
    deadline = time.monotonic() + 20
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not is_running(pid)


def test_each_thread_gives_its_child_exactly_its_own_environment_and_folder(tmp_path):
    def look(number):
        (folder := tmp_path / str(number)).mkdir()
        env = {f"V{number}": "a b\n$c"}
        return capture(["env"], env=env).stdout, capture(["pwd"], env=env, cwd=folder).stdout

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(look, range(16))) == [
            (f"V{n}=a b\n$c\n", f"{tmp_path}/{n}\n") for n in range(16)
        ]


def test_without_an_environment_the_child_gets_the_present_one(monkeypatch):
    capture(["true"])
    monkeypatch.setenv("SET_LATE", "1")
    assert "SET_LATE=1" in capture(["env"]).stdout.splitlines()


def test_a_program_is_sought_on_the_path_that_it_is_given(tmp_path):
    (tmp_path / "a-b").symlink_to("/bin/echo")
    words = ["~", "$HOME", "it's", "", "\udcff"]
    assert capture(["a-b", *words], env={"PATH": str(tmp_path)}).stdout == " ".join(words) + "\n"
    with pytest.raises(SetupError, match="cannot run a_b"):
        capture(["a_b"], env={"PATH": str(tmp_path)})


def test_capture_feeds_input_and_keeps_the_streams_apart():
    text = "é\n" * 200_000
    assert capture(["sh", "-c", "cat; echo no >&2; exit 3"], stdin=text) == (3, text, "no\n")


@pytest.mark.parametrize("script", ["sleep 60", "exec >&- 2>&-; sleep 60"])
def test_a_time_out_is_a_status(script):
    assert capture(["sh", "-c", script], timeout=0.1).returncode == TIMED_OUT


def test_a_child_that_holds_the_pipe_neither_delays_nor_outlives_the_command():
    done = capture(["sh", "-c", "sleep 60 & echo $!"], timeout=30)
    assert done.returncode == 0 and ends_soon(int(done.stdout))


def test_a_silent_step_is_ended_and_a_talking_one_is_not(tmp_path):
    run_logged(
        ["sh", "-c", "for i in 1 2 3 4 5 6; do printf .; sleep .2; done"],
        tmp_path / "log",
        "",
        silence_limit=1,
    )
    with pytest.raises(SetupError, match=r"no build: it printed nothing for 0\.5 s") as caught:
        run_logged(["sh", "-c", "echo last; sleep 60"], tmp_path / "log", "no build", silence_limit=0.5)
    assert "last" in caught.value.details and "build-timeout" in caught.value.remedy


def test_a_spawned_command_leads_a_group_that_ends_with_the_block():
    with spawn(["sleep", "60"]) as process:
        assert (os.getpgid(process.pid), wait_for(process, 0.01)) == (process.pid, None)
    assert process.returncode == -signal.SIGKILL


def driver(call, script):
    code = f"from toolchain.base.process import *\nwords = ['sh', '-c', {script!r}]\n{call}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", code], start_new_session=True, preexec_fn=obey_ctrl_c, **pipes
    )


@pytest.mark.parametrize(
    ("call", "script"),
    [
        ("with spawn(words) as p: p.wait()", "sleep 60 & sleep .3; echo $!; wait"),
        ("run_in_foreground(words)", "sleep .3; echo $$; exec sleep 60"),
    ],
)
def test_nothing_outlives_a_killed_sanenv(call, script):
    with driver(call, script) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
    assert ends_soon(pid)


def test_ctrl_c_belongs_to_the_program_in_the_foreground():
    with driver(
        "print(run_in_foreground(words))", "trap 'exit 7' INT; echo; while :; do sleep .05; done"
    ) as parent:
        parent.stdout.readline()
        os.killpg(parent.pid, signal.SIGINT)
        assert (parent.stdout.read(), parent.wait()) == ("7\n", 0)


def test_plumbum_is_not_loaded_before_a_process_starts():
    code = "import sys, toolchain.cli.main, toolchain.base.process; sys.exit('plumbum' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
