"""Lets releases of CPython from before OpenSSL 4 build against it. With an older one, ssl behaves as before."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

_HEADER = Path(__file__).with_name("native") / "openssl4.h"
# Fields of ASN1_STRING, which is opaque now, and the functions that have given them since OpenSSL 1.1.
_ACCESSORS = {b"length": b"ASN1_STRING_length", b"data": b"ASN1_STRING_get0_data"}


def adapt_ssl_module(source: Path) -> None:
    module = source / "Modules" / "_ssl.c"
    code = module.read_bytes() if module.is_file() else b""
    if first := re.search(rb'(?m)^#include ["<]openssl/', code):
        shutil.copyfile(_HEADER, module.with_name(_HEADER.name))
        before, after = code[: first.start()], code[first.start() :]
        after = re.sub(
            rb"\b(name->d\.ip|uri)->(length|data)\b", lambda use: _ACCESSORS[use[2]] + b"(%s)" % use[1], after
        )
        include = b'#include "%s"\n#line %d\n' % (_HEADER.name.encode(), before.count(b"\n") + 1)
        module.write_bytes(before + include + after)
