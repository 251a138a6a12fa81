# NumPy arrays without the cost of a Python call.

cdef inline double* doubles(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray empty(Py_ssize_t size, int kind):
    cdef cnp.npy_intp length = size
    return cnp.PyArray_SimpleNew(1, &length, kind)


cdef inline cnp.ndarray contiguous(array, int kind):
    if (
        cnp.PyArray_CheckExact(array) and cnp.PyArray_TYPE(array) == kind
        and cnp.PyArray_ISCARRAY_RO(array)
    ):
        return array
    return cnp.PyArray_FROM_OTF(array, kind, cnp.NPY_ARRAY_IN_ARRAY)


cdef inline Py_ssize_t size_of(cnp.ndarray array) noexcept:
    cdef Py_ssize_t size = 1
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        size *= cnp.PyArray_DIM(array, axis)
    return size


cdef inline Py_ssize_t bytes_of(cnp.ndarray array) noexcept:
    return 0 if array is None else size_of(array) * cnp.PyArray_ITEMSIZE(array)
