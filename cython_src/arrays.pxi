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


cdef inline cnp.ndarray read_array(const char** cursor, int rows, int columns, int kind):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(1 + (columns >= 0), shape, kind)
    memcpy(cnp.PyArray_DATA(array), cursor[0], cnp.PyArray_NBYTES(array))
    cursor[0] += cnp.PyArray_NBYTES(array)
    return array
