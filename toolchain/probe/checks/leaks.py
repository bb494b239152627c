"""Runs the leak check, and adds to LSan's report what only this process can know."""

from _tracemalloc import stop as stop_tracemalloc
from gc import collect, get_objects, unfreeze

from .. import _native, journal
from ..protocol import Encoded, LeakGroup, Note, Proof
from . import Check

_CANARY = b"plant_canaries", b"/_sanenv_probe/"
_EXCUSES = {-1: "owned", -2: "handle"}
_HAS_TRAVERSE = 1 << 14  # Py_TPFLAGS_HAVE_GC
_HOLD_NOTHING = (int, bool, float, complex, str, bytes, bytearray, range, type((lambda: None).__code__))

_Block = tuple[int, int, int, int, bool, str, int, str]
"""Address, size, header size, LSan's record, is direct, type, is immortal, and a base without tp_traverse."""


class Leaks(Check):
    def at_end(self) -> None:
        journal.write(Proof(sanitizer="leak", lapse=check_now()))


def check(options: object) -> Check:
    return Leaks()


def check_now() -> str:
    """Writes the leaks to this process's log. Returns why it could not look, if so."""
    if not _native.sees_objects():
        return "Python's objects were not in memory that LeakSanitizer scans"
    _collect_garbage()
    _native.plant_canaries()
    try:
        stop_tracemalloc()  # its table points to every block
        journal.note(Note(event="leak-check"))
        start = _native.append_log(b"")
        found = _native.check_leaks(get_objects)
        report, saw_canary = _without_canaries(_native.read_log(start))
        if saw_canary:
            _native.cut_log(start)
            _native.append_log(report)
        if found and report:
            journal.note(Note(event="leaks", groups=_grouped(_listed_blocks(report))))
    finally:
        _native.end_leak_check()
    return "" if saw_canary else "LeakSanitizer did not report a block that was lost on purpose"


def _collect_garbage() -> None:
    """Garbage that only awaits the collector is no leak."""
    unfreeze()
    # In a forked child the parent's garbage stays: its finalizers would act on the parent's files.
    inherited = _native.inherited_objects(get_objects())
    for _ in range(5):
        if not collect():
            break
    del inherited


def _without_canaries(report: bytes) -> tuple[bytes, bool]:
    """The log must not show them to whoever reads it raw."""
    body, summary, totals = report.rpartition(b"SUMMARY: ")
    head, *records = body.split(b"\nDirect leak of ")
    for index, record in enumerate(records):
        own, indirect, rest = record.partition(b"\nIndirect leak of ")
        size, _, _, count = own.split(maxsplit=4)[:4]
        if int(size) == int(count) * _native.canary_size() and any(sign in own for sign in _CANARY):
            records[index : index + 1] = []
            if not records and not indirect:
                return b"", True
            words = totals.split(b" ")
            words[1], words[5] = b"%d" % (int(words[1]) - int(size)), b"%d" % (int(words[5]) - int(count))
            return b"\nDirect leak of ".join([head, *records]) + indirect + rest + summary + b" ".join(
                words
            ), True
    return report, False


def _listed_blocks(report: bytes) -> list[tuple[int, int, int, bool]]:
    """Address, size, the number of its record, and whether LSan calls it direct."""
    blocks = []
    record, direct = -1, False
    for line in report.splitlines():
        if line.startswith((b"Direct leak of", b"Indirect leak of")):
            record, direct = record + 1, line.startswith(b"D")
        elif line.startswith(b"0x") and line.endswith(b" bytes)"):
            address, size, _ = line.split()
            blocks.append((int(address, 16), int(size[1:]), record, direct))
    return blocks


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


def _type_name(kind: type | None) -> str:
    if kind is None:
        return ""
    module = getattr(kind, "__module__", "")
    name: str = type.__dict__["__qualname__"].__get__(kind)
    # Always a new string, for the same reason.
    return (
        f"{module}.{name}" if isinstance(module, str) and module not in {"", "builtins"} else f" {name}"[1:]
    )


def _untraversed(kind: type | None) -> str:
    """The name of the extension type, among this one and its bases, whose fields the collector cannot see."""
    for base in kind.__mro__ if kind else ():
        if not base.__flags__ & _HAS_TRAVERSE and base not in _HOLD_NOTHING:
            return _type_name(base) if base.__basicsize__ > object.__basicsize__ else ""
    return ""


def _roots(blocks: list[_Block], order: list[int]) -> list[int]:
    """For each block, the one that it hangs from. A cycle hangs from its member that comes first in `order`."""
    found = _native.roots_of_blocks([blocks[index] for index in order], get_objects(), list(_type_ids(int)))
    roots = {index: order[root] if root >= 0 else root for index, root in zip(order, found, strict=True)}
    return [roots[index] for index in range(len(blocks))]


def _untraversed_cycles(blocks: list[_Block]) -> dict[int, int]:
    """For each block that only a cycle through a type without tp_traverse keeps, the object of that type."""
    suspects = {index for index, block in enumerate(blocks) if block[7] and not block[4]}
    if not suspects:
        return {}
    order = sorted(range(len(blocks)), key=lambda index: (not blocks[index][4], index not in suspects))
    roots = _roots(blocks, order)
    objects: dict[int, list[tuple[int, int]]] = {}
    for (address, size, header, _, _, kind, _, _), root in zip(blocks, roots, strict=True):
        if kind and root in suspects:
            objects.setdefault(root, []).append((address + header, size - header))
    closed = {
        root for root in objects if _native.is_held_only_by(blocks[root][0] + blocks[root][2], objects[root])
    }
    return {index: root for index, root in enumerate(roots) if root in closed}


def _grouped(listed: list[tuple[int, int, int, bool]]) -> tuple[LeakGroup, ...]:
    types = _type_ids(object)
    blocks: list[_Block] = []
    for address, size, record, direct in listed:
        found, header, immortal = _native.type_of_block(address, size, types)
        blocks.append(
            (address, size, header, record, direct, _type_name(found), immortal, _untraversed(found))
        )
    # The order decides which member stands for a cycle, and so must not depend on addresses.
    blocks.sort(
        key=lambda block: (not block[4], not block[5], block[5] in {"dict", "cell", "tuple"}, block[5])
    )
    cycles = _untraversed_cycles(blocks)
    totals: dict[tuple[int, str, str, str, bool, int, bool, int], list[int]] = {}

    def total_of(root: int, excuse: str, untraversed: str) -> list[int]:
        address, _, _, record, _, kind, immortal, _ = blocks[root]
        excuse = excuse or ("immortal" if immortal else "")
        return totals.setdefault(
            (record, kind, excuse, untraversed, *_native.origin_of_block(address)), [0, 0, 0, 0]
        )

    for index, usual_root in enumerate(_roots(blocks, list(range(len(blocks))))):
        root = cycles.get(index, usual_root)
        untraversed = blocks[root][7] if index in cycles else ""
        if index == usual_root != root:
            total_of(index, "former-root", untraversed)  # an empty group, for the id that it would give
        held = root >= 0 and root != index
        total = total_of(root if held else index, _EXCUSES.get(root, ""), untraversed)
        total[held] += 1
        total[2 + held] += blocks[index][1]
    return tuple(
        LeakGroup(
            record=record,
            type=kind,
            excuse=excuse,
            untraversed=untraversed,
            inherited=not own,
            context=context,
            importing=importing,
            python=Encoded(_native.stack_json(stack)),
            roots=sums[0],
            held=sums[1],
            bytes=sums[2] + sums[3],
            held_bytes=sums[3],
        )
        for (record, kind, excuse, untraversed, own, context, importing, stack), sums in totals.items()
    )
