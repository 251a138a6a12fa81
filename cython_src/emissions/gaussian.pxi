# What Gaussians of every kind of covariance share.

cdef class GaussianScorer(Scorer):
    """What a mixture needs of its components: scores for some vectors of them at a time."""

    cdef const double* means
    cdef const double* centres
    cdef const double* constants

    cdef void note_gaps(self, const double* x, Py_ssize_t count, double* scratch) noexcept nogil:
        """Comes before `score_states` for frames with gaps, and serves every vector."""

    cdef void score_states(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, Py_ssize_t stop, bint gaps,
        double* out, double* scratch,
    ) noexcept nogil:
        """Score the whole vectors of states j..stop into their columns of `out`."""

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef bint gaps = not all_ordinary(x, count * self.width)
        cdef Py_ssize_t valid = first_too_large(x, count, self.width) if gaps else count
        if gaps:
            self.note_gaps(x, valid, scratch)
        self.score_states(x, valid, 0, self.padded, gaps, out, scratch)
        return valid
