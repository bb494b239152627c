"""The parts of `--fuzz` that need no build."""

import ast
import random

import pytest

from toolchain.checks.fuzz import engine
from toolchain.checks.fuzz.inside import corpus, sizes
from toolchain.checks.fuzz.inside.events import Round
from toolchain.checks.fuzz.inside.harnesses import DATA
from toolchain.checks.fuzz.inside.sharing import Shares
from toolchain.checks.fuzz.reproducers import with_input, written
from toolchain.checks.fuzz.targets import targets_of
from toolchain.checks.fuzz.work import WORK
from toolchain.checks.registry import load_settings
from toolchain.probe.calls.model import Call, Callable, Recording, Step, Value

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("seed", range(40))
def test_a_written_input_is_that_input(seed):
    chance = random.Random(seed)
    parts = (
        chance.randbytes(chance.randrange(1, 9)) * chance.choice((1, 2, 15, 16, 17, 5000)) for _ in range(5)
    )
    data = b"".join(parts)
    for value in (data, data.decode("utf-8", "surrogateescape")):
        assert eval(written(value)) == value
        assert len(written(value)) < 5000


def test_a_long_input_gets_a_name_that_is_free():
    lines = with_input([f"data = pack.Data({DATA})"], b"(" * 1000, False)
    assert lines == ["payload = b'(' * 1000", "data = pack.Data(payload)"]
    assert ast.literal_eval(with_input([DATA], b"caf\xc3\xa9\xff", True)[0]) == "café"


@pytest.mark.parametrize("seed", range(20))
def test_shrinking_ends_at_what_the_fault_needs_even_past_other_deaths(seed):
    chance = random.Random(seed)
    noise = [bytes(chance.choices(b"xyz", k=chance.randrange(300))) for _ in range(3)]

    def first_failing(inputs):
        tried = 0
        for tried, data in enumerate(inputs, 1):
            if (fails := b"AB" in data and b"C" in data) or len(data) % 7 == 0:
                return tried, fails
        return tried, False

    short = sizes.shrunk(noise[0] + b"AB" + noise[1] + b"C" + noise[2], first_failing, 60)
    assert short == b"ABC"


def test_stretching_repeats_the_part_that_nests():
    tried = []

    def depth_of(data):
        tried.append(data)
        return (
            0
            if not data.startswith(b"head")
            else 64 * (len(data[4:]) - len(data[4:].replace(b"<a>", b""))) // 3
        )

    sizes.stretch([b"head<a>text"], depth_of, 60)
    assert max(data.count(b"<a>") for data in tried) > 300_000
    assert max(map(len, tried)) <= corpus.LONGEST_INPUT


def test_stretching_makes_a_run_of_each_byte_that_takes_no_stack():
    tried = []
    sizes.stretch([b"[1.5]", b"\x91\xc0"], lambda data: tried.append(data) or 0, 60)
    for byte in b"[1.5]\x91\xc0":
        assert any(1024 < data.count(byte) <= len(data) < 4096 for data in tried), byte


def turns_of(play, targets=3, count=300):
    shares, turns = Shares([1] * targets, 60, (0, 1)), []
    for turn in range(count):
        target, harness = shares.next()
        turns.append(target)
        shares.note(Round(target=target, harness=harness, seconds=1, **play(target, turn)))
    return turns


def test_each_target_has_a_turn_and_then_time_follows_gain():
    turns = turns_of(lambda target, turn: {"edges": (turn,) * (target == 1)})
    assert turns[:3] == [0, 1, 2] and turns.count(1) > 250


def test_a_known_crash_gives_way():
    turns = turns_of(lambda target, turn: {"deaths": 200 * (target == 0)})
    assert 0 < turns.count(0) < turns.count(1) / 3


def test_jobs_begin_with_different_targets():
    assert [Shares([1] * 4, 60, (job, 2)).next() for job in (0, 1)] == [(0, 0), (1, 0)]


def test_only_sound_files_are_read_or_removed(tmp_path):
    inputs = corpus.inputs_of(str(tmp_path), "a.loads-1", corpus.INPUTS)
    sound, cut = inputs.add(b"sound"), inputs.add(b"cut short")
    with open(cut, "wb") as stream:
        stream.write(b"cut")
    (tmp_path / "v1/a.loads-1/inputs/folder").mkdir()
    (tmp_path / "v1/a.loads-1/inputs/link").symlink_to(sound)
    (tmp_path / "v2").mkdir()
    again = corpus.inputs_of(str(tmp_path), "a.loads-1", corpus.INPUTS)
    assert again.contents() == [b"sound"]
    again.remove(corpus.name_of(b"cut short"))
    names = [path.rpartition("/")[2] for path in corpus.unusable_files(str(tmp_path))]
    assert sorted(names) == sorted(["v2", "folder", "link", corpus.name_of(b"cut short")])


def targets_for(tmp_path, *calls):
    made = [Call(Step("a.f", "function", "a.f", None, arguments, keywords)) for arguments, keywords in calls]
    return targets_of(Recording({"a.f": Callable("a.f", "function", "a.f", calls=tuple(made))}), tmp_path)


def test_each_argument_with_data_is_a_target(tmp_path):
    number, output = Value("literal", 3), Value("BytesIO", b"")
    binary, text = targets_for(
        tmp_path,
        ((Value("literal", b"one"), number, output), ()),
        ((Value("bytearray", b"two"), number, output), (("mode", Value("literal", "r")),)),
    )
    assert (binary.folder, binary.seeds, text.folder, text.seeds) == (
        "a.f-1",
        (b"one", b"two"),
        "a.f-mode-text",
        (b"r",),
    )
    assert [bool(one.plain_line) for one in binary.harnesses] == [True, False, True, False]
    assert not targets_for(tmp_path, ((number, Value("list", None, (number,))), ()))
    assert targets_for(tmp_path, ((Value("list", None, (Value("literal", "a line"),)),), ()))[0].is_text


@pytest.mark.parametrize(("flags", "passed"), [({}, True), ({"fuzz": 5.0}, False)])
def test_doctor_says_what_to_install(tmp_path, monkeypatch, flags, passed):
    monkeypatch.setattr(engine, "_ARCHIVE", "libnot_there")
    (line,) = WORK.examine(load_settings(tmp_path, flags))
    assert line.passed == passed and "install" in line.remedy
