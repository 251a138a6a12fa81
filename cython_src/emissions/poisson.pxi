# Poisson emissions with independent features.

cdef enum:
    TABULATED_COUNTS = 1024

cdef double log_factorials[TABULATED_COUNTS]
log_factorials[:] = [lgamma(count + 1.0) for count in range(TABULATED_COUNTS)]


cdef inline bint all_tabulated(const double* x, Py_ssize_t size, int32_t* counts) noexcept nogil:
    """Whether every value is a whole number in `log_factorials`, and so is now in `counts`."""
    cdef Py_ssize_t k
    cdef int wrong = 0
    cdef vec value, whole, total = splat(0.0)
    for k from 0 <= k < size by LANES:
        value = load_within(x + k, size - k)
        whole = larger((value + 2.0 ** 52) - 2.0 ** 52, splat(0.0))
        whole = smaller(whole, splat(TABULATED_COUNTS - 1))
        store_ints(counts + k, whole)
        wrong |= lanes_below(smaller(value, whole), larger(value, whole))
        total += value  # which keeps a NaN
    return not wrong and lanes_below(total, splat(INFINITY)) == ALL_LANES


cdef inline Py_ssize_t look_up_factorials(
    const int32_t* counts, Py_ssize_t t, Py_ssize_t count, Py_ssize_t width, double* sums,
    int frames,
) noexcept nogil:
    """`sum_log_factorials` of whole groups of tabulated frames. Returns the next frame."""
    cdef double held[4]
    cdef Py_ssize_t d
    cdef int r
    while t + frames <= count:
        fill(held, frames, 0.0)
        for d in range(width):
            for r in range(frames):
                held[r] += log_factorials[counts[(t + r) * width + d]]
        for r in range(frames):
            sums[t + r] = held[r]
        t += frames
    return t


cdef inline Py_ssize_t sum_log_factorials(
    const double* x, Py_ssize_t count, Py_ssize_t width, double* sums
) noexcept nogil:
    """One sum for each frame. Returns `count`, or the first frame that is not of counts."""
    cdef Py_ssize_t t, d
    cdef double value
    fill(sums, count, 0.0)
    for d in range(width):
        for t in range(count):
            value = x[t * width + d]
            if 0 <= value < TABULATED_COUNTS and value == <int>value:
                sums[t] += log_factorials[<int>value]
            elif 0 <= value < LARGEST and value == floor(value):
                sums[t] += lgamma(value + 1.0)
            elif value == value:
                count = t
                break
    return count


@cython.final
cdef class PoissonScorer(Scorer):
    """Statistics: how often each feature was present, then its sum."""

    cdef const double* minus_rates
    cdef const double* log_rates
    cdef const double* blank

    def __init__(self, rates):
        self.set_shape(len(rates), rates.shape[1])
        self.statistics_rows = 2 * self.width
        self.minus_rates = self.panels(-rates, self.padded)
        # Finite, since a count of zero is certain at a rate of zero, and 0 * -inf is NaN.
        logs = np.log(rates, out=np.full(rates.shape, -DBL_MAX), where=rates > 0)
        self.log_rates = self.panels(logs, self.padded)
        self.blank = self.rows(np.zeros(self.n), self.padded, -INFINITY)

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return count + (count * self.width + LANES) // 2 + 1  # a sum a frame, and the counts

    cdef inline Py_ssize_t score_tiles(
        self, const double* x, Py_ssize_t t, Py_ssize_t count, Py_ssize_t j,
        const double* orderings, double* out, int frames, bint gaps,
    ) noexcept nogil:
        cdef Py_ssize_t d, place, width = self.width, padded = self.padded
        cdef vec sums[4]
        cdef vec value, term
        cdef int r
        while t + frames <= count:
            for r in range(frames):
                sums[r] = load(self.blank + j) - orderings[t + r]
            for d in range(width):
                place = j * width + d * LANES
                for r in range(frames):
                    value = splat(x[(t + r) * width + d])
                    term = multiply_add(
                        value, load(self.log_rates + place), load(self.minus_rates + place)
                    )
                    sums[r] += if_present(value, term, splat(0.0)) if gaps else term
            for r in range(frames):
                # Any count at a rate of zero has taken the sum to the end of the range.
                value = if_below(sums[r], splat(-DBL_MAX / 2), splat(-INFINITY), sums[r])
                store(out + (t + r) * padded + j, value)
            t += frames
        return t

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef Py_ssize_t t, j
        cdef int32_t* counts = <int32_t*>(scratch + count)
        cdef bint tabulated = all_tabulated(x, count * self.width, counts)
        if tabulated:
            t = look_up_factorials(counts, 0, count, self.width, scratch, 4)
            look_up_factorials(counts, t, count, self.width, scratch, 1)
        else:
            count = sum_log_factorials(x, count, self.width, scratch)
        for j from 0 <= j < self.padded by LANES:
            if tabulated:
                t = self.score_tiles(x, 0, count, j, scratch, out, 4, False)
            else:
                t = self.score_tiles(x, 0, count, j, scratch, out, 4, True)
            self.score_tiles(x, t, count, j, scratch, out, 1, True)
        return count

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t t, j, d, width = self.width, padded = self.padded
        cdef vec value, weight, present, total, zero = splat(0.0)
        for j from 0 <= j < padded by LANES:
            for d in range(width):
                present = total = zero
                for t in range(count):
                    value, weight = splat(x[t * width + d]), load(weights + t * padded + j)
                    present += if_present(value, weight, zero)
                    total += if_present(value, weight * value, zero)
                add_to(statistics + d * padded + j, present)
                add_to(statistics + (width + d) * padded + j, total)
