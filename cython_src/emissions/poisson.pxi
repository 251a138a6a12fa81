# Poisson emissions with independent features.

cdef enum:
    TABULATED_COUNTS = 1024

cdef double log_factorials[TABULATED_COUNTS]
log_factorials[:] = [lgamma(count + 1.0) for count in range(TABULATED_COUNTS)]


cdef inline bint all_tabulated(const double* x, Py_ssize_t size) noexcept nogil:
    """Whether every value is a whole number in `log_factorials`."""
    cdef int within = ALL_LANES, wrong = 0
    cdef Py_ssize_t k
    cdef vec value, whole
    for k from 0 <= k < size by LANES:
        value = load_within(x + k, size - k)
        whole = larger((value + 2.0 ** 52) - 2.0 ** 52, splat(0.0))
        within &= lanes_below(value, splat(TABULATED_COUNTS))
        wrong |= lanes_below(value, whole) | lanes_below(whole, value)
    return within == ALL_LANES and not wrong


@cython.final
cdef class PoissonScorer(Scorer):
    """Statistics: how often each feature was present, then its sum."""

    cdef const double* rates
    cdef const double* log_rates
    cdef const double* blank

    def __init__(self, rates):
        self.set_shape(len(rates), rates.shape[1])
        self.statistics_rows = 2 * self.width
        self.rates = self.panels(rates, self.padded)
        self.log_rates = self.panels(safe_log(rates), self.padded)
        self.blank = self.rows(np.zeros(self.n), self.padded, -INFINITY)

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef Py_ssize_t t, j, d, width = self.width
        cdef double value, orderings
        cdef vec total, term, zero = splat(0.0)
        cdef bint tabulated = all_tabulated(x, count * width)
        for t in range(count):
            orderings = 0.0
            for d in range(width):
                value = x[t * width + d]
                if tabulated or (0 <= value < TABULATED_COUNTS and value == <int>value):
                    orderings += log_factorials[<int>value]
                elif 0 <= value < LARGEST and value == floor(value):
                    orderings += lgamma(value + 1.0)
                elif value == value:
                    return t
            for j from 0 <= j < self.padded by LANES:
                total = load(self.blank + j) - orderings
                for d in range(width):
                    value = x[t * width + d]
                    # A count of zero is certain at a rate of zero, where the product is NaN.
                    term = value * load(self.log_rates + j * width + d * LANES)
                    term = if_below(zero, splat(value), term, zero)
                    term -= load(self.rates + j * width + d * LANES)
                    total += term if tabulated else if_present(splat(value), term, zero)
                store(out + t * self.padded + j, total)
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
