from streamhmm.kernels.update cimport Update


cdef class StreamUpdate(Update):
    cdef public object stream, model, version
    cdef public Py_ssize_t previous_state
    cdef public bint final, expired
