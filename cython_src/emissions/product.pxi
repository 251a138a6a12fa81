# Independent emissions over consecutive columns: the first part, and all the rest.

@cython.final
cdef class ProductScorer(Scorer):
    """Statistics: those of the parts, one after the other."""

    cdef Scorer first, rest

    def __init__(self, Scorer first, Scorer rest):
        self.set_shape(first.n, first.width + rest.width)
        self.first, self.rest = first, rest
        self.statistics_rows = first.statistics_rows + rest.statistics_rows

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return (
            count * (self.width + self.padded) + 16
            + max(self.first.scratch_size(count), self.rest.scratch_size(count))
        )

    cdef double* split(self, const double* x, Py_ssize_t count, double* out) noexcept nogil:
        """Put the first part's columns in `out`; the others follow, at the address returned."""
        cdef Py_ssize_t t, d, left = self.first.width, right = self.rest.width
        cdef Py_ssize_t width = self.width
        for d in range(left):
            for t in range(count):
                out[t * left + d] = x[t * width + d]
        for d in range(right):
            for t in range(count):
                out[count * left + t * right + d] = x[t * width + left + d]
        return out + count * left

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef double* left = take(&scratch, count * self.width)
        cdef double* more = take(&scratch, count * self.padded)
        cdef double* right = self.split(x, count, left)
        cdef Py_ssize_t j, valid = self.first.score(left, count, out, scratch)
        valid = self.rest.score(right, valid, more, scratch)
        for j from 0 <= j < valid * self.padded by LANES:
            add_to(out + j, load(more + j))
        return valid

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef double* left = take(&scratch, count * self.width)
        cdef double* right = self.split(x, count, left)
        self.first.accumulate(left, count, weights, statistics, scratch)
        statistics += self.first.statistics_rows * self.padded
        self.rest.accumulate(right, count, weights, statistics, scratch)
