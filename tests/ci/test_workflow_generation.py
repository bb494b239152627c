import json
import re
import subprocess
import sys

import pytest
import yaml
from ci_support import ADDRESS, write_project
from stand_in_runner import entries, fill, jobs_of
from support import ROOT, need, sanenv

from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.ci.config import load_ci_table
from toolchain.ci.initialise import initialise
from toolchain.ci.installation import origin_from
from toolchain.ci.matrix import expand_matrix

AWKWARD = "--label \"a: 'b'\" ${{ secrets.X }} $(id) #\n\u2028é😀"
EVERYTHING = f"""
[tool.sanenv.ci]
install = "{ADDRESS}"
recipes = ["asan", "preload", "ci/our recipe.toml"]
architectures = ["x64", "ARM64"]
runners = {{ aarch64 = ["self-hosted", "linux"] }}
exclude = [{{ recipe = "preload", architecture = "aarch64" }}]
branches = ["trunk", "release/**"]
packages = ["libfoo-dev"]
merge-requests = false
races = true
[[tool.sanenv.ci.include]]
recipe = "tsan"
architecture = "x86_64"
shards = 3
container = {{ image = "debian:12", volumes = ["/a b:/c"], options = {json.dumps(AWKWARD, ensure_ascii=False)} }}
"""


def init(project, *services, force=False, check=False, **flags):
    return initialise(load_settings(project), flags, services, force=force, check=check)


def read(path):
    return yaml.safe_load(path.read_text("utf-8"))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A plain project at the root, and one with every setting in an awkward folder."""
    root = write_project(tmp_path_factory.mktemp("repository"))
    (root / ".gitmodules").touch()
    project = write_project(root / "py ${{ x }} [1]", EVERYTHING, root)
    (project / "ci").mkdir()
    (project / "ci/our recipe.toml").write_text(
        'extend = "asan"\n[python]\nversion = { file = "../../pin" }\n'
    )
    (root / "pin").write_text("3.13.5\n")
    for folder in (root, project):
        init(folder, "github", "gitlab")
    return root


def test_workflows_and_the_manuals_job_pass_actionlint(repository, tmp_path):
    need("shellcheck")
    manual = repository / ".github/workflows/manual.yaml"
    manual.write_text(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1])
    done = subprocess.run([need("actionlint")], cwd=repository, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_actions_own_steps_pass_actionlint_and_the_script_shellcheck(tmp_path):
    """actionlint does not look into an action's steps, so it gets them as a reusable workflow."""
    action = read(ROOT / "ci/action.yml")
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    outputs = {name: spec["value"] for name, spec in action["outputs"].items()}
    job = {"runs-on": "ubuntu-24.04", "outputs": outputs, "steps": action["runs"]["steps"]}
    (tmp_path / "as.yml").write_text(
        yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})
    )
    for command in ([need("actionlint"), "as.yml"], [need("shellcheck"), ROOT / "ci/bootstrap.sh"]):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(
    ("schema", "pattern", "count"),
    [
        ("gitlab-ci", ".gitlab/*.yml", 2),
        ("gitlab-ci", ".gitlab-ci.yml", 1),
        ("github-workflows", ".github/workflows/*.yml", 6),
        ("github-actions", ".github/actions/*/action.yml", 1),
    ],
)
def test_files_pass_their_services_schema(repository, schema, pattern, count):
    files = list(repository.glob(pattern))
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}", *files]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (len(files), done.returncode) == (count, 0), done.stdout


def test_users_text_stays_text(repository):
    test = read(repository / ".github/workflows/sanenv-py-x-1.yml")["jobs"]["test"]
    container = test["strategy"]["matrix"]["include"][-1]["container"]
    assert fill(container["options"], {}) == f"--cap-add=SYS_PTRACE {AWKWARD}"
    assert container["volumes"] == ["/a b:/c"]
    assert fill(test["defaults"]["run"]["working-directory"], {}) == "py ${{ x }} [1]"
    assert test["steps"][1]["with"]["submodules"] == "recursive"


def test_release_workflow_follows_pins_and_writes_nothing_for_pull_requests(repository):
    workflow = read(repository / ".github/workflows/sanenv-py-x-1-toolchains.yml")
    triggers, (pack, publish) = workflow[True], workflow["jobs"].values()  # YAML 1.1 reads `on` as true
    assert {"pin", "py * x * *1*/ci/our recipe.toml"} <= set(triggers["push"]["paths"])
    assert triggers["release"] == {"types": ["published"]} and "workflow_dispatch" in triggers
    assert "preload" not in str(pack["strategy"])
    assert workflow["permissions"] == {"contents": "read"} and "permissions" not in pack
    uploads = [step for step in pack["steps"] if "upload" in step.get("uses", "")]
    assert uploads and all(
        "github.event_name != 'pull_request'" in part["if"] for part in [publish, *uploads]
    )


def test_only_pull_requests_share_a_concurrency_group(repository):
    group = read(repository / ".github/workflows/sanenv.yml")["concurrency"]["group"]

    def groups(event):
        return {fill(group, {"github": {"event": event, "run_id": run}}) for run in (1, 2)}

    assert (len(groups({"pull_request": {"number": 9}})), len(groups({}))) == (1, 2)


def test_matrix_is_the_product_less_exclude_plus_include(repository):
    done = sanenv("ci", "matrix", "--format", "github", cwd=next(repository.glob("py *")))
    entries = json.loads(done.stdout.removeprefix("matrix="))["include"]
    own = ["self-hosted", "linux"]
    assert [(e["recipe"], e["architecture"], e["runner"], e["shard"]) for e in entries] == [
        ("asan", "x86_64", "ubuntu-24.04", 1),
        ("asan", "aarch64", own, 1),
        ("preload", "x86_64", "ubuntu-24.04", 1),
        ("./ci/our recipe.toml", "x86_64", "ubuntu-24.04", 1),
        ("./ci/our recipe.toml", "aarch64", own, 1),
        *(("tsan", "x86_64", "ubuntu-24.04", shard) for shard in (1, 2, 3)),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shard = 2", "unknown key 'ci.shard'"),
        ("shards = 0", "ci.shards"),
        ('recipes = ["asam"]', "ci.recipes: unknown recipe"),
        ('architectures = ["sparc"]', "ci.architectures: unknown architecture"),
        ("runners = 3", "ci.runners"),
        ('container = { options = "-v" }', "ci.container has no image"),
        ('include = [{ recipie = "tsan" }]', r"ci.include\[0\].recipie"),
        ("include = [{ shards = 2 }]", "selects nothing"),
        ('exclude = [{ recipe = "tsan" }]', "matches no entry"),
        ('exclude = [{ recipe = "asan" }]', "would check nothing"),
        ('packages = ["--purge"]', "ci.packages"),
    ],
)
def test_wrong_settings_name_their_file_and_key(tmp_path, line, message):
    settings = load_settings(write_project(tmp_path, f"[tool.sanenv.ci]\n{line}\n"))
    with pytest.raises(ConfigError, match=f"pyproject.toml.*{message}") as caught:
        expand_matrix(load_ci_table(settings), settings)
    assert caught.value.remedy


def test_edited_files_are_replaced_only_when_asked_and_never_lost(tmp_path):
    project = write_project(tmp_path)
    tests, release = (project / f".github/workflows/sanenv{end}.yml" for end in ("", "-toolchains"))
    assert init(project, check=True) == 1 and not tests.exists()
    assert init(project) == init(project) == init(project, check=True) == 0
    assert read(tests)[True]["push"]["branches"] == ["trunk"]
    tests.write_text(mine := tests.read_text() + "# mine\n")
    release.write_bytes(release.read_bytes().replace(b"\n", b"\r\n"))  # git's doing, not an edit

    with pytest.raises(ConfigError, match=r"edits: \.github/workflows/sanenv\.yml$"):
        init(project, recipes=("tsan",))
    assert tests.read_text() == mine and "tsan" in release.read_text()

    init(project, recipes=("tsan",), force=True)
    assert "tsan" in tests.read_text() and tests.with_suffix(".yml.orig").read_text() == mine


def written(project):
    return "".join(file.read_text() for file in sorted(project.glob(".git??*/**/*.yml")))


@pytest.mark.quick
@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_new_workflows_go_deeper_and_those_that_are_there_stay_as_they_are(tmp_path, service):
    new, plain = (write_project(tmp_path / name) for name in ("new", "plain"))
    init(new, service)
    assert "--since " in written(new) and "--deep --misuse --fuzz 600" in written(new)
    assert "--races" not in written(new)

    init(plain, service, since=False, nightly=False)
    assert init(plain, service, check=True) == 0 and "--deep" not in written(plain)
    init(plain, service, races=True)
    assert init(plain, service, check=True) == 0
    assert "--races" in written(plain) and "--deep" not in written(plain)


@pytest.mark.quick
def test_each_recipe_gets_the_checks_that_it_can_run(tmp_path):
    init(write_project(tmp_path), "github", recipes=("tsan", "asan-3.14"))
    (test, _), nightly = (jobs_of(tmp_path, name).values() for name in ("sanenv.yml", "*-nightly.yml"))
    assert [entry["checks"] for entry in entries(test)] == ["", "--deep --misuse"]
    assert [entries(job)[0]["recipe"] for job in nightly if "needs" not in job] == ["asan-3.14", "asan-clang"]


@pytest.mark.quick
@pytest.mark.parametrize(
    "line", ['pull-request-checks = ["races"]', 'schedule = "daily"', "fuzz-seconds = -1"]
)
def test_wrong_checks_are_refused_before_anything_is_written(tmp_path, line):
    with pytest.raises(ConfigError, match=f"pyproject.toml.*ci.{line.split()[0]}"):
        init(write_project(tmp_path, f"[tool.sanenv.ci]\n{line}\n"))
    assert not (tmp_path / ".github").exists()


def test_a_users_gitlab_pipeline_is_left_alone(tmp_path, capsys):
    (write_project(tmp_path) / ".gitlab-ci.yml").write_text("lint: {script: [make]}\n")
    init(tmp_path, force=True)
    assert (tmp_path / ".gitlab-ci.yml").read_text() == "lint: {script: [make]}\n"
    assert 'local: ".gitlab/sanenv.yml"' in capsys.readouterr().err and not (tmp_path / ".github").exists()


@pytest.mark.parametrize(
    "source", ["sanenv", "sanenv==0.1.0", "tests", "https://me:pw@example.invalid/s.whl"]
)
def test_sanenv_is_never_installed_by_name_nor_with_a_written_password(tmp_path, source):
    with pytest.raises(ConfigError, match="--install"):
        init(write_project(tmp_path), install=source)
    assert not (tmp_path / ".github").exists()


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"url": "file:///somewhere", "dir_info": {}}, ""),
        (
            {
                "url": "https://me:pw@example.invalid/tools/sanenv",
                "vcs_info": {"vcs": "git", "commit_id": "0123abc"},
            },
            ADDRESS,
        ),
        (
            {"url": "https://example.invalid/s.whl", "archive_info": {"hashes": {"sha256": "ab"}}},
            "https://example.invalid/s.whl#sha256=ab",
        ),
    ],
)
def test_default_source_is_where_this_sanenv_came_from(record, source):
    assert origin_from(json.dumps(record)) == source


RULE = '- if: $CI_PIPELINE_SOURCE == "merge_request_event"'


@pytest.mark.quick
@pytest.mark.parametrize(
    ("pipeline", "joins"),
    [
        (None, True),
        (f"workflow:\n  rules:\n    {RULE}\n    - if: $CI_COMMIT_TAG\n      when: never\n", True),
        ("workflow:\n  rules:\n    - if: $CI_MERGE_REQUEST_IID\n", True),
        ("unit: {script: [make]}\n", False),
        (f"workflow:\n  rules:\n    {RULE}\n      when: never\n    - when: always\n", False),
        (f"workflow:\n  rules:\n    # {RULE}\n    - if: $CI_MERGE_REQUEST_ID == null\n", False),
        (f"workflow:\n  name: a\nlint:\n  rules:\n    {RULE}\n", False),
    ],
    ids=range(7),
)
def test_gitlab_jobs_never_start_a_merge_request_pipeline_of_their_own(tmp_path, pipeline, joins):
    write_project(tmp_path)
    if pipeline:
        (tmp_path / ".gitlab-ci.yml").write_text(pipeline)
    assert init(tmp_path, "gitlab") == init(tmp_path, "gitlab", check=True) == 0
    jobs = read(tmp_path / ".gitlab/sanenv.yml")
    test, report, pack = (
        [rule["if"] for rule in jobs[f".sanenv-{kind}"]["rules"]] for kind in ("test", "report", "pack")
    )
    assert test == report and ("merge_request_event" in str([*test, *pack])) == joins
    assert ("!= $CI_DEFAULT_BRANCH" in str(test)) != joins and "!= $CI_DEFAULT_BRANCH" not in str(pack)


@pytest.mark.quick
@pytest.mark.parametrize(("flags", "publishes"), [((), True), (("--no-release",), False)])
def test_publishing_is_announced_and_can_be_declined(tmp_path, flags, publishes):
    done = sanenv("ci", "init", "--service=github", "--service=gitlab", *flags, cwd=write_project(tmp_path))
    assert (done.returncode, "will publish" in done.stderr and "--no-release" in done.stderr) == (
        0,
        publishes,
    )
    assert (
        any("sanenv-toolchains" in file.read_text() for file in tmp_path.glob(".git??*/**/*.yml"))
        == publishes
    )
