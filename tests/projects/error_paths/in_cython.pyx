# Each function without `ok_` goes wrong only when one of its calls fails. A "fails" comment marks that call.
from libc.stdlib cimport calloc, free


def room_unchecked(int size):
    cdef char *room = <char *>calloc(size, 1)  # fails: room_unchecked
    room[size - 1] = 1
    try:
        return room[:size]
    finally:
        free(room)


def room_lost(callback):
    cdef char *room = <char *>calloc(16, 1)
    if not room:
        raise MemoryError
    callback()  # fails: room_lost
    copy = room[:16]
    free(room)
    return copy


def ok_finally(callback):
    cdef char *room = <char *>calloc(16, 1)
    if not room:
        raise MemoryError
    try:
        callback()
        return room[:16]
    finally:
        free(room)


def ok_comprehension(items):
    if items is None:
        return 7  # never runs
    return [repr(item) for item in items]


def ok_pair(item):
    return [item, item]
