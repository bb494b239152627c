"""Harnesses as a maintainer would write them for Atheris. fuzzing.py runs them beside `sanenv test --fuzz`.

python benchmarks/atheris_harness.py PACKAGE CORPUS [LIBFUZZER_OPTION...]
"""

import sys
from importlib import import_module


def harness_for(name: str):
    package = import_module(name)

    def ujson(data: bytes) -> None:
        try:  # noqa: SIM105  # suppress() would take a good part of the time
            package.loads(data)
        except Exception:
            pass

    def msgpack(data: bytes) -> None:
        try:  # noqa: SIM105
            package.unpackb(data)
        except Exception:
            pass

    def hiredis(data: bytes) -> None:
        reader = package.Reader()
        reader.feed(data)
        try:  # noqa: SIM105
            reader.gets()
        except Exception:
            pass

    return {"ujson": ujson, "msgpack": msgpack, "hiredis": hiredis}[name]


if __name__ == "__main__":
    import atheris

    atheris.Setup([sys.argv[0], *sys.argv[2:]], harness_for(sys.argv[1]))
    atheris.Fuzz()
