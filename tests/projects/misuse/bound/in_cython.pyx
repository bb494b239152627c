from libc.stdlib cimport calloc, free


cdef class Row:
    cdef int *cells

    def __cinit__(self):
        self.cells = <int *>calloc(4, sizeof(int))
        if not self.cells:
            raise MemoryError

    def __dealloc__(self):
        free(self.cells)

    def may_be_none(self, Row other):
        return self.cells[0] + other.cells[0]

    def not_none(self, Row other not None):
        return self.cells[0] + other.cells[0]

    def count(self, *items):
        return len(items)
