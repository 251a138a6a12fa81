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
        table = np.vstack([probabilities.T, np.ones(self.n)])
        best = table.max(axis=1, keepdims=True)
        best[best == 0] = 1
        scaled = table / best
        self.logs = self.rows(safe_log(scaled), self.padded, -INFINITY)
        self.scaled = self.rows(np.where(scaled < DBL_MIN, 0.0, scaled), self.padded, 0.0)
        self.shifts = <double*>self.keep(np.log(best))

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return count + LANES

    cdef Py_ssize_t find_rows(self, const double* x, Py_ssize_t count, int32_t* rows) noexcept nogil:
        cdef vec index, whole, error = splat(0.0), last = splat(self.symbols - 1)
        cdef vec rounder = splat(4503599627370496.0)
        cdef Py_ssize_t t
        cdef double value
        for t from 0 <= t < count - LANES + 1 by LANES:
            index = load(x + t) - self.first
            whole = larger((index + rounder) - rounder, splat(0.0))
            whole = if_below(whole, last, whole, last)
            error += larger(index - whole, whole - index)
            store_ints(rows + t, whole)
        # One by one: the remainder, or all of a block with anything but known symbols.
        for t in range(count - count % LANES if lane(lane_sum(error), 0) == 0 else 0, count):
            value = x[t] - self.first
            if value != value:
                rows[t] = self.symbols
            elif 0 <= value < self.symbols and x[t] == floor(x[t]):
                rows[t] = <int32_t>value
            else:
                return t
        return count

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
        self, const double* x, Py_ssize_t count, const Block* block, bint scaled, double* scratch
    ) noexcept nogil:
        cdef int32_t* rows = <int32_t*>scratch
        cdef Py_ssize_t t, valid = self.find_rows(x, count, rows)
        look_up(self.logs, rows, valid, self.padded, block.logs)
        if scaled:
            look_up(self.scaled, rows, valid, self.padded, block.scaled)
        for t in range(valid):
            block.shifts[t] = self.shifts[rows[t]]
        return valid

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef int32_t* rows = <int32_t*>scratch
        cdef Py_ssize_t t, j, padded = self.padded
        self.find_rows(x, count, rows)
        for j from 0 <= j < padded by LANES:
            for t in range(count):
                add_to(statistics + rows[t] * padded + j, load(weights + t * padded + j))


cdef inline void look_up(
    const double* table, const int32_t* rows, Py_ssize_t count, Py_ssize_t padded, double* out
) noexcept nogil:
    cdef Py_ssize_t t
    if padded == LANES:
        for t in range(count):
            store(out + t * LANES, load(table + rows[t] * LANES))
    else:
        for t in range(count):
            copy(out + t * padded, table + rows[t] * padded, padded)
