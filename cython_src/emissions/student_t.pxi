# Student-t emissions with independent features. With u = (x - mean)^2 / (degrees scale^2), a
# feature scores normaliser - (degrees + 1) / 2 log(1 + u).

cdef enum:
    # A log is a long chain of operations. Cut into short loops over this many frames, they overlap.
    STAGED_FRAMES = 32

# log(1 + u) for `log_from_parts`.
cdef struct LogParts:
    vec total
    vec ratio
    vec exponent


cdef inline vec largest_u() noexcept nogil:
    return splat(1e305)


cdef inline LogParts split_log(vec u) noexcept nogil:
    """NaN, which a gap leaves, counts as the largest u."""
    u = smaller(u, largest_u())
    cdef vec total = u + 1.0, biased = nearest_exponent(total), power = bits_to_exponent(biased)
    # From u itself: what the sum rounds away matters when many degrees multiply a small u.
    return LogParts(total, (u - (power - 1.0)) / (total + power), biased - exponent_bias())


@cython.final
cdef class StudentTScorer(Scorer):
    """Statistics for each feature, with q = 1 / (1 + u) and d = x - centre: the weighted sums of
    1, q, q d, q d^2 and log(1 + u)."""

    cdef const double* means
    cdef const double* centres
    cdef const double* stretches
    cdef const double* powers
    cdef const double* normalisers
    cdef const double* constants
    cdef bint shares_degrees  # among the features of each state

    def __init__(self, means, scales, degrees, normalisers, centres):
        self.set_shape(len(means), means.shape[1])
        self.statistics_rows = 5 * self.width
        self.means = self.panels(means, self.padded)
        self.centres = self.panels(centres, self.padded)
        self.stretches = self.panels(1 / (np.sqrt(degrees) * scales), self.padded)
        self.powers = self.panels(-0.5 * (degrees + 1), self.padded)
        self.normalisers = self.panels(normalisers, self.padded)
        self.constants = self.rows(normalisers.sum(axis=1), self.padded, -INFINITY)
        self.shares_degrees = (degrees == degrees[:, :1]).all()

    cdef inline void split_logs(
        self, const double* column, Py_ssize_t count, Py_ssize_t place, LogParts* parts
    ) noexcept nogil:
        cdef vec u, mean = load(self.means + place), stretch = load(self.stretches + place)
        cdef Py_ssize_t t, width = self.width
        for t in range(count):
            u = (column[t * width] - mean) * stretch
            parts[t] = split_log(u * u)

    cdef inline void score_apart(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, bint gaps, double* out
    ) noexcept nogil:
        """A log for each feature."""
        cdef LogParts parts[STAGED_FRAMES]
        cdef Py_ssize_t t, d, place, width = self.width, padded = self.padded
        cdef vec before, more, power, normaliser
        for t in range(count):
            store(out + t * padded, load(self.constants + j))
        for d in range(width):
            place = j * width + d * LANES
            power, normaliser = load(self.powers + place), load(self.normalisers + place)
            self.split_logs(x + d, count, place, parts)
            for t in range(count):
                before = load(out + t * padded)
                more = log_from_parts(parts[t].ratio, parts[t].exponent)
                more = multiply_add(more, power, before)
                if gaps:
                    more = if_present(splat(x[t * width + d]), more, before - normaliser)
                store(out + t * padded, more)

    cdef inline Py_ssize_t multiply_features(
        self, const double* x, Py_ssize_t t, Py_ssize_t count, Py_ssize_t j, vec* products,
        vec* constants, int frames, bint gaps,
    ) noexcept nogil:
        """The product of 1 + u over the features, carried as its excess over 1."""
        cdef Py_ssize_t d, place, width = self.width
        cdef vec excess[8]
        cdef vec value, root, zero = splat(0.0)
        cdef int r
        while t + frames <= count:
            for r in range(frames):
                excess[r], constants[t + r] = zero, load(self.constants + j)
            for d in range(width):
                place = j * width + d * LANES
                for r in range(frames):
                    value = splat(x[(t + r) * width + d])
                    root = (value - load(self.means + place)) * load(self.stretches + place)
                    if gaps:
                        root = if_present(value, root, zero)
                        constants[t + r] -= if_present(value, zero, load(self.normalisers + place))
                    excess[r] = multiply_add(multiply_add(root, excess[r], root), root, excess[r])
            for r in range(frames):
                products[t + r] = excess[r]
            t += frames
        return t

    cdef inline void score_together(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, bint gaps, double* out
    ) noexcept nogil:
        """One log for all features, in each frame whose product stays in range."""
        cdef LogParts parts[STAGED_FRAMES]
        cdef vec products[STAGED_FRAMES]
        cdef vec constants[STAGED_FRAMES]
        cdef vec logs, most = splat(0.0), power = load(self.powers + j * self.width)
        cdef Py_ssize_t t = 0, padded = self.padded
        if not gaps:
            t = self.multiply_features(x, t, count, j, products, constants, 8, False)
        t = self.multiply_features(x, t, count, j, products, constants, 4, True)
        self.multiply_features(x, t, count, j, products, constants, 1, True)
        for t in range(count):
            parts[t] = split_log(products[t])
            most = larger(most, parts[t].total)
        for t in range(count):
            logs = log_from_parts(parts[t].ratio, parts[t].exponent)
            store(out + t * padded, multiply_add(logs, power, constants[t]))
        for t in range(0 if lanes_below(most, largest_u()) == ALL_LANES else count):
            if lanes_below(products[t], largest_u()) != ALL_LANES:
                self.score_apart(x + t * self.width, 1, j, True, out + t * padded)

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef Py_ssize_t j, t, frames, width = self.width, padded = self.padded
        cdef bint gaps = not all_ordinary(x, count * width)
        cdef Py_ssize_t valid = first_too_large(x, count, width) if gaps else count
        for j from 0 <= j < padded by LANES:
            for t from 0 <= t < valid by STAGED_FRAMES:
                frames = min(<Py_ssize_t>STAGED_FRAMES, valid - t)
                if self.shares_degrees:
                    self.score_together(x + t * width, frames, j, gaps, out + t * padded + j)
                else:
                    self.score_apart(x + t * width, frames, j, gaps, out + t * padded + j)
        return valid

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t t, j, d, start, frames, place, width = self.width, padded = self.padded
        cdef bint gaps = not all_ordinary(x, count * width)
        cdef LogParts parts[STAGED_FRAMES]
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
                    self.split_logs(column, frames, place, parts)
                    for t in range(frames):
                        weight = load(weights + (start + t) * padded + j)
                        offset = column[t * width] - load(self.centres + place)
                        if gaps:
                            weight = if_present(offset, weight, zero)
                            offset = if_present(offset, offset, zero)
                        share = weight / parts[t].total
                        sums[0] += weight
                        sums[1] += share
                        share *= offset
                        sums[2] += share
                        sums[3] = multiply_add(share, offset, sums[3])
                        sums[4] = multiply_add(
                            weight, log_from_parts(parts[t].ratio, parts[t].exponent), sums[4]
                        )
                for k in range(5):
                    add_to(statistics + (k * width + d) * padded + j, sums[k])
