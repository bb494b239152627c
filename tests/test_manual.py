"""The manual's commands, settings and links are true, and the installed package is whole."""

import re
import shlex
import subprocess
import sys

import click
import pytest
from projects_support import Outcome, Project
from support import ROOT, sanenv

from toolchain.checks.registry import load_settings
from toolchain.ci.config import CiTable
from toolchain.cli.main import cli
from toolchain.recipe.describe import resolved_values
from toolchain.recipe.loading import load_recipe, shipped_recipes
from toolchain.recipe.profiles import known_profiles, resolve_profiles
from toolchain.recipe.settings import SOURCES

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)


def commands(group=cli, words=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        yield (*words, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))


COMMANDS = dict(commands())


def check_command_lines(text):
    for line in re.findall(
        r"(?:^ *(?:\$ )?|`|\$\(|run: |\| |&& )sanenv ([a-z][^`\n#|&>)]*)", text, re.MULTILINE
    ):
        words = line.partition(" -- ")[0].split()
        name = tuple(words[:2]) if tuple(words[:2]) in COMMANDS else tuple(words[:1])
        if name not in COMMANDS:
            assert line.endswith((".", ",")) or len(words) > 5, f"sanenv {line}"  # a sentence
            continue
        assert not isinstance(COMMANDS[name], click.Group) or len(words) == 1, f"sanenv {line}"
        known = {
            flag for parameter in COMMANDS[name].params for flag in parameter.opts + parameter.secondary_opts
        }
        assert {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= known | {
            "--help"
        }, line


@EACH_PAGE
def test_commands_and_their_flags_exist(page):
    code = re.findall(r"(?s)```.*?```|`[^`]+`", PAGES[page])
    check_command_lines("\n".join(code))


def test_the_check_of_commands_can_fail():
    for line in ("sanenv test --no-such-flag", "sanenv cache clear", "sanenv tset"):
        with pytest.raises(AssertionError):
            check_command_lines(line)


@pytest.mark.parametrize("name", COMMANDS, ids=" ".join)
def test_help_has_a_true_example(name):
    example = COMMANDS[name].help.partition("Example")[2]
    assert f"sanenv {shlex.join(name)}" in example
    check_command_lines(example)


@EACH_PAGE
def test_toml_examples_load(page, tmp_path):
    for block in re.findall(r"(?s)```toml\n(.*?)```", PAGES[page]):
        is_settings = "[tool.sanenv" in block
        (tmp_path / ("pyproject.toml" if is_settings else "recipe.toml")).write_text(block)
        settings = load_settings(tmp_path, {} if is_settings else {"recipe": str(tmp_path / "recipe.toml")})
        assert resolve_profiles(settings, settings.load_recipe()).options


def anchors(path):
    prose = re.sub(r"(?s)```.*?```", "", path.read_text())
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"(?m)^#+ (.*)", prose)
    }


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("examples/*/README.md"))], ids=lambda path: str(path.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[^)#]+)", PAGES[ROOT / "README.md"].partition("## The manual")[2])
    assert {ROOT / name for name in listed} == set(PAGES) - {ROOT / "README.md"}


def test_the_architecture_page_names_every_package_and_check():
    named = set(re.findall(r"`(\w+)`", PAGES[ROOT / "docs/architecture.md"].partition("\n## ")[0]))
    packages = [*ROOT.glob("toolchain/*/__init__.py"), *ROOT.glob("toolchain/checks/*/__init__.py")]
    assert {path.parent.name for path in packages} <= named


def test_the_settings_defaults_are_the_codes(tmp_path):
    shown = dict(re.findall(r"(?m)^\| `([a-z-]+)` \| `?([^|`]*?)`? ?\| ", PAGES[ROOT / "docs/settings.md"]))
    values = load_settings(tmp_path).values
    for field, key in zip(values.__struct_fields__, values.__struct_encode_fields__, strict=True):
        default = getattr(values, field)
        if isinstance(default, bool):
            assert shown[key] == str(default).lower(), key
        elif isinstance(default, int | float):
            assert float(shown[key]) == default, key
        elif default and isinstance(default, str):
            assert shown[key] == default, key


def test_every_setting_recipe_key_and_profile_is_described(tmp_path):
    def keys_in_tables(name):
        return {
            key
            for cell in re.findall(r"(?m)^\| (.*?) \|", PAGES[ROOT / "docs" / name])
            for key in re.findall(r"`([^`]+)`", cell)
        }

    profiles = known_profiles(load_settings(tmp_path))
    assert keys_in_tables("settings.md") - {
        name for name in keys_in_tables("settings.md") if name.isupper()
    } == {
        *load_settings(tmp_path).values.__struct_encode_fields__,
        *profiles,
    }
    assert {key for key in keys_in_tables("ci.md") if not key.startswith(".")} == set(
        CiTable.__struct_encode_fields__
    )
    recipe_keys = {key for key, _, _ in resolved_values(load_recipe("asan"))}
    assert keys_in_tables("recipes.md") - set(SOURCES) == {
        "extend",
        *recipe_keys,
        *shipped_recipes(),
    }


def test_shell_completion():
    env = {"_SANENV_COMPLETE": "bash_complete", "COMP_WORDS": "sanenv test --recipe ts", "COMP_CWORD": "3"}
    assert sanenv(env=env).stdout.split() == ["plain,tsan", "plain,tsan-3.14"]


def transcript(page):
    """Each command in a page's console blocks, with the lines that it is shown to print."""
    for block in re.findall(r"(?s)```console\n(.*?)```", PAGES[ROOT / page]):
        for step in block.split("$ sanenv ")[1:]:
            command, *lines = step.splitlines()
            yield shlex.split(command), [line for line in lines if line != "..."]


def check_prints(run, shown):
    printed = iter(run.stdout.splitlines())
    for line in shown:
        assert line in printed, f"{line!r} is missing, or out of order, in {run}"
    if status := re.search(r"\(exit (\d)\)$", shown[-1]):
        assert run.status == int(status[1]), run


def test_the_examples_do_what_the_readme_says(tmp_path):
    assert Project(tmp_path / "correct", "examples/correct").test().status == 0
    ((command, shown),) = transcript("README.md")
    project = Project(tmp_path / "examples/misuse", "examples/misuse")
    assert project.test().status == 0
    check_prints(Outcome(sanenv(*command, cwd=tmp_path), project.folder / ".sanenv/last"), shown)


def test_the_examples_do_what_the_walk_says(tmp_path):
    project = Project(tmp_path, "examples/buggy")
    page = "docs/getting-started.md"
    steps = list(transcript(page))
    assert [command[0] for command, _ in steps] == ["test", "rerun", "test", "suppress", "test"]
    for command, shown in steps:
        if command[0] == "rerun":
            for old, new in re.findall(r"`([^`]+)` to `([^`]+)`", PAGES[ROOT / page]):
                project.edit("words.c", old, new)
        check_prints(project.sanenv(*command), shown)


def test_the_built_wheel_works_outside_the_checkout(tmp_path):
    uv = [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "build", "--out-dir", tmp_path, ROOT], check=True)  # by way of the sdist
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "tool"], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--python", tmp_path / "tool", *tmp_path.glob("*.whl")], check=True
    )
    project = Project(tmp_path / "project")
    command = [tmp_path / "tool/bin/sanenv", "test", "--", "-k", "test_overflow and not thread"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    run = Outcome(done, project.folder / ".sanenv/last")
    assert (run.status, run.tests_by_function()) == (1, {"overflow": {"test_overflow"}}), run
