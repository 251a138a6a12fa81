# How arrays are laid out for the kernels: padding, panels and scratch space.

cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t unit) noexcept nogil:
    return (size + unit - 1) // unit * unit


cdef inline Py_ssize_t unrolled_size(Py_ssize_t n) noexcept nogil:
    """Small models are rounded up to the sizes that the recursions are specialised for."""
    if n <= 8:
        return 2 if n <= 2 else 4 if n <= 4 else 8
    return MIDDLE if n <= MIDDLE else SMALL if n <= SMALL else n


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
