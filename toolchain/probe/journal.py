"""Writes to the run's journal and this process's log, past whatever the tests have mocked."""

from . import _native
from .protocol import NOTE_MARK, Event, Note, encode


def write(event: Event) -> None:
    event.pid, event.serial = _native.identity()
    _native.write_journal(encode(event))


def note(message: Note) -> None:
    message.serial = _native.identity()[1]
    _native.append_log(b"\n" + NOTE_MARK + encode(message))
