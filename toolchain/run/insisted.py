"""The options that go on top of any that a command or a test sets for itself."""

from __future__ import annotations

from toolchain.recipe.profiles import Resolved

# The runtimes' defaults, or the interpreter's. Another value would lose reports, or make them unreadable.
_COMMON = {
    "suppressions": "",  # sanenv applies those files itself, so that it can count
    "log_exe_name": "0",
    "log_suffix": "",
    "abort_on_error": "0",
    "color": "never",
    "print_summary": "1",
    "symbolize": "1",
    "symbolize_vs_style": "0",
    "strip_path_prefix": "",
}
_OWN = {
    "asan": {"start_deactivated": "0", "poison_heap": "1"},
    "lsan": {"max_leaks": "0", "use_poisoned": "0", "use_unaligned": "0"},
    "ubsan": {"print_stacktrace": "1"},
    "tsan": {"report_bugs": "1"},
}


def insisted_options(managed: dict[str, dict[str, str]], profile: Resolved) -> dict[str, dict[str, str]]:
    depth = {option.name: option.value for option in profile.options if option.name == "malloc_context_size"}
    halting = {"halt_on_error": "1" if profile.halts_on_error else "0"}
    # The runtimes share these, and LSAN_OPTIONS and UBSAN_OPTIONS are read after ASAN_OPTIONS.
    shared = {"lsan": managed["asan"] | depth, "asan": depth | halting}
    return {tool: _COMMON | own | shared.get(tool, {}) | managed[tool] for tool, own in _OWN.items()}
