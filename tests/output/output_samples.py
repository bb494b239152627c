"""Results that the tests of several formats share."""

from support import ROOT

from toolchain import api
from toolchain.findings import model

MIXED_LOG = ROOT / "tests/findings/fixtures/mixed.log"
MIXED = api.analyze(MIXED_LOG.read_text())
RING_SOURCE = "// ring\nitem = ring_fill();\nPy_DECREF(item);\nreturn Py_SIZE(item) < 0; // ring_peek\n"
HOSTILE_TEXT = (
    "::error::x\n::error::y\r##[error]z </style></script><script>window.hacked=1</script><img src=x "
    "onerror=window.hacked=1> ]]> \x1b[2J\x9b\x00\ud800\uffff\u202e ``` | \\| [a](http://b) \"'{0}%0A,\n```\n# title"
)


def hostile():
    text = HOSTILE_TEXT
    frame = api.Frame(function=text, file=text, line=1, module=text)
    stacks = (api.Stack(role=text, label=text, frames=(frame,)),) * 2
    words = dict.fromkeys(
        ("id", "kind", "message", "function", "file", "object_type", "reproduce", "reason", "script"), text
    )
    finding = api.Finding(
        sanitizer="thread", line=1, bytes=1, stacks=stacks, tests=(text,), phases=(text,), **words
    )
    return api.Result(
        findings=(finding,),
        suppressed=(finding,),
        fixed=(finding,),
        hangs=(finding,),
        problems=(api.Problem(code=text, message=text, remedy=text),),
        notes=(text,),
        modules=(model.Module(path=text, instrumented=True),),
        runs=(model.RunInfo(recipe=text, source_roots=("/nowhere",)),),
    )


def many(number):
    def leak(index):
        frames = tuple(
            api.Frame(function=f"fill_{index}_{n}_{'é' * 100}", file="a.c", line=n + 1) for n in range(4)
        )
        return api.Report(
            sanitizer="leak", kind="leak", bytes=8, stacks=(api.Stack(role="allocation", frames=frames),)
        )

    return api.Result(findings=api.group(map(leak, range(number))))
