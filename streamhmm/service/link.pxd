from streamhmm.service cimport protocol


cdef class Link:
    cdef readonly object address, timeout, unsaved, shapes
    cdef readonly tuple sockets
    cdef object _context, _keys, _first_wait, _unanswered

    cpdef send(self, request, bytes body=*)
    cpdef ask(self, request, bytes body=*)
