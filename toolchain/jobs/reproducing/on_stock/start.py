"""Runs in the stock interpreter, in an empty folder: contains the process, then runs the script from stdin.

Its arguments are the folder of the module `_containment`, and "optional" if the script is to run even uncontained.
"""

import os
import resource
import sys

READY = "sanenv: the script begins"
_SECONDS, _MEGABYTES, _LARGEST_FILE = 60, 4096, 1 << 30


def main() -> None:
    text = sys.stdin.buffer.read()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path.insert(0, sys.argv[1])
    containment = __import__("_containment")
    del sys.path[0]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, _LARGEST_FILE))
    containment.start_limits(_MEGABYTES)
    for restrict in (
        lambda: containment.restrict_files([os.getcwdb(), os.fsencode(os.devnull)]),
        containment.restrict_system_calls,
    ):
        try:
            restrict()
        except OSError:
            if sys.argv[2:] != ["optional"]:
                raise
    print(READY, flush=True)
    containment.allow_seconds(_SECONDS)
    module = sys.modules["__main__"] = type(sys)("__main__")
    exec(compile(text, "script.py", "exec"), vars(module))


if __name__ == "__main__":
    main()
