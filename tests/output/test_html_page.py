"""The page in headless Chromium, driven over its debugging pipe."""

import itertools
import json
import subprocess

import pytest
from msgspec.structs import replace
from output_samples import MIXED, RING_SOURCE, hostile
from support import need

from toolchain import api
from toolchain.findings import model

pytestmark = pytest.mark.quick

SHOWN = "[...document.querySelectorAll('.finding')].filter(f => f.offsetHeight).map(f => f.id.slice(2))"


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
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True)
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
    unfolded = "document.body.innerText.includes('_PyEval_EvalFrameDefault')"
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
