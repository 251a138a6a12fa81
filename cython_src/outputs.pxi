# Where a push writes: the arrays of its `Update`, as pointers that need no GIL.

cdef struct Outputs:
    double* filtered
    double* surprise
    double* smoothed
    Release release


cdef inline void* data_or_null(array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline Outputs outputs_of(Update update) noexcept:
    cdef Outputs out
    out.filtered = <double*>data_or_null(update.filtered)
    out.surprise = <double*>data_or_null(update.surprise)
    out.smoothed = <double*>data_or_null(update.smoothed)
    out.release.path = <int64_t*>data_or_null(update.path)
    out.release.certain = <cnp.npy_bool*>data_or_null(update.certain)
    return out
