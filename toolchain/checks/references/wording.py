"""Says in sentences what the audit of references found."""

from __future__ import annotations

from toolchain.checks.references.inside.events import Breach, Miscount

_ACTIONS = {
    "taken": "It is taken here{by}, and never released.",
    "released": "It is released here, where none was owned.",
    "returned": "The object is returned to Python, but is only borrowed here.",
    "handed-over": "{callee} takes over a reference here, where none was owned.",
    "stored": "The object is stored here without being counted.",
    "forgotten": "A pointer to the object is overwritten or freed here, and its reference never released.",
    "traversed": "This function tells the collector of a reference that the count does not include.",
}
_HEAP_TYPE = "Each instance of a heap type owns a reference to it: end tp_dealloc with Py_DECREF of the type."
_FAULTS = {
    "no-exception": ("null-without-exception", "It returned failure to Python, with no exception set."),
    "needless-exception": ("result-with-exception", "It returned to Python as if all was well, with {} set."),
    "lost-exception": ("exception-lost", "This finalizer cleared or replaced the {} that was pending."),
    "pending-exception": ("call-with-exception", "{} was called while an exception was pending."),
}
_SET_ASIDE_FIRST = "Put the exception aside with PyErr_Fetch, and bring it back with PyErr_Restore."
_FAULT_HINTS = {
    "lost-exception": _SET_ASIDE_FIRST,
    "pending-exception": f"Return or clear the exception first. Or: {_SET_ASIDE_FIRST}",
}


def miscount_message(miscount: Miscount, object_type: str) -> str:
    subject = f"{miscount.object_name} ({object_type})" if miscount.object_name else f"one {object_type}"
    amount, calls = abs(miscount.amount), miscount.calls
    if calls and not amount % calls:
        amount, calls = amount // calls, 1
    references = f"{amount:,} reference{'s' * (amount != 1)}"
    if miscount.evidence == "deficit":
        drift = f"The count of {subject} is {abs(miscount.amount):,} below the references that the collector sees."
    elif miscount.evidence == "leak":
        drift = f"A {object_type} that Python code made is leaked, with {references} too many."
    else:
        each = "Each call leaves" if calls == 1 else f"{calls:,} calls leave" if calls else "The tests leave"
        drift = f"{each} {references} too {'many' if miscount.amount > 0 else 'few'} to {subject}."
    by = f", from {miscount.callee}" if miscount.callee else ""
    return f"{drift} {_ACTIONS.get(miscount.action, '').format(by=by, callee=miscount.callee)}".strip()


def miscount_details(miscount: Miscount) -> dict[str, str | int]:
    details: dict[str, str | int] = {"drift": miscount.amount}
    if miscount.calls and miscount.evidence != "deficit":
        details["calls"] = miscount.calls
    if miscount.object_name:
        details["object"] = miscount.object_name
    if miscount.action == "forgotten" and miscount.object_type == "type":
        details["hint"] = _HEAP_TYPE
    return details


def breach_words(breach: Breach) -> tuple[str, str, dict[str, str | int]]:
    """Its kind, message and details."""
    kind, message = _FAULTS[breach.fault]
    hint = _FAULT_HINTS.get(breach.fault)
    return kind, message.format(breach.name), {"hint": hint} if hint else {}
