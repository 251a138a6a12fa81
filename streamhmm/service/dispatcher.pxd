cimport cython

from streamhmm.service cimport protocol
from streamhmm.service.streams cimport Streams


@cython.final
cdef class Dispatcher:
    cdef readonly Streams streams
    cdef readonly list marks
    cdef public Py_ssize_t dropped_replies
    cdef dict _handlers
    cdef object errors, _replayed_updates, _replay_misses, _publish_address, _started

    cpdef bytes answer(self, bytes message)
