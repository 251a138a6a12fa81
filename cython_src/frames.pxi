# Input frames, read where they lie in any layout and type of number.

ctypedef fused number:
    cnp.npy_double
    cnp.npy_float
    cnp.npy_int64
    cnp.npy_int32
    cnp.npy_int16
    cnp.npy_uint8

cdef struct Frames:
    const char* data
    Py_ssize_t count
    Py_ssize_t width
    Py_ssize_t frame_step
    Py_ssize_t feature_step
    int kind


cdef inline bint is_readable(cnp.ndarray array) noexcept:
    """Whether `stage` reads this array where it lies."""
    return (
        cnp.PyArray_TYPE(array) in (
            cnp.NPY_DOUBLE, cnp.NPY_FLOAT, cnp.NPY_INT64, cnp.NPY_INT32, cnp.NPY_INT16,
            cnp.NPY_UINT8,
        )
        and cnp.PyArray_ISALIGNED(array)
        and cnp.PyArray_ISNOTSWAPPED(array)
    )


cdef cnp.ndarray readable(cnp.ndarray array):
    return array if is_readable(array) else array.astype(np.float64)


cdef bint view_frames(cnp.ndarray array, Py_ssize_t width, Frames* frames) noexcept:
    """Describe a (T, width), (T,) or (width,) array; false for any other."""
    cdef int axes = cnp.PyArray_NDIM(array)
    cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(array)
    cdef cnp.npy_intp* steps = cnp.PyArray_STRIDES(array)
    if axes == 2 and shape[1] == width or axes == 1 and width == 1:
        frames.count = shape[0]
    elif axes == 1 and shape[0] == width:
        frames.count = 1
    else:
        return False
    frames.data = <const char*>cnp.PyArray_DATA(array)
    frames.width = width
    frames.feature_step = steps[axes - 1] if width > 1 else steps[0]
    frames.frame_step = steps[0] if frames.count > 1 else width * frames.feature_step
    frames.kind = cnp.PyArray_TYPE(array)
    return is_readable(array)


cdef inline Frames block_of(
    const Frames* frames, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Frames block = frames[0]
    block.data += start * block.frame_step
    block.count = count
    return block


cdef inline bint convert_small_integers(
    const cnp.npy_int64* values, Py_ssize_t size, double* buffer
) noexcept nogil:
    """Before AVX-512, only 32-bit integers convert in vectors. False if any is larger."""
    cdef cnp.npy_uint64 outside = 0
    cdef Py_ssize_t k
    for k in range(size):
        outside |= <cnp.npy_uint64>values[k] + 0x80000000ULL
        buffer[k] = <cnp.npy_int32>values[k]
    return not outside >> 32


cdef inline const double* convert(
    const number* first, Frames frames, double* buffer
) noexcept nogil:
    cdef Py_ssize_t t, d, count = frames.count, width = frames.width, size = sizeof(number)
    cdef const char* frame
    if frames.feature_step == size and frames.frame_step == width * size:
        if number is cnp.npy_double:
            return first
        else:
            if number is cnp.npy_int64:
                if convert_small_integers(first, count * width, buffer):
                    return buffer
            for t in range(count * width):
                buffer[t] = first[t]
            return buffer
    for t in range(count):
        frame = <const char*>first + t * frames.frame_step
        for d in range(width):
            buffer[t * width + d] = (<const number*>(frame + d * frames.feature_step))[0]
    return buffer


cdef inline const double* stage(Frames frames, double* buffer) noexcept nogil:
    """A block of frames as contiguous doubles, so that no whole input is ever copied."""
    if frames.kind == cnp.NPY_DOUBLE:
        return convert(<const cnp.npy_double*>frames.data, frames, buffer)
    if frames.kind == cnp.NPY_FLOAT:
        return convert(<const cnp.npy_float*>frames.data, frames, buffer)
    if frames.kind == cnp.NPY_INT64:
        return convert(<const cnp.npy_int64*>frames.data, frames, buffer)
    if frames.kind == cnp.NPY_INT32:
        return convert(<const cnp.npy_int32*>frames.data, frames, buffer)
    if frames.kind == cnp.NPY_INT16:
        return convert(<const cnp.npy_int16*>frames.data, frames, buffer)
    return convert(<const cnp.npy_uint8*>frames.data, frames, buffer)
