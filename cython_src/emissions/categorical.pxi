# Categorical emissions: a table look-up, with a last row for a missing symbol.

@cython.final
cdef class CategoricalScorer(Scorer):
    """Symbols are the integers from `first` on. Statistics: each symbol's count, then missing."""

    cdef Py_ssize_t symbols
    cdef double first
    cdef const double* logs
    cdef const double* scaled
    cdef const double* shifts

    def __init__(self, probabilities, double first):
        self.set_shape(len(probabilities), 1)
        self.symbols, self.first = probabilities.shape[1], first
        self.statistics_rows = self.symbols + 1
        cdef Py_ssize_t j, k, rows = self.symbols + 1, padded = self.padded
        cdef double* scaled = self.rows(np.vstack([probabilities.T, np.ones(self.n)]), padded, 0.0)
        cdef double* logs = self.filled(rows * padded, -INFINITY)
        cdef double* shifts = self.filled(rows, 0.0)
        cdef double best
        self.logs, self.scaled, self.shifts = logs, scaled, shifts
        for k in range(rows):
            best = lane(row_max(scaled + k * padded, padded), 0) or 1.0
            shifts[k] = log(best)
            for j in range(k * padded, k * padded + self.n):
                logs[j] = log(scaled[j] / best)
                scaled[j] = if_normal(scaled[j] / best)

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return count

    cdef Py_ssize_t find_rows(
        self, const double* x, Py_ssize_t count, int32_t* rows
    ) noexcept nogil:
        cdef Py_ssize_t t
        cdef double value
        for t in range(count):
            value = x[t] - self.first
            if value != value:
                rows[t] = self.symbols
            elif 0 <= value < self.symbols and x[t] == floor(x[t]):
                rows[t] = <int32_t>value
            else:
                return t
        return count

    cdef Py_ssize_t rows_of_frames(
        self, Frames frames, double* staged, int32_t* rows
    ) noexcept nogil:
        """`find_rows`, without the trip through floating point for plain valid integers."""
        cdef const int64_t* values = <const int64_t*>frames.data
        cdef uint64_t row, outside = 0, first = <int64_t>self.first, last = self.symbols - 1
        cdef Py_ssize_t t
        if frames.kind == cnp.NPY_INT64 and frames.frame_step == sizeof(int64_t):
            for t in range(frames.count):
                row = <uint64_t>values[t] - first
                outside |= row | (last - row)
                rows[t] = <int32_t>row
            if not outside >> 63:
                return frames.count
        return self.find_rows(stage(frames, staged), frames.count, rows)

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef int32_t* rows = <int32_t*>scratch
        cdef Py_ssize_t t, j, padded = self.padded, valid = self.find_rows(x, count, rows)
        for t in range(valid):
            for j from 0 <= j < padded by LANES:
                store(
                    out + t * padded + j,
                    load(self.logs + rows[t] * padded + j) + self.shifts[rows[t]],
                )
        return valid

    cdef Py_ssize_t prepare(
        self, Frames frames, Block* block, double* staged, double* scratch
    ) noexcept nogil:
        """The recursions read the tables where they lie."""
        cdef int32_t* rows = <int32_t*>scratch
        cdef Py_ssize_t t, valid = self.rows_of_frames(frames, staged, rows)
        cdef const double* by_symbol = self.shifts
        cdef double* shifts = block.shifts
        block.scores, block.exps = Rows(self.logs, rows), self.scaled
        for t in range(valid, 2 * valid, 8):
            prefetch(frames.data + t * frames.frame_step)
        for t in range(valid):
            shifts[t] = by_symbol[rows[t]]
        return valid

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        self.find_rows(x, count, <int32_t*>scratch)
        self.add_weights(<int32_t*>scratch, count, weights, statistics)

    cdef void accumulate_frames(
        self, Frames frames, const double* weights, double* statistics, double* staged,
        double* scratch,
    ) noexcept nogil:
        self.rows_of_frames(frames, staged, <int32_t*>scratch)
        self.add_weights(<int32_t*>scratch, frames.count, weights, statistics)

    cdef void add_weights(
        self, const int32_t* rows, Py_ssize_t count, const double* weights, double* statistics
    ) noexcept nogil:
        cdef Py_ssize_t t, j, padded = self.padded
        for j from 0 <= j < padded by LANES:
            for t in range(count):
                add_to(statistics + rows[t] * padded + j, load(weights + t * padded + j))
