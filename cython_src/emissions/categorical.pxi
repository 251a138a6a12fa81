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

    cdef Py_ssize_t find_rows(
        self, const double* x, Py_ssize_t count, int32_t* rows
    ) noexcept nogil:
        cdef vec index, whole, last = splat(self.symbols - 1)
        cdef vec rounder = splat(4503599627370496.0), first = splat(self.first)
        cdef Py_ssize_t t
        cdef double value
        cdef int wrong = 0
        for t from 0 <= t < count - LANES + 1 by LANES:
            index = load(x + t) - first
            whole = smaller(larger((index + rounder) - rounder, splat(0.0)), last)
            wrong |= lanes_differ(index, whole)
            store_ints(rows + t, whole)
        # One by one: the remainder, or all of a block with anything but known symbols.
        for t in range(0 if wrong else count - count % LANES, count):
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
        cdef Py_ssize_t valid = self.find_rows(x, count, rows)
        if self.padded == LANES:
            self.look_up(rows, valid, LANES, block[0], scaled)
        else:
            self.look_up(rows, valid, self.padded, block[0], scaled)
        return valid

    cdef inline void look_up(
        self, const int32_t* rows, Py_ssize_t count, Py_ssize_t padded, Block block, bint scaled
    ) noexcept nogil:
        cdef const double* log_table = self.logs
        cdef const double* scaled_table = self.scaled
        cdef const double* shifts = self.shifts
        cdef Py_ssize_t t, row
        for t in range(count):
            row = rows[t]
            copy(block.logs + t * padded, log_table + row * padded, padded)
            if scaled:
                copy(block.scaled + t * padded, scaled_table + row * padded, padded)
            block.shifts[t] = shifts[row]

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
