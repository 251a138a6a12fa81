# Log-likelihoods that the caller computed.

@cython.final
cdef class GivenScorer(Scorer):
    """A frame is one score a state, or all NaN when it is missing."""

    def __init__(self, Py_ssize_t n):
        self.set_shape(n, n)

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef Py_ssize_t t, i, usable, n = self.n
        cdef double* row
        for t in range(count):
            row, usable = out + t * self.padded, 0
            for i in range(n):
                row[i] = x[t * n + i]
                usable += row[i] < LARGEST
            if usable < n:
                for i in range(n):
                    if row[i] == row[i]:
                        return t
                fill(row, n, 0.0)
            fill(row + n, self.padded - n, -INFINITY)
        return count
