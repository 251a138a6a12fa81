cimport cython


@cython.no_gc
cdef class Update:
    cdef public Py_ssize_t offset, path_offset
    cdef public object filtered, surprise, log_likelihood, path, smoothed_offset, smoothed, certain
