cimport cython


@cython.final
cdef class Producer:
    cdef public object name, lease, model_name, durable, link, shape, opened
    cdef public Py_ssize_t offset
    cdef public bint finished, is_full
    cdef readonly object _log
    cdef Py_ssize_t _log_bytes

    cpdef frames(self, chunk)
    cdef _send(self, part, Py_ssize_t awaited, bint replay)
    cpdef advance(self, part, durable)
