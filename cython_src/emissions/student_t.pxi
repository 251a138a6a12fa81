# Student-t emissions with independent features. With u = (x - mean)^2 / (degrees scale^2), a
# feature scores normaliser - (degrees + 1) / 2 log(1 + u).

cdef enum:
    # A log is a long chain of operations. Cut into short loops over this many frames, they overlap.
    STAGED_FRAMES = 32


@cython.final
cdef class StudentTScorer(Scorer):
    """Statistics for each feature, with q = 1 / (1 + u) and d = x - centre: the weighted sums of
    1, q, q d, q d^2 and log(1 + u)."""

    cdef const double* means
    cdef const double* centres
    cdef const double* stretches
    cdef const double* powers
    cdef const double* normalisers
    cdef const double* blank

    def __init__(self, means, scales, degrees, normalisers, centres):
        self.set_shape(len(means), means.shape[1])
        self.statistics_rows = 5 * self.width
        self.means = self.panels(means, self.padded)
        self.centres = self.panels(centres, self.padded)
        self.stretches = self.panels(1 / (np.sqrt(degrees) * scales), self.padded)
        self.powers = self.panels(-0.5 * (degrees + 1), self.padded)
        self.normalisers = self.panels(normalisers, self.padded)
        self.blank = self.rows(np.zeros(self.n), self.padded, -INFINITY)

    cdef inline void split_logs(
        self, const double* column, Py_ssize_t count, Py_ssize_t place, vec* ratios,
        vec* exponents, vec* totals,
    ) noexcept nogil:
        """One feature's 1 + u, and its parts for `log_from_parts`. A gap has a large u."""
        cdef vec mean = load(self.means + place), stretch = load(self.stretches + place)
        cdef Py_ssize_t t, width = self.width
        cdef vec u, biased, power
        for t in range(count):
            u = (column[t * width] - mean) * stretch
            u = smaller(u * u, splat(1e305))
            totals[t] = u + 1.0
            biased = nearest_exponent(totals[t])
            power = bits_to_exponent(biased)
            # From u itself: what the sum rounds away matters when many degrees multiply a small u.
            ratios[t] = (u - (power - 1.0)) / (totals[t] + power)
            exponents[t] = biased - exponent_bias()

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef Py_ssize_t t, j, d, start, frames, place, width = self.width, padded = self.padded
        cdef bint gaps = not all_ordinary(x, count * width)
        cdef Py_ssize_t valid = first_too_large(x, count, width) if gaps else count
        cdef vec ratios[STAGED_FRAMES]
        cdef vec exponents[STAGED_FRAMES]
        cdef vec totals[STAGED_FRAMES]
        cdef vec sums[STAGED_FRAMES]
        cdef vec term, power, normaliser
        cdef const double* column
        for j from 0 <= j < padded by LANES:
            for start from 0 <= start < valid by STAGED_FRAMES:
                frames = min(<Py_ssize_t>STAGED_FRAMES, valid - start)
                for t in range(frames):
                    sums[t] = load(self.blank + j)
                for d in range(width):
                    column, place = x + start * width + d, j * width + d * LANES
                    power, normaliser = load(self.powers + place), load(self.normalisers + place)
                    self.split_logs(column, frames, place, ratios, exponents, totals)
                    for t in range(frames):
                        term = multiply_add(
                            log_from_parts(ratios[t], exponents[t]), power, normaliser
                        )
                        if gaps:
                            term = if_present(splat(column[t * width]), term, splat(0.0))
                        sums[t] += term
                for t in range(frames):
                    store(out + (start + t) * padded + j, sums[t])
        return valid

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t t, j, d, start, frames, place, width = self.width, padded = self.padded
        cdef bint gaps = not all_ordinary(x, count * width)
        cdef vec ratios[STAGED_FRAMES]
        cdef vec exponents[STAGED_FRAMES]
        cdef vec totals[STAGED_FRAMES]
        cdef vec sums[5]
        cdef vec weight, share, offset, zero = splat(0.0)
        cdef const double* column
        cdef int k
        for j from 0 <= j < padded by LANES:
            for d in range(width):
                place = j * width + d * LANES
                for k in range(5):
                    sums[k] = zero
                for start from 0 <= start < count by STAGED_FRAMES:
                    frames = min(<Py_ssize_t>STAGED_FRAMES, count - start)
                    column = x + start * width + d
                    self.split_logs(column, frames, place, ratios, exponents, totals)
                    for t in range(frames):
                        weight = load(weights + (start + t) * padded + j)
                        offset = column[t * width] - load(self.centres + place)
                        if gaps:
                            weight = if_present(offset, weight, zero)
                            offset = if_present(offset, offset, zero)
                        share = weight / totals[t]
                        sums[0] += weight
                        sums[1] += share
                        share *= offset
                        sums[2] += share
                        sums[3] = multiply_add(share, offset, sums[3])
                        sums[4] = multiply_add(
                            weight, log_from_parts(ratios[t], exponents[t]), sums[4]
                        )
                for k in range(5):
                    add_to(statistics + (k * width + d) * padded + j, sums[k])
