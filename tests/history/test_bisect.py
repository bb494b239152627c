"""`bisect`, over real commits and releases."""

import pytest
from history_support import Clone
from hypothesis import given
from hypothesis import strategies as st
from index_support import BROKEN, CORRECT, LEAKING, add_sdist
from support import sanenv

from toolchain.history.search import first_with


def test_commits_with_a_broken_one_a_renamed_function_and_a_test_of_today(tmp_path):
    clone = Clone(tmp_path / "stock")
    clone.commit("Change nothing")
    clone.edit("stock.c", "index < size", "index <= size")
    culprit = clone.commit("Read one more")
    clone.edit("stock.c", "long sum = 0;", "long sum = 0")
    clone.commit("Break the build")
    clone.edit("stock.c", "long sum = 0\n", "long sum = 0;\n")
    clone.commit("Mend the build")
    clone.edit("stock.c", "*total(", "*add_up(")
    clone.edit("stock.c", '"total", total', '"total", add_up')
    clone.commit("Rename")
    clone.commit("Change nothing again")
    clone.write(
        "tests/test_new.py", "import stock\ndef test_new(): open('written', 'w').close(); stock.total(b'ab')"
    )
    assert clone.test("--", "tests/test_new.py").finding("add_up")
    (clone.folder / "written").unlink()
    before = clone.snapshot()
    run = clone.sanenv("bisect", "1", "--good", clone.first)
    assert (run.status, run.stdout.splitlines()[-1]) == (0, culprit), run
    assert "Read one more" in run.stdout and "Break the build" in run.stderr and "skipped" in run.stderr
    assert clone.snapshot() == before


def test_releases_of_a_dependency(tmp_path):
    (index := tmp_path / "index").mkdir()
    for version, clean_up in (("1.0", CORRECT), ("1.9", BROKEN), ("1.10", LEAKING)):
        add_sdist(index, "sanenv_aging", version, clean_up)
    (case := tmp_path / "case").mkdir()
    (case / "test_it.py").write_text("import sanenv_aging\ndef test_it(): sanenv_aging.work()")
    options = {"cwd": case, "env": {"UV_FIND_LINKS": str(index)}}
    assert sanenv("test", "--instrument", "sanenv-aging==1.10", **options).returncode == 1
    done = sanenv("bisect", "1", "--good", "1.0", **options)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (3, "1.10"), done.stderr
    assert "or, as it could not be tried: sanenv-aging 1.9" in done.stdout
    done = sanenv("bisect", "1", "--good", "1.10", **options)
    assert done.returncode == 2 and "is the release that has the finding" in done.stderr


@st.composite
def histories(draw):
    count = draw(st.integers(1, 40))
    parents = {n: draw(st.sets(st.integers(-1, n - 1), min_size=1, max_size=2)) for n in range(count)}
    parents[count] = set(parents) - set().union(*parents.values())
    return parents, draw(st.integers(0, count)), draw(st.sets(st.integers(0, count - 1)))


@pytest.mark.quick
@given(histories())
def test_the_culprit_is_always_among_the_answers(history):
    parents, culprit, broken = history
    bad, asked = {culprit}, []
    for revision, its_parents in parents.items():
        if its_parents & bad:
            bad.add(revision)

    def look(name, _):
        asked.append(name)
        return None if int(name) in broken else int(name) in bad

    *unsure, first = map(int, first_with({str(n): [*map(str, ps)] for n, ps in parents.items()}, look))
    assert culprit in (*unsure, first) and first in bad and set(unsure) <= broken
    assert len(asked) == len(set(asked))


@pytest.mark.quick
def test_a_long_broken_stretch_is_left_in_few_steps():
    asked = []

    def look(name, _):
        asked.append(name)
        return None if 400 <= int(name) < 600 else int(name) >= 900

    assert first_with({str(n): [str(n - 1)] for n in range(1000)}, look) == ["900"]
    assert len(asked) < 25
