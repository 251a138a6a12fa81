# Where a push writes: the arrays of its `Update`, as pointers that need no GIL.

cdef struct Outputs:
    double* filtered
    double* surprise
    double* smoothed
    Release release


cdef inline cnp.ndarray reused(old, int axes, cnp.npy_intp* shape, int kind):
    """`old`, which is None or an earlier result for the same field, if it has this shape."""
    cdef int axis, alike = 0
    if old is not None and cnp.PyArray_NDIM(<cnp.ndarray>old) == axes:
        for axis in range(axes):
            alike += cnp.PyArray_DIM(<cnp.ndarray>old, axis) == shape[axis]
    if alike == axes:
        return <cnp.ndarray>old
    return cnp.PyArray_SimpleNew(axes, shape, kind)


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
