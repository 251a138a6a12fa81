# Gaussians with independent features. Differences from the mean are taken before anything is
# squared, so an offset in the data costs no precision.

cdef enum:
    FETCH_AHEAD = 512  # values
    TRIAL_FRAMES = 64  # the most that are scored in vain before a gap is noticed


@cython.final
cdef class DiagonalGaussianScorer(GaussianScorer):
    """Statistics, about `centres`: each feature's count, then sums, then sums of squares."""

    cdef const double* curvatures
    cdef const double* normalisers
    cdef bint scores_show_faults  # a value past LARGEST takes the first state below -1e99

    def __init__(self, means, variances, centres, Py_ssize_t padded=0):
        self.set_shape(len(means), means.shape[1], padded)
        self.statistics_rows = 3 * self.width
        self.means = self.panels(means, self.padded)
        self.centres = self.means if centres is means else self.panels(centres, self.padded)
        cdef double* curvatures = self.panels(variances, self.padded)
        cdef double* normalisers = self.filled(self.padded * self.width, 0.0)
        cdef double* constants = self.filled(self.padded, -INFINITY)
        cdef Py_ssize_t i, d, place
        self.curvatures, self.normalisers, self.constants = curvatures, normalisers, constants
        fill(constants, self.n, 0.0)
        self.scores_show_faults = self.fetches_ahead = True
        for place from 0 <= place < self.width * LANES by LANES:
            if curvatures[place] > 1e200 or fabs(self.means[place]) > LARGEST / 2:
                self.scores_show_faults = False
        for i in range(self.n):
            for d in range(self.width):
                place = panel_place(d, i, self.width)
                normalisers[place] = -0.5 * (log(curvatures[place]) + log(2 * M_PI))
                curvatures[place] = -0.5 / curvatures[place]
                constants[i] += normalisers[place]

    cdef inline Py_ssize_t score_tiles(
        self, const double* x, Py_ssize_t t, Py_ssize_t count, Py_ssize_t j, double* out,
        int frames, int across, bint gaps, bint unchecked,
    ) noexcept nogil:
        """Whole tiles of `frames` by `across` vectors, from frame t on. Returns the next frame.

        That is 0 for `unchecked` frames whose first state's scores may show a gap or a fault.
        """
        cdef Py_ssize_t d, place, width = self.width, padded = self.padded
        cdef const double* means = self.means + j * width
        cdef const double* curvatures = self.curvatures + j * width
        cdef const double* normalisers = self.normalisers + j * width
        cdef const double* constants = self.constants + j
        cdef vec sums[8]
        cdef vec value, offset, more, total = splat(0.0)
        cdef int r, v, c
        while t + frames <= count:
            for r in range(frames):
                for v in range(across):
                    sums[r * across + v] = load(constants + v * LANES)
            for d in range(width):
                if unchecked:
                    prefetch(x + t * width + d * frames + FETCH_AHEAD)
                for r in range(frames):
                    value = splat(x[(t + r) * width + d])
                    for v in range(across):
                        c, place = r * across + v, (v * width + d) * LANES
                        offset = value - load(means + place)
                        more = multiply_add(offset * load(curvatures + place), offset, sums[c])
                        if gaps:
                            more = if_present(value, more, sums[c] - load(normalisers + place))
                        sums[c] = more
            for r in range(frames):
                for v in range(across):
                    store(out + (t + r) * padded + j + v * LANES, sums[r * across + v])
                more = more + sums[r * across] if r else sums[0]
            total += more
            t += frames
        return 0 if unchecked and not lanes_below(splat(-1e90), total) & 1 else t

    cdef inline Py_ssize_t score_across(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, double* out, int across, bint gaps,
        bint unchecked,
    ) noexcept nogil:
        cdef Py_ssize_t t = self.score_tiles(x, 0, count, j, out, 4, across, gaps, unchecked)
        if t + 4 <= count:  # the whole tiles were refused
            return 0
        return self.score_tiles(x, t, count, j, out, 1, across, gaps, unchecked)

    cdef inline Py_ssize_t try_first_states(
        self, const double* x, Py_ssize_t count, double* out
    ) noexcept nogil:
        """Up to two vectors of states. Returns `count`, or 0 if the frames need checking."""
        if self.padded == LANES:
            return self.score_across(x, count, 0, out, 1, False, True)
        return self.score_across(x, count, 0, out, 2, False, True)

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        """The first states' scores check the input, until they find something to look into."""
        cdef Py_ssize_t trial, t = 0, padded = self.padded, width = self.width
        cdef Py_ssize_t passed = self.scores_show_faults
        while passed and t < count:
            # The first trial is short, since frames with gaps tend to come together.
            trial = min(<Py_ssize_t>(TRIAL_FRAMES if t else 8), count - t)
            passed = self.try_first_states(x + t * width, trial, out + t * padded)
            t += passed
        self.score_states(x, t, 2 * LANES, padded, False, out, scratch)
        if t == count:
            return count
        return t + GaussianScorer.score(self, x + t * width, count - t, out + t * padded, scratch)

    cdef void score_states(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, Py_ssize_t stop, bint gaps,
        double* out, double* scratch,
    ) noexcept nogil:
        while j + 2 * LANES <= stop and not gaps:
            self.score_across(x, count, j, out, 2, False, False)
            j += 2 * LANES
        while j < stop:
            if gaps:
                self.score_across(x, count, j, out, 1, True, False)
            else:
                self.score_across(x, count, j, out, 1, False, False)
            j += LANES

    cdef inline Py_ssize_t accumulate_tiles(
        self, const double* x, Py_ssize_t count, const double* weights, vec total, Py_ssize_t j,
        Py_ssize_t d, double* statistics, int features, bint gaps,
    ) noexcept nogil:
        cdef Py_ssize_t t, width = self.width, padded = self.padded
        cdef const double* centres = self.centres + j * width
        cdef vec counts[3]
        cdef vec sums[3]
        cdef vec squares[3]
        cdef vec value, offset, weight, zero = splat(0.0)
        cdef int f
        while d + features <= width:
            for f in range(features):
                sums[f] = squares[f] = zero
                counts[f] = zero if gaps else total
            for t in range(count):
                weight = load(weights + t * padded + j)
                for f in range(features):
                    value = splat(x[t * width + d + f])
                    offset = value - load(centres + (d + f) * LANES)
                    if gaps:
                        offset = if_present(value, offset, zero)
                        counts[f] += if_present(value, weight, zero)
                    value = weight * offset
                    sums[f] += value
                    squares[f] = multiply_add(value, offset, squares[f])
            for f in range(features):
                add_to(statistics + (d + f) * padded + j, counts[f])
                add_to(statistics + (width + d + f) * padded + j, sums[f])
                add_to(statistics + (2 * width + d + f) * padded + j, squares[f])
            d += features
        return d

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef bint gaps = not all_ordinary(x, count * self.width)
        cdef Py_ssize_t j, d, first, span
        cdef const double* values
        cdef const double* shares
        cdef vec total
        for j from 0 <= j < self.padded by LANES:
            span = weighted_span(weights + j, count, self.padded, &first)
            if not span:
                continue
            values, shares = x + first * self.width, weights + first * self.padded
            total = column_sum(shares + j, span, self.padded)
            if gaps:
                d = self.accumulate_tiles(values, span, shares, total, j, 0, statistics, 3, True)
            else:
                d = self.accumulate_tiles(values, span, shares, total, j, 0, statistics, 3, False)
            self.accumulate_tiles(values, span, shares, total, j, d, statistics, 1, True)
