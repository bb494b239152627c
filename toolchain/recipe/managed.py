"""The runtime options that sanenv itself sets, over any profile."""

from __future__ import annotations

SANITIZER_STATUS = 86


def managed_options(symbolizer: str | None, folder: str, leaks: bool) -> dict[str, dict[str, str]]:
    shared = {
        "log_path": f"{folder}/logs/runtime",
        **({"external_symbolizer_path": symbolizer} if symbolizer else {}),
    }
    address = {"exitcode": str(SANITIZER_STATUS), **({} if leaks else {"detect_leaks": "0"})}
    return {
        "asan": shared | address,
        "lsan": {"report_objects": "1"},
        "ubsan": shared,
        "tsan": shared | {"exitcode": "0"},
    }
