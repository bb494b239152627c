import json

import pytest
from ci_support import serving
from support import sanenv

from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.interpreter import store
from toolchain.interpreter.plan import plan_interpreter
from toolchain.interpreter.shared_stores import restore_from_stores
from toolchain.interpreter.store_tokens import authorization


@pytest.fixture
def plan_for(tmp_path, monkeypatch, archive):
    monkeypatch.setenv("SANENV_HOME", str(tmp_path / "home"))

    def plan(**flags):
        settings = load_settings(tmp_path, flags)
        return plan_interpreter(settings.load_recipe(), settings)

    return plan


def test_token_reaches_its_host_but_not_the_one_it_redirects_to(archive, tmp_path):
    with (
        serving(lambda _: archive.read_bytes(), "127.0.0.2") as (assets, at_assets),
        serving(lambda path: f"{assets}{path}") as (front, at_front),
    ):
        env = {"SANENV_HOME": str(tmp_path), "SANENV_STORES": f"{front}/v1/?sig=query-secret"}
        done = sanenv("build", env=env | {"SANENV_STORE_TOKEN": "header-secret\n"}, cwd=tmp_path)
    assert done.returncode == 0 and "took toolchain" in done.stderr and "building" not in done.stderr
    assert [(path, headers["Authorization"]) for path, headers in at_front] == [
        (f"/v1/{archive.name}?sig=query-secret", "Bearer header-secret")
    ]
    assert [headers["Authorization"] for _, headers in at_assets] == [None]
    assert "secret" not in done.stdout + done.stderr


def test_every_kind_of_failure_is_said_and_leads_on_to_a_build(plan_for, archive, tmp_path, capsys):
    plan = plan_for()
    answers = {"absent": 404, "private": 401, "down": 503, "login": b"<html>", "astray": "http://[secret"}
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut" / archive.name).write_bytes(archive.read_bytes()[:1000])
    with serving(lambda path: answers[path.split("/")[1]]) as (server, _):
        with serving(lambda _: 404) as (closed, _):
            pass
        places = [*(f"{server}/{name}" for name in answers), closed.replace("//", "//me:secret@")]
        places += [str(tmp_path / "unmounted"), str(tmp_path), str(tmp_path / "cut")]
        assert not restore_from_stores(plan, places)
    said = capsys.readouterr().err
    lines = [line for line in said.splitlines() if "shared store" in line]
    expected = ["does not have", "SANENV_STORE_TOKEN_127_0_0_1", "HTTP 503", "refused", "not valid"]
    expected += ["cannot be reached", "No such file", "does not have", "cut off", "building it instead"]
    assert all(words in line for words, line in zip(expected, lines, strict=True)), said
    assert "secret" not in said and not store.prefix_of(plan.key).exists()


def test_archive_under_another_keys_name_is_refused(plan_for, archive, tmp_path, capsys):
    (tmp_path / "other.toml").write_text('extend = "asan"\n[build]\ncflags = ["-DOTHER"]\n')
    plan = plan_for(recipe=str(tmp_path / "other.toml"))
    (tmp_path / f"sanenv-other-{plan.key}.tar.zst").symlink_to(archive)
    assert not restore_from_stores(plan, [str(tmp_path)])
    assert "another toolchain than its name says" in capsys.readouterr().err


def test_recipe_with_the_same_binary_uses_its_parents_archive(plan_for, archive, tmp_path):
    (tmp_path / "ours.toml").write_text('extend = "asan"\n[extensions]\ncflags = ["-DOURS"]\n')
    plan = plan_for(recipe=str(tmp_path / "ours.toml"))
    with serving(lambda path: archive.read_bytes() if path == f"/{archive.name}" else 404) as (server, _):
        assert restore_from_stores(plan, [server])
    assert store.damage(store.prefix_of(plan.key)) is None


def test_private_release_is_read_through_the_api(plan_for, archive, monkeypatch):
    def answer(path):
        names = "wheel.whl", f"{archive.name}.sha256", archive.name
        assets = [{"name": name, "url": f"{api}/assets/{index}"} for index, name in enumerate(names)]
        return archive.read_bytes() if path == "/assets/2" else json.dumps({"assets": assets}).encode()

    with serving(answer) as (api, seen):
        monkeypatch.setenv("GITHUB_API_URL", api)
        monkeypatch.setenv("GITHUB_TOKEN", "t")
        assert restore_from_stores(plan_for(), [f"{api}/repos/owner/shelf/releases/tags/sanenv-toolchains"])
    assert (seen[1][1]["Authorization"], seen[1][1]["Accept"]) == ("Bearer t", "application/octet-stream")


def test_each_token_is_for_one_host(monkeypatch, capsys):
    first, second, third, api = (f"https://{name}.invalid/x" for name in ("first", "se-cond", "third", "api"))
    monkeypatch.setenv("SANENV_STORE_TOKEN", "general")
    monkeypatch.setenv("SANENV_STORE_TOKEN_SE_COND_INVALID", "own")
    monkeypatch.setenv("GITHUB_TOKEN", "service")
    monkeypatch.setenv("GITHUB_API_URL", api)
    stores = ["/folder", first, second, third, api]
    sent = [authorization(url, stores).get("Authorization") for url in stores[1:]]
    assert sent == ["Bearer general", "Bearer own", None, "Bearer service"]
    assert authorization("http://first.invalid/x", stores) == {}
    assert "plain HTTP" in capsys.readouterr().err


@pytest.mark.parametrize("place", ["s3://me:secret@bucket", "https://", "http://[secret"])
def test_unusable_store_is_a_configuration_error(plan_for, place):
    with pytest.raises(ConfigError, match="stores") as caught:
        restore_from_stores(plan_for(), [place])
    assert "secret" not in str(caught.value)
