# cython: freethreading_compatible=True, auto_pickle=False
cimport cython


cdef class Gauge:
    cdef long level

    def rise(self):
        self.level += 1  # race: rise
        return self.level


cdef class FineTag:
    cdef public long weight  # Cython locks the accessors that it writes


cdef class FineGauge:
    cdef long level

    def rise(self):
        with cython.critical_section(self):
            self.level += 1
            return self.level


def fine_total(list numbers):
    total = 0
    for number in numbers:
        total += number
    return total
