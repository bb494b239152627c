"""The page in headless Chromium, driven over its debugging pipe."""

import itertools
import json
import re
import subprocess

import pytest
from msgspec.structs import replace
from output_samples import MIXED, RING_SOURCE, hostile, many
from support import need

from toolchain import api
from toolchain.findings import model

pytestmark = pytest.mark.quick

SHOWN = "[...document.querySelectorAll('.finding')].filter(f => f.offsetHeight).map(f => f.id.slice(2))"
INDEXED = (
    "[...document.querySelectorAll('a.row')].filter(r => r.offsetHeight).map(r => +r.firstChild.textContent)"
)
OPEN = "[...document.querySelectorAll('.finding[open]')].map(f => f.id.slice(2))"
SCRIPT = 'import ring\n\nif 1 < 2:\n\tring.peek("""##[a]\n::b</pre>&amp;""")\n'


class Browser:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self.numbers, self.events, self.unread, self.page = itertools.count(1), [], b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self.page = self.call("Target.attachToTarget", flatten=True, **target)
        for part in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{part}.enable")
        self.resize(1300)

    def receive(self):
        while b"\0" not in self.unread:
            data = self.process.stdout.read1()
            assert data, "Chromium ended"
            self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        number = next(self.numbers)
        self.process.stdin.write(
            json.dumps({"id": number, "method": method, "params": params, **self.page}).encode() + b"\0"
        )
        self.process.stdin.flush()
        return next(reply for reply in iter(self.receive, None) if reply.get("id") == number)["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def resize(self, width):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False
        )

    def open(self, result):
        path = self.folder / f"{next(self.numbers)}.html"
        path.write_text(api.render(result, "html"), "utf-8")
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def run(self, script):
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def choose(self, name, text):
        self.run(f"""{{
            const select = document.querySelector('select[name={name}]');
            select.value = [...select.options].find(option => option.text === {json.dumps(text)}).value;
            select.dispatchEvent(new Event('change', {{bubbles: true}}));
        }}""")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--remote-debugging-pipe",
        f"--user-data-dir={folder}",
    ]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    chromium = need("chromium", "chromium-browser", "google-chrome")
    command = ["sh", "-c", 'exec timeout 300 "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", chromium, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process, folder)
        finally:
            process.terminate()


def ids(*functions):
    return [finding.id for finding in MIXED.findings if finding.function in functions]


def test_filters(browser):
    browser.open(MIXED)
    assert len(browser.run(SHOWN)) == 6
    for name, text, expected in (
        ("kind", "leak", ids("names_list", "table_grow")),
        ("module", "count.so", ids("bump")),
        ("test", "tests/test_ring.py::test_peek[2]", ids("ring_peek")),
    ):
        browser.choose(name, text)
        assert browser.run(SHOWN) == expected
        browser.choose(name, "all")
    browser.run("document.querySelector('input').focus()")
    browser.call("Input.insertText", text="TABLE_grow")
    assert browser.run(SHOWN) == ids("table_grow")
    assert browser.run("document.querySelector('output').textContent") == "1 of 6 shown"


@pytest.fixture(scope="module")
def of_a_run():
    first, second, *rest = MIXED.findings
    run = model.RunInfo(instrumented={"ring": "2.1"}, commit="ab" * 20 + "-dirty")
    return replace(
        MIXED,
        findings=(
            replace(first, check="misuse", reproducer="r.py", script=SCRIPT),
            replace(second, details={"distribution": "flags 1.0"}),
            *rest,
        ),
        runs=(run,),
        left=(model.Left(check="references", name="tests/test_a.py::test_slow", reason="out of time"),),
        misuse=model.VariedCalls(left=(model.LeftCallable(callable="ring.spawn", reason="it forks"),)),
    )


def test_it_opens_on_the_project_and_an_index_that_follows_the_filters(browser, of_a_run):
    browser.open(of_a_run)
    assert "ring 2.1 at abababababab, with uncommitted changes" in browser.run("document.title")
    assert browser.run("document.querySelector('#index').getBoundingClientRect().bottom < innerHeight")
    for name, text, numbers in (
        ("severity", "medium", [4, 5, 6]),
        ("check", "misuse", [1]),
        ("file", "/build/src/names.c", [5, 6]),
        ("owner", "flags 1.0", [2]),
    ):
        browser.choose(name, text)
        assert browser.run(INDEXED) == numbers
        assert browser.run(SHOWN) == [of_a_run.findings[number - 1].id for number in numbers]
        browser.choose(name, "all")
    left = browser.run("document.querySelector('#left').textContent")
    assert "tests/test_a.py::test_slow" in left and "ring.spawn" in left


def test_collapse_all_and_open_one_from_the_index(browser, of_a_run):
    browser.open(of_a_run)
    for _ in range(2):  # the second time, the address does not change
        browser.run("document.querySelector('#collapse').click()")
        assert browser.run(OPEN) == []
        browser.run("document.querySelectorAll('a.row')[2].click(); new Promise(done => setTimeout(done))")
        assert browser.run(OPEN) == ids("bump")


def test_the_script_and_the_commands_are_copied_as_they_are(browser, of_a_run):
    browser.open(of_a_run)
    browser.run("navigator.clipboard.writeText = async (text) => (window.copied ??= []).push(text)")
    browser.run("document.querySelector('.finding').querySelectorAll('.copy').forEach(b => b.click())")
    script, *commands = browser.run("copied")
    assert script == SCRIPT and f"sanenv rerun {of_a_run.findings[0].id}" in commands
    assert not re.search(r"(?m)##\[|^::", api.render(of_a_run, "html"))


def test_a_thousand_findings_are_laid_out_only_where_they_are_in_view(browser):
    browser.open(many(1000))
    assert len(browser.run(INDEXED)) == 1000
    browser.run("document.querySelector('#expand').click()")
    drawn = "[...document.querySelectorAll('.stacks')].filter(e => e.checkVisibility({contentVisibilityAuto: true}))"
    assert browser.run(f"{drawn}.length") < 100


def test_stacks_stand_side_by_side_with_source_and_leaks_are_charted(browser, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/ring.c").write_text(RING_SOURCE)
    browser.open(replace(MIXED, runs=(model.RunInfo(source_roots=(str(tmp_path),)),)))
    hits = browser.run(
        "[...document.querySelectorAll('.hit')].map(e => [e.textContent, e.closest('.stack').offsetTop])"
    )
    assert [text[:10] for text, _ in hits] == ["4return Py", "3Py_DECREF", "2item = ri"]
    assert len({top for _, top in hits}) == 1
    large, small = browser.run("[...document.querySelectorAll('.track span')].map(e => e.offsetWidth)")
    assert large / small == pytest.approx(640 / 64, rel=0.05)
    names = "[...document.querySelectorAll('.name')].filter(e => e.checkVisibility()).map(e => e.textContent)"
    unfolded = f"{names}.includes('_PyEval_EvalFrameDefault')"
    assert not browser.run(unfolded)
    browser.run("document.querySelectorAll('.fold summary').forEach(summary => summary.click())")
    assert browser.run(unfolded)
    browser.resize(380)
    assert browser.run("document.documentElement.scrollWidth") <= 380
    browser.resize(1300)


@pytest.mark.parametrize("result", [hostile(), api.Result()], ids=["hostile", "clean"])
def test_the_page_runs_and_fetches_nothing_else(browser, result):
    browser.open(result)
    assert browser.run("[window.hacked, document.scripts.length, document.images.length]") == [None, 1, 0]
    assert browser.run("document.body.innerText.includes('<script>')") == bool(result.findings)
    assert len(browser.seen("Network.requestWillBeSent")) == 1
    assert browser.seen("Runtime.exceptionThrown") == browser.seen("Log.entryAdded") == []
