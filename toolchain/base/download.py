"""Downloads that are verified before they get their name."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit, urlunsplit

from toolchain.base.console import step

CONNECT_SECONDS = 4
ATTEMPTS = 3
MAX_BYTES = 4 << 30

T = TypeVar("T")


class Unavailable(Exception):
    """This place does not have the right bytes; another might."""


class NotThere(Unavailable):
    """The server answered, and has no such file."""


class Transient(Unavailable):
    """Asking again may help."""


def retrying(attempt: Callable[[], T]) -> T:
    for number in range(1, ATTEMPTS):
        with suppress(Transient):
            return attempt()
        time.sleep(0.3 * number)
    return attempt()


def connection_failure(reason: str, started: float) -> Unavailable:
    """Only one that came quickly is tried again, so that a place out of reach costs seconds."""
    return (Transient if time.monotonic() - started < CONNECT_SECONDS / 2 else Unavailable)(reason)


def without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


def download(
    url: str, target: Path, sha256: Collection[str] = (), headers: Mapping[str, str] | None = None
) -> str:
    """Fetch `url` to `target` and return its hash, which must be among `sha256` if any is given.

    Proxies come from the usual variables. An Authorization header does not follow a redirect to another host.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        digest = retrying(lambda: _fetch(url, partial, headers or {}))
        if sha256 and digest not in sha256:
            raise Unavailable(f"wrong checksum: got {digest}")
        partial.replace(target)
        return digest
    finally:
        partial.unlink(missing_ok=True)


def _fetch(url: str, partial: Path, headers: Mapping[str, str]) -> str:
    import requests
    from urllib3.exceptions import HTTPError, ReadTimeoutError

    stall_seconds = float(os.environ.get("SANENV_NETWORK_TIMEOUT", "15"))
    # A server that calls a .tgz "gzip-encoded" must not get it unpacked on the way.
    plain = {"Accept-Encoding": "identity", **headers}
    started = time.monotonic()
    try:
        response = requests.get(url, headers=plain, stream=True, timeout=(CONNECT_SECONDS, stall_seconds))
    # An exception's text holds the full address, which may hold a token.
    except requests.Timeout as error:
        raise Unavailable(f"no answer in time ({type(error).__name__})") from None
    except requests.ConnectionError as error:
        raise connection_failure(f"cannot be reached ({type(error).__name__})", started) from None
    except requests.RequestException as error:
        raise Unavailable(f"cannot be reached ({type(error).__name__})") from None
    with response:
        if response.status_code != 200:
            retry = response.status_code >= 500 or response.status_code == 429
            raise (Transient if retry else NotThere)(f"HTTP {response.status_code}")
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdigit() else 0
        name = Path(urlsplit(url).path).name
        digest, size = hashlib.sha256(), 0
        with partial.open("wb") as stream, step(f"downloading {name}") as update:
            try:
                for block in response.raw.stream(1 << 16, decode_content=False):
                    size += stream.write(block)
                    digest.update(block)
                    if size > MAX_BYTES:
                        raise Unavailable(f"larger than {MAX_BYTES >> 30} GB")
                    if total > 1 << 20:
                        update(f"{total / 1e6:.0f} MB", size / total)
            except ReadTimeoutError:
                raise Unavailable(f"stalled after {size} bytes") from None
            except HTTPError:
                raise Transient(f"cut off after {size} bytes") from None
            if size < total:
                raise Transient(f"cut off after {size} bytes")
    return digest.hexdigest()
