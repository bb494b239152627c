"""Looks for a packed toolchain in the folders and on the servers of the `stores` setting."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from toolchain.base.console import say, warn
from toolchain.base.download import NotThere, Unavailable, download, without_secrets
from toolchain.base.errors import ConfigError, SetupError
from toolchain.interpreter import store
from toolchain.interpreter.archive import SUFFIX, Refused, archive_name, decode_archive
from toolchain.interpreter.model import Plan
from toolchain.interpreter.packing import restore
from toolchain.interpreter.store_tokens import authorization, host_variable, is_remote

_RELEASE_API = re.compile(r"/repos/[^/]+/[^/]+/releases/(latest|tags/.+)$")
_ABSENT = {"HTTP 404", "HTTP 410"}
_DENIED = {"HTTP 401", "HTTP 403"}


class _Asset(msgspec.Struct, frozen=True):
    name: str
    url: str


class _Release(msgspec.Struct, frozen=True):
    assets: list[_Asset]


def restore_from_stores(plan: Plan, stores: Sequence[str]) -> bool:
    """For the holder of the key's lock. No failure here is final: the caller can build."""
    for place, shown in [(place, _shown(place)) for place in stores]:
        try:
            data = _from_server(place, plan, stores) if is_remote(place) else _from_folder(place, plan)
            restore(decode_archive(data), plan)
        except Unavailable as error:
            if isinstance(error, NotThere) and str(error) in _DENIED:
                warn(f"shared store {shown}: {error}; if it needs a token, set {host_variable(place)}")
            elif isinstance(error, NotThere) and str(error) in {*_ABSENT, ""}:
                say(f"shared store {shown} does not have toolchain {plan.key}")
            else:
                warn(f"shared store {shown}: {error}")
        except (Refused, SetupError) as error:
            warn(f"shared store {shown}: its archive was refused: {error}")
        else:
            say(f"took toolchain {plan.key} from shared store {shown}")
            return True
    say("no shared store gave this toolchain; building it instead")
    return False


def _shown(place: str) -> str:
    if "://" not in place or place.startswith("file://"):
        return place
    try:
        if is_remote(place) and urlsplit(place).hostname:
            return without_secrets(place)
    except ValueError:
        pass
    raise ConfigError(  # without the address, which may hold a password
        f"stores: the entry that starts with '{place.partition('://')[0]}://' is not usable",
        "Name a folder, or a whole http(s) address.",
    )


def _from_folder(place: str, plan: Plan) -> bytes:
    folder = Path(unquote(place.removeprefix("file://")) if place.startswith("file://") else place)
    try:
        for path in sorted(folder.iterdir()):
            if path.name.endswith(f"-{plan.key}{SUFFIX}"):
                return path.read_bytes()
    except OSError as error:
        raise Unavailable(error.strerror) from error
    raise NotThere


def _from_server(place: str, plan: Plan, stores: Sequence[str]) -> bytes:
    parts, headers = urlsplit(place), authorization(place, stores)
    if _RELEASE_API.search(parts.path):
        return _from_release(place, plan, headers)
    # A recipe that changes nothing in the binary can use the archive of one that it extends.
    recipes = [Path(file).stem for file in reversed(plan.recipe.files) if file.lower().endswith(".toml")]
    manifest, failure = store.describe(plan), NotThere()
    for name in dict.fromkeys(archive_name(manifest, recipe) for recipe in [plan.recipe.name, *recipes]):
        try:
            return _get(parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl(), headers)
        except NotThere as error:
            failure = error
    raise failure


def _from_release(api: str, plan: Plan, headers: Mapping[str, str]) -> bytes:
    """The assets of a private GitHub release are served only through the API."""
    try:
        assets = msgspec.json.decode(_get(api, headers), type=_Release).assets
    except msgspec.DecodeError as error:
        raise Unavailable("its answer does not describe a release") from error
    for asset in assets:
        if asset.name.endswith(f"-{plan.key}{SUFFIX}"):
            same_server = asset.url.startswith("{}://{}/".format(*urlsplit(api)[:2]))
            return _get(asset.url, {**(headers if same_server else {}), "Accept": "application/octet-stream"})
    raise NotThere


def _get(url: str, headers: Mapping[str, str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        try:
            download(url, Path(folder, "answer"), headers=headers)
        except ValueError:  # its text holds the address
            raise Unavailable("it leads to an address that is not valid") from None
        return Path(folder, "answer").read_bytes()
