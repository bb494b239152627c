"""Finds the processes above this one."""

import os

from .protocol import FOLDER_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def parent_and_birth(pid: int) -> tuple[int, int]:
    """The time of birth tells a process from an earlier one with its id, as each new container has."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stream:
            fields = stream.read().rpartition(b")")[2].split()
    except OSError:
        return 0, 0
    return int(fields[1]), int(fields[19])


def own_birth() -> int:
    try:
        return parent_and_birth(os.getpid())[1]
    except Exception:  # a fork in a test that has mocked `open`
        return 0


def ancestors() -> "Iterator[tuple[int, int]]":
    """Their ids and times of birth. A process outside this PID namespace has the id 0."""
    pid = os.getppid()
    while pid:
        parent, birth = parent_and_birth(pid)
        yield pid, birth
        pid = parent
    leader = os.getsid(0)  # for an orphan
    if leader not in (0, os.getpid()):
        yield leader, parent_and_birth(leader)[1]


def folder_of_ancestors() -> str | None:
    """A child that was given an empty environment still belongs to the run."""
    for pid, _ in ancestors():
        try:
            with open(f"/proc/{pid}/environ", "rb") as stream:
                variables = stream.read().split(b"\0")
        except OSError:
            continue
        for variable in variables:
            name, _, value = os.fsdecode(variable).partition("=")
            if name == FOLDER_VARIABLE:
                return value
    return None
