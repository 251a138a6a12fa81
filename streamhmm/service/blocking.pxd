cimport cython


@cython.final
cdef class Runner:
    cdef readonly object links
    cdef object _lock, _gate, _driver
    cdef tuple _timed

    cdef _receive(self, tuple wait)
