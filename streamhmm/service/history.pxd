cimport cython


@cython.final
cdef class Entry:
    cdef public bytes body
    cdef public Py_ssize_t offset, stop, path_offset, path_frames, smoothed_frames, size
    cdef public Py_ssize_t previous_state, quiet_from
    cdef public object smoothed_offset, checksum, info
    cdef public bint certain, changed, final, expired


@cython.final
cdef class History:
    cdef readonly Py_ssize_t room
    cdef Py_ssize_t _reserve
    cdef object _owners, _append, _popleft

    cpdef add(self, own, Entry entry)
    cpdef tidy(self)

    @cython.locals(oldest=Entry)
    cdef _make_room(self, Py_ssize_t wanted)


@cython.final
cdef class Budget:
    cdef readonly Py_ssize_t used
    cdef Py_ssize_t _capacity
    cdef object _sizes

    cpdef release(self, stream)
    cpdef charge(self, stream, Py_ssize_t size)
