"""Runs the leak check, and adds to LSan's report what only this process can know."""

from _tracemalloc import stop as stop_tracemalloc
from gc import collect, get_objects, is_tracked
from posix import times

from ... import _native, journal, shortcuts
from ...protocol import Encoded, LeakGroup, Note, Proof
from ...watchers import Watcher

_CANARY = b"plant_canaries", b"/_sanenv_probe/"
_DIRECT = b"\nDirect leak of "
_EXCUSES = ("", "owned", "handle", "immortal", "former-root")
_HAS_TRAVERSE = 1 << 14  # Py_TPFLAGS_HAVE_GC
_HOLD_NOTHING = (int, bool, float, complex, str, bytes, bytearray, range, type((lambda: None).__code__))


class Leaks(Watcher):
    def at_end(self) -> None:
        journal.write(Proof(sanitizer="leak", lapse=check_now(previews=True)))


def watcher(options: object) -> Watcher:
    return Leaks()


def check_now(*, previews: bool = False, unfreezes: bool = True) -> str:
    """Writes the leaks to this process's log. Returns why it could not look, if so."""
    if missing := _native.lacking():
        return missing
    if not _native.sees_objects():
        return "Python's objects were not in memory that LeakSanitizer scans"
    if unfreezes:
        shortcuts.unfreeze_tests_objects()
    _collect_garbage()
    _native.plant_canaries()
    try:
        stop_tracemalloc()  # its table points to every block
        journal.note(Note(event="leak-check"))
        start = _native.append_log(b"")
        if previews and _is_clean_in_preview(start):
            return ""
        found = _native.check_leaks(get_objects, False)
        report, saw_canary = _without_canaries(_native.read_log(start))
        if saw_canary:
            _native.cut_log(start)
            _native.append_log(report)
        if found and report:
            journal.note(Note(event="leaks", groups=_grouped(report)))
    finally:
        _native.end_leak_check()
    return "" if saw_canary else "LeakSanitizer did not report a block that was lost on purpose"


def _is_clean_in_preview(start: int) -> bool:
    is_whole = _native.check_leaks(get_objects, True)
    report = _native.read_log(start)
    _native.cut_log(start)
    return is_whole and _without_canaries(report) == (b"", True)


def _collect_garbage() -> None:
    """Garbage that only awaits the collector is no leak."""
    # In a forked child the parent's garbage stays: its finalizers would act on the parent's files.
    inherited = _native.inherited_objects(get_objects())
    for _ in range(5):
        if not collect():
            break
    del inherited


def _without_canaries(report: bytes) -> tuple[bytes, bool]:
    """The log must not show them to whoever reads it raw."""
    summary = report.rfind(b"SUMMARY: ")
    first = start = report.find(_DIRECT)
    while start >= 0:  # by offsets, since a report may have tens of megabytes
        following = report.find(_DIRECT, start + 1)
        indirect = report.find(b"\nIndirect leak of ", start, summary if following < 0 else following)
        end = next(offset for offset in (indirect, following, summary) if offset >= 0)
        size, _, _, count = report[start + len(_DIRECT) : start + 100].split()[:4]
        is_canary_size = int(size) == int(count) * _native.canary_size()
        if is_canary_size and any(report.find(sign, start, end) >= 0 for sign in _CANARY):
            if (start, end) == (first, summary):
                return b"", True
            words = report[summary:].split(b" ")
            words[2], words[6] = b"%d" % (int(words[2]) - int(size)), b"%d" % (int(words[6]) - int(count))
            view = memoryview(report)
            gap = b"\n" if end == summary else b""
            return b"".join([view[:start], gap, view[end:summary], b" ".join(words)]), True
        start = following
    return report, False


def _type_ids(base: type) -> set[int]:
    """Ids, because holding a leaked type would make it look alive."""
    ids: set[int] = set()
    pending = [base]
    while pending:
        kind = pending.pop()
        if id(kind) not in ids:
            ids.add(id(kind))
            pending += type.__subclasses__(kind)
    return ids


def _type_name(kind: type) -> str:
    module = getattr(kind, "__module__", "")
    name: str = type.__dict__["__qualname__"].__get__(kind)
    # Always a new string, for the same reason.
    return (
        f"{module}.{name}" if isinstance(module, str) and module not in {"", "builtins"} else f" {name}"[1:]
    )


def _untraversed(kind: type) -> str:
    """The name of the extension type, among this one and its bases, whose fields the collector cannot see."""
    for base in kind.__mro__:
        if not base.__flags__ & _HAS_TRAVERSE and base not in _HOLD_NOTHING:
            return _type_name(base) if base.__basicsize__ > object.__basicsize__ else ""
    return ""


def _is_untracked_sequence(kind: type) -> bool:
    """CPython hides a struct sequence, such as sys.unraisablehook's argument, from the collector."""
    return kind.__base__ is tuple and "n_sequence_fields" in vars(kind) and not is_tracked(times())


def _grouped(report: bytes) -> tuple[LeakGroup, ...]:
    types = _native.list_lost_blocks(report, sorted(_type_ids(object)))
    names = {index: _type_name(kind) for index, kind in types.items()}
    bases = {index: _untraversed(kind) for index, kind in types.items()}
    sequences = {index for index, kind in types.items() if _is_untracked_sequence(kind)}
    del types
    # A cycle is known by its member whose type comes first.
    ranked = sorted(set(names.values()), key=lambda name: (name in {"dict", "cell", "tuple"}, name))
    ranks = [
        (index, ranked.index(name), bool(bases[index]) or index in sequences) for index, name in names.items()
    ]
    return tuple(
        LeakGroup(
            record=record,
            type=names.get(kind, ""),
            untraversed=bases.get(untraversed, ""),
            excuse=_EXCUSES[excuse] or ("struct-sequence" if untraversed in sequences else ""),
            inherited=bool(inherited),
            context=context,
            importing=bool(importing),
            python=Encoded(_native.stack_json(stack)),
            roots=sums[0],
            held=sums[1],
            bytes=sums[2],
            held_bytes=sums[3],
        )
        for record, kind, untraversed, excuse, inherited, context, importing, stack, *sums in (
            _native.group_lost_blocks(ranks, get_objects(), list(_type_ids(int)))
        )
    )
