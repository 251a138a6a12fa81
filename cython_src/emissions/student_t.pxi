# Student-t emissions with independent features. With u = (x - mean)^2 / (degrees scale^2), a
# feature scores normaliser - (degrees + 1) / 2 log(1 + u).

cdef inline vec log_one_plus(vec u) noexcept nogil:
    cdef vec total = 1.0 + u
    # What the sum rounded away matters when many degrees of freedom multiply a small u.
    return vector_log(total) + if_below(u, splat(0.5), u - (total - 1.0), splat(0.0))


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

    cdef inline vec distance(self, double value, Py_ssize_t place) noexcept nogil:
        cdef vec z = (value - load(self.means + place)) * load(self.stretches + place)
        return smaller(z * z, splat(1e305))

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        cdef Py_ssize_t t, j, d, place, width = self.width, valid = first_too_large(x, count, width)
        cdef vec total
        for j from 0 <= j < self.padded by LANES:
            for t in range(valid):
                total = load(self.blank + j)
                for d in range(width):
                    if x[t * width + d] == x[t * width + d]:
                        place = j * width + d * LANES
                        total += multiply_add(
                            log_one_plus(self.distance(x[t * width + d], place)),
                            load(self.powers + place),
                            load(self.normalisers + place),
                        )
                store(out + t * self.padded + j, total)
        return valid

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t t, j, d, place, width = self.width, padded = self.padded
        cdef vec sums[5]
        cdef vec weight, u, share, offset
        cdef int k
        for j from 0 <= j < padded by LANES:
            for d in range(width):
                place = j * width + d * LANES
                for k in range(5):
                    sums[k] = splat(0.0)
                for t in range(count):
                    if x[t * width + d] == x[t * width + d]:
                        weight = load(weights + t * padded + j)
                        u = self.distance(x[t * width + d], place)
                        share = weight / (1.0 + u)
                        offset = x[t * width + d] - load(self.centres + place)
                        sums[0] += weight
                        sums[1] += share
                        sums[2] += share * offset
                        sums[3] += share * offset * offset
                        sums[4] += weight * log_one_plus(u)
                for k in range(5):
                    add_to(statistics + (k * width + d) * padded + j, sums[k])
