"""`--fuzz`: libFuzzer varies the bytes and the text that the tests passed to native code."""

from toolchain.checks.calls import summary_rows
from toolchain.checks.model import Check
from toolchain.recipe.check_options import Option

FUZZ = Option(
    "fuzz", 0.0, "Then fuzz the tests' calls that take bytes or text.", "SECONDS", recipe="asan-clang"
)
ONLY = Option("fuzz-only", tuple[str, ...](), "Fuzz only these functions, methods or classes.", "PATTERN")
CORPUS = Option(
    "fuzz-corpus", "", "Where inputs are kept between runs.  [default: .sanenv/corpus]", "DIR", True
)
SEED = Option("fuzz-seed", 0)
CALLS = Option("fuzz-calls", 0)

CHECK = Check(
    FUZZ.key,
    __name__,
    (FUZZ, ONLY, CORPUS, SEED, CALLS),
    summary=lambda result: summary_rows(FUZZ.key, result.fuzz),
)
