cimport cython
from libc.stdint cimport int64_t

cdef enum Field:
    FILTERED
    SURPRISE
    PATH
    SMOOTHED
    CERTAIN
    FIELDS


cdef object array_for(Field field, int axes, const Py_ssize_t* shape)


@cython.no_gc
cdef class Update:
    cdef public Py_ssize_t offset, path_offset
    cdef public object filtered, surprise, log_likelihood, path, smoothed_offset, smoothed, certain

    cpdef bint changes_state(self, int64_t previous) except -1
    cpdef bytes packed(self)
    cpdef Py_ssize_t unpack(
        self, bytes data, Py_ssize_t at, int states, int frames, int released, int smoothed,
        bint certain,
    ) except -1
