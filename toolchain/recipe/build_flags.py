"""CPython's configure options and compiler flags: those that a recipe implies, then those that it lists."""

from __future__ import annotations

from toolchain.recipe.model import Recipe

_FREE_LIST_SWITCH = (3, 11)  # the first with --without-freelists; before it, each list has a macro
_NO_FREE_LISTS = (
    *(f"-DPy{name}_MAXFREELIST=0" for name in ("Float", "List", "Dict")),
    *("-DPyTuple_MAXSAVESIZE=1", "-DPyTuple_MAXFREELIST=1"),  # the empty tuple lives there
)


def configure_options(recipe: Recipe) -> list[str]:
    python = recipe.python
    implied = {
        f"--with-{recipe.runtime}-sanitizer": True,
        "--enable-shared": python.shared,
        "--disable-shared": not python.shared,
        "--without-freelists": not recipe.has_free_lists and python.series >= _FREE_LIST_SWITCH,
        "--disable-gil": python.free_threaded,
        "--with-pydebug": python.debug,
        # 3.15 still brings its own, but no longer falls back on it; Debian packages none.
        "--without-system-libmpdec": python.series == (3, 15),
    }
    return [*(option for option, applies in implied.items() if applies), *recipe.build.configure]


def compile_flags(recipe: Recipe, family: str) -> list[str]:
    by_macro = not recipe.has_free_lists and recipe.python.series < _FREE_LIST_SWITCH
    implied = [*recipe.needs.interpreter_flags.get(family, ()), *(_NO_FREE_LISTS if by_macro else ())]
    return [*implied, *recipe.build.cflags]
