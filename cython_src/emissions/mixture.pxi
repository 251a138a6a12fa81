# Gaussian mixtures. Component k of every state lies in the k-th padded row of one wide Gaussian
# scorer, so summing over components never crosses lanes.

@cython.final
cdef class MixtureScorer(Scorer):
    """Statistics: each component's count, then each row of the Gaussians', by component."""

    cdef GaussianScorer gaussians
    cdef Py_ssize_t components
    cdef const double* log_weights

    def __init__(self, weights, GaussianScorer gaussians):
        self.set_shape(len(weights), gaussians.width)
        self.gaussians, self.components = gaussians, weights.shape[1]
        self.statistics_rows = self.components * (1 + gaussians.statistics_rows)
        self.log_weights = self.log_rows(weights.T, self.padded)

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return count * self.gaussians.padded + 8 + self.gaussians.scratch_size(count)

    cdef inline vec weigh_components(self, double* scores, Py_ssize_t j, vec* shift) noexcept nogil:
        """Turn one frame's scores for a vector of states into exp(joint - shift); their sum."""
        cdef Py_ssize_t k, padded = self.padded
        cdef vec term, top = splat(-DBL_MAX), total = splat(0.0)
        for k in range(self.components):
            top = larger(
                top, load(scores + k * padded + j) + load(self.log_weights + k * padded + j)
            )
        for k in range(self.components):
            term = load(scores + k * padded + j) + load(self.log_weights + k * padded + j)
            term = vector_exp(term - top)
            store(scores + k * padded + j, term)
            total += term
        shift[0] = top
        return total

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef Py_ssize_t t, j, padded = self.padded, step = self.gaussians.padded
        cdef double* scores = take(&scratch, count * step)
        cdef Py_ssize_t valid = self.gaussians.score(x, count, scores, scratch)
        cdef vec shift
        # The logs are a loop of their own: short loop bodies overlap better.
        for t in range(valid):
            for j from 0 <= j < padded by LANES:
                store(scores + t * step + j, self.weigh_components(scores + t * step, j, &shift))
                store(out + t * padded + j, shift)
        for t in range(valid):
            for j from 0 <= j < padded by LANES:
                add_to(out + t * padded + j, vector_log(load(scores + t * step + j)))
        return valid

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t t, j, k, column, first, span
        cdef Py_ssize_t padded = self.padded, step = self.gaussians.padded
        cdef double* shares = take(&scratch, count * step)
        cdef bint gaps = not all_ordinary(x, count * self.width)
        cdef vec shift, factor
        fill(shares, count * step, 0.0)
        for j from 0 <= j < padded by LANES:
            span = weighted_span(weights + j, count, padded, &first)
            if gaps:
                self.gaussians.note_gaps(x + first * self.width, span, scratch)
            for k in range(self.components if span else 0):
                column = k * padded + j
                self.gaussians.score_states(
                    x + first * self.width, span, column, column + LANES, gaps,
                    shares + first * step, scratch,
                )
            for t in range(first, first + span):
                factor = reciprocal(self.weigh_components(shares + t * step, j, &shift))
                factor *= load(weights + t * padded + j)
                for k in range(self.components):
                    column = k * padded + j
                    store(shares + t * step + column, load(shares + t * step + column) * factor)
                    add_to(statistics + column, load(shares + t * step + column))
        self.gaussians.accumulate(x, count, shares, statistics + step, scratch)
