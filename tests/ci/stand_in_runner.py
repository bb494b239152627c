"""Runs a workflow's shell steps as GitHub's runner would, with folders for its caches and artifacts."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w.-]+(?:\(\))?|&&|\|\||[=!]=|!")
_EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "==": "==", "!=": "!="}


def evaluate(expression, context):
    def translate(match):
        word = match[0]
        if word in _OPERATORS:
            return _OPERATORS[word]
        if word.startswith("'"):
            return repr(word[1:-1].replace("''", "'"))
        value = context
        for name in word.split("."):
            value = value.get(name, "") if isinstance(value, dict) else ""
        return repr(value)

    return eval(_TOKEN.sub(translate, expression).strip())


def fill(value, context):
    if isinstance(value, bool):
        return str(value).lower()
    return _EXPRESSION.sub(lambda match: str(evaluate(match[1], context)), str(value))


def read_assignments(path):
    found = re.findall(r"(?ms)^([\w-]+)(?:=([^\n]*)|<<(\S+)\n(.*?)\n\3)$", path.read_text())
    return {name: line or block for name, line, _, block in found}


class Service:
    """What outlives a job. Each job starts on an empty machine at the same path, as a hosted one does."""

    def __init__(self, folder, repository, env, github, store=None):
        self.repository, self.env, self.github = repository, env, github
        self.machine, self.artifacts, self.caches = (
            folder / "machine",
            folder / "artifacts",
            folder / "caches",
        )
        self.store = store or self.machine / "store"

    def run(self, definition, matrix=None, before=None):
        shutil.rmtree(self.machine, ignore_errors=True)
        job = Job(
            self, matrix or {}, definition.get("defaults", {}).get("run", {}).get("working-directory", ".")
        )
        if before:
            before()
        job.passed = job.run_steps(definition["steps"], {}, {})[0]
        return job


class Job:
    def __init__(self, service, matrix, directory):
        self.service, self.matrix, self.directory = service, matrix, directory
        self.workspace, self.temp = service.machine / "work space", service.machine / "temp"
        self.workspace.mkdir(parents=True)
        self.temp.mkdir()
        self.summary = self.temp / "summary"
        self.log, self.statuses, self.saved, self.sarif = "", [], [], None
        self.env = {
            **os.environ,
            **service.env,
            "GITHUB_ACTIONS": "true",
            "GITHUB_WORKSPACE": str(self.workspace),
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "RUNNER_TEMP": str(self.temp),
            "SANENV_HOME": str(service.store),
        }

    def run_steps(self, steps, inputs, env):
        passed, done = True, {}
        for step in steps:
            context = {"github": self.service.github, "matrix": self.matrix, "inputs": inputs, "steps": done}
            context |= {"cancelled()": False, "failure()": not passed}
            condition = step.get("if", "'always'").removeprefix("${{").removesuffix("}}")
            if (passed or "()" in condition) and evaluate(condition, context):
                own = env | {name: fill(value, context) for name, value in step.get("env", {}).items()}
                ok, outputs = self._step(step, context, own)
                done[step.get("id")] = {"outcome": "success" if ok else "failure", "outputs": outputs}
                passed &= ok
        return passed, done

    def _step(self, step, context, env):
        if "run" in step:
            assert "${{" not in step["run"], "expressions belong in env, where they stay text"
            return self._shell(step["run"], fill(step.get("working-directory", self.directory), context), env)
        given = {name: fill(value, context) for name, value in step.get("with", {}).items()}
        if step["uses"].startswith("./"):
            return self._composite(self.workspace / step["uses"], given, context, env)
        action = re.sub(r"\W", "_", step["uses"].partition("@")[0].partition("/")[2])
        return True, getattr(self, f"_{action}")(defaultdict(str, given)) or {}

    def _composite(self, folder, given, context, env):
        action = yaml.safe_load((folder / "action.yml").read_text())
        inputs = {name: fill(spec["default"], context) for name, spec in action["inputs"].items()} | given
        passed, done = self.run_steps(
            action["runs"]["steps"], inputs, env | {"GITHUB_ACTION_PATH": str(folder)}
        )
        return passed, {
            name: fill(spec["value"], {"steps": done}) for name, spec in action["outputs"].items()
        }

    def _shell(self, script, directory, env):
        folder = Path(tempfile.mkdtemp(dir=self.temp))
        files = {name: folder / name for name in ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT")}
        for path in files.values():
            path.touch()
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            env=self.env | env | {name: str(path) for name, path in files.items()},
            cwd=self.workspace / directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        self.statuses.append(done.returncode)
        self.env |= read_assignments(files["GITHUB_ENV"])
        self.env["PATH"] = ":".join(
            [*reversed(files["GITHUB_PATH"].read_text().splitlines()), self.env["PATH"]]
        )
        return done.returncode == 0, read_assignments(files["GITHUB_OUTPUT"])

    def _checkout(self, _given):
        shutil.copytree(
            self.service.repository, self.workspace, dirs_exist_ok=True, copy_function=shutil.copy
        )

    def _cache_restore(self, given):
        for key in [given["key"], *given["restore-keys"].splitlines()]:
            for entry in self.service.caches.glob(f"{key}*"):
                shutil.copytree(entry, self.service.machine, symlinks=True, dirs_exist_ok=True)
                return {"cache-hit": str(entry.name == given["key"]).lower()}
        return {}

    def _cache_save(self, given):
        entry = self.service.caches / given["key"]
        entry.mkdir(parents=True)  # entries cannot be replaced
        self.saved.append(given["key"].split("-")[2])
        for path in (self.workspace / line for line in given["path"].splitlines()):
            if path.exists() and path.is_relative_to(self.service.machine):
                shutil.copytree(path, entry / path.relative_to(self.service.machine), symlinks=True)

    def _upload_artifact(self, given):
        target = self.service.artifacts / given["name"]
        shutil.rmtree(target, ignore_errors=True)
        if "\n" not in given["path"]:
            shutil.copytree(self.workspace / given["path"], target, ignore=shutil.ignore_patterns(".*"))

    def _download_artifact(self, given):
        found = list(self.service.artifacts.glob(given["pattern"]))
        for artifact in found:
            apart = len(found) > 1 and given["merge-multiple"] != "true"
            target = self.workspace / given["path"] / (artifact.name if apart else "")
            shutil.copytree(artifact, target, dirs_exist_ok=True)

    def _codeql_action_upload_sarif(self, given):
        self.sarif = (self.workspace / given["sarif_file"]).read_text()


def jobs_of(repository, pattern):
    return yaml.safe_load(next(repository.glob(f".github/workflows/{pattern}")).read_text())["jobs"]


def entries(job):
    return job["strategy"]["matrix"]["include"]


def run_gitlab_job(pipeline, kind, given):
    job = next(
        job for name, job in pipeline.items() if f"-{kind}-" in f"{name}-" and not name.startswith(".")
    )
    while parent := pipeline.get(job.get("extends")):
        variables = parent.get("variables", {}) | job["variables"]
        job = parent | job | {"variables": variables, "extends": parent.get("extends")}
    env = os.environ | given
    source = f'== "{given.get("CI_PIPELINE_SOURCE")}"'
    rule = next((rule for rule in job["rules"] if source in rule["if"]), {})
    for name, value in (job["variables"] | rule.get("variables", {})).items():
        env[name] = re.sub(r"\$(\$|\w+)", lambda match: env.get(match[1], "$" * (match[1] == "$")), value)
    script = "\n".join([*job["before_script"], *job["script"]])
    folder = Path(given["CI_PROJECT_DIR"])
    return subprocess.run(
        ["bash", "-ec", script], env=env | given, cwd=folder, capture_output=True, text=True
    )
