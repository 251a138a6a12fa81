# How arrays are laid out for the kernels: padding, panels, scratch space and input frames.

cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t unit) noexcept nogil:
    return (size + unit - 1) // unit * unit


cdef Py_ssize_t unrolled_size(Py_ssize_t n) noexcept nogil:
    """Small models are rounded up to the sizes that the recursions are specialised for."""
    return 2 if n <= 2 else 4 if n <= 4 else 8 if n <= 8 else SMALL if n <= SMALL else n


cpdef Py_ssize_t padded_size(Py_ssize_t n) noexcept:
    return round_up(unrolled_size(n), LANES)


cdef inline double* cache_aligned(void* address) noexcept nogil:
    return <double*>((<size_t>address + 63) & ~(<size_t>63))


cdef class Tables:
    """Owns the arrays that a kernel reads through raw pointers."""

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef void* keep(self, cnp.ndarray array) except NULL:
        self.arrays.append(array)
        return cnp.PyArray_DATA(array)

    cdef double* filled(self, Py_ssize_t size, double value) except NULL:
        """A new table that starts on a cache line."""
        cdef double* table = cache_aligned(self.keep(empty(size + 8, cnp.NPY_DOUBLE)))
        fill(table, size, value)
        return table

    cdef double* rows(self, table, Py_ssize_t padded, double filler) except NULL:
        """Keep `table`, whose last axis is the state, with that axis padded."""
        cdef cnp.ndarray values = contiguous(table, cnp.NPY_DOUBLE)
        cdef Py_ssize_t k, n = cnp.PyArray_DIM(values, values.ndim - 1)
        cdef Py_ssize_t count = cnp.PyArray_SIZE(values) // n
        cdef double* out = self.filled(count * padded, filler)
        for k in range(count):
            memcpy(out + k * padded, doubles(values) + k * n, min(n, padded) * sizeof(double))
        return out

    cdef double* log_rows(self, probabilities, Py_ssize_t padded) except NULL:
        cdef double* out = self.rows(probabilities, padded, 0.0)
        cdef Py_ssize_t k, n = probabilities.shape[probabilities.ndim - 1]
        for k in range(probabilities.size // n * padded):
            out[k] = log(out[k]) if out[k] else -INFINITY
        return out

    cdef double* panels(self, table, Py_ssize_t padded, filler=None) except NULL:
        """Keep a (states, entries) table as [vector][entry][lane], the order kernels read it in."""
        cdef cnp.ndarray values = contiguous(table, cnp.NPY_DOUBLE)
        cdef Py_ssize_t i, k, n = len(values), entries = cnp.PyArray_SIZE(values) // n
        cdef cnp.ndarray padding = None if filler is None else contiguous(filler, cnp.NPY_DOUBLE)
        cdef double* out = self.filled(padded * entries, 0.0)
        cdef const double* row
        for i in range(min(n, padded) if filler is None else padded):
            row = doubles(values) + i * entries if i < n else doubles(padding)
            for k in range(entries):
                out[panel_place(k, i, entries)] = row[k]
        return out


cdef inline Py_ssize_t panel_place(
    Py_ssize_t row, Py_ssize_t state, Py_ssize_t height
) noexcept nogil:
    return (state // LANES * height + row) * LANES + state % LANES


cdef inline double* take(double** cursor, Py_ssize_t size) noexcept nogil:
    """Carve `size` doubles off scratch space, keeping the rest aligned."""
    cdef double* piece = cursor[0]
    cursor[0] = piece + round_up(size, 8)
    return piece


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


cdef inline const double* convert(
    const number* first, Frames frames, double* buffer
) noexcept nogil:
    cdef Py_ssize_t t, d, count = frames.count, width = frames.width, size = sizeof(number)
    cdef const char* frame
    if frames.feature_step == size and frames.frame_step == width * size:
        if number is cnp.npy_double:
            return first
        else:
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
