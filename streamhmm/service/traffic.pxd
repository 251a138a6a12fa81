cimport cython

from streamhmm.service.dispatcher cimport Dispatcher


@cython.final
cdef class Traffic:
    cdef object _router, _publisher
    cdef Dispatcher _dispatcher
    cdef list _replies
    cdef readonly list latency_counts
    cdef readonly double latency_seconds

    @cython.locals(is_busy=bint, came_at_once=bint, began=double, now=double, due=double)
    cpdef serve_until(self, double deadline)

    cdef bytes _answer(self)
    cdef _send_replies(self)
