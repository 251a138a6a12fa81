cimport cython

from streamhmm.service cimport arrays
from streamhmm.service.link cimport Link


@cython.final
cdef class Producer:
    cdef public object name, lease, model_name, durable, shape, opened
    cdef readonly Link link
    cdef public Py_ssize_t offset
    cdef public bint finished, is_full
    cdef readonly object _log
    cdef Py_ssize_t _log_bytes, _width, _most_plain_bytes

    cpdef frames(self, chunk)
    cdef _send(self, part, Py_ssize_t awaited, bint replay)
    cpdef advance(self, part, durable)

    @cython.locals(body=bytes)
    cdef list _chunk_parts(self, chunk, Py_ssize_t offset)
