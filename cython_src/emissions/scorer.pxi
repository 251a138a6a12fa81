# What the recursions ask of an emission family. Lanes are states; frames are contiguous doubles.

cdef double LARGEST = LARGEST_VALUE


cdef class Scorer(Tables):
    cdef readonly Py_ssize_t n, padded, width
    # Statistics are this many rows of `padded` values.
    cdef readonly Py_ssize_t statistics_rows
    cdef bint fetches_ahead  # `score` prefetches frames itself

    cdef void set_shape(self, Py_ssize_t n, Py_ssize_t width, Py_ssize_t padded=0):
        self.n, self.width, self.padded = n, width, padded or padded_size(n)

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return 0

    cdef Py_ssize_t score(
        self, const double* x, Py_ssize_t count, double* out, double* scratch
    ) noexcept nogil:
        """Padded rows of log P(frame | state). Returns `count`, or the first invalid frame."""
        return 0

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        """Add valid frames to the statistics, given a padded row of state weights for each."""

    cdef void accumulate_frames(
        self, Frames frames, const double* weights, double* statistics, double* staged,
        double* scratch,
    ) noexcept nogil:
        self.accumulate(stage(frames, staged), frames.count, weights, statistics, scratch)

    cdef Py_ssize_t prepare(
        self, Frames frames, Block* block, double* staged, double* scratch
    ) noexcept nogil:
        """`score`, as the recursions take it: shifted."""
        cdef const double* x = stage(frames, staged)
        cdef Py_ssize_t count = frames.count, padded = self.padded
        cdef Py_ssize_t valid = self.score(x, count, block.logs, scratch)
        block.scores, block.exps = Rows(block.logs, NULL), NULL
        if valid < count:
            return valid
        cdef const double* coming = x + count * self.width
        cdef Py_ssize_t width = 0 if self.fetches_ahead else self.width  # to fetch
        if padded == LANES:
            shift_scores(block[0], count, LANES, coming, width)
        elif padded == 2 * LANES:
            shift_scores(block[0], count, 2 * LANES, coming, width)
        else:
            shift_scores(block[0], count, padded, coming, width)
        return count


cdef inline void shift_scores(
    Block block, Py_ssize_t count, Py_ssize_t padded, const double* coming, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t t, j, whole = count - count % LANES
    cdef vec top
    for t from 0 <= t < whole by LANES:
        # The next block's frames arrive from memory while this one is worked on.
        for j from 0 <= j < LANES * width by 8:
            prefetch(coming + t * width + j)
        store(block.shifts + t, finite_or_lowest(row_maxima(block.logs + t * padded, padded)))
    for t in range(whole, count):
        block.shifts[t] = lane(finite_or_lowest(row_max(block.logs + t * padded, padded)), 0)
    for t in range(count):
        top = splat(block.shifts[t])
        for j from 0 <= j < padded by LANES:
            store(block.logs + t * padded + j, load(block.logs + t * padded + j) - top)


cdef inline bint all_ordinary(const double* x, Py_ssize_t size) noexcept nogil:
    """True only if no value is missing, infinite or too large, which their squares' sum shows."""
    cdef Py_ssize_t k, whole = size - size % (4 * LANES)
    cdef vec sums[4]
    cdef vec value
    cdef int c
    for c in range(4):
        sums[c] = splat(0.0)
    for k from 0 <= k < whole by 4 * LANES:
        for c in range(4):
            value = load(x + k + c * LANES)
            sums[c] = multiply_add(value, value, sums[c])
    for k from whole <= k < size by LANES:
        value = load_within(x + k, size - k)
        sums[0] = multiply_add(value, value, sums[0])
    value = (sums[0] + sums[1]) + (sums[2] + sums[3])
    return lanes_below(value, splat(LARGEST * LARGEST)) == ALL_LANES


cdef Py_ssize_t first_too_large(const double* x, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k, size = count * width
    cdef vec value, top = splat(0.0)
    for k from 0 <= k < size by LANES:
        value = load_within(x + k, size - k)
        top = larger(value * value, top)
    if lanes_below(top, splat(LARGEST * LARGEST / 2)) == ALL_LANES:
        return count
    for k in range(size):
        if fabs(x[k]) >= LARGEST:
            return k // width
    return count


cdef inline vec if_present(vec value, vec then, vec otherwise) noexcept nogil:
    return if_below(value, splat(INFINITY), then, otherwise)


cdef inline Py_ssize_t weighted_span(
    const double* weights, Py_ssize_t count, Py_ssize_t step, Py_ssize_t* first
) noexcept nogil:
    """The number of frames from the first to the last that gives a vector of states any weight."""
    first[0] = 0
    while first[0] < count and not lanes_below(splat(0.0), load(weights + first[0] * step)):
        first[0] += 1
    while count > first[0] and not lanes_below(splat(0.0), load(weights + (count - 1) * step)):
        count -= 1
    return count - first[0]


cdef inline vec column_sum(const double* weights, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    cdef vec total = splat(0.0)
    cdef Py_ssize_t t
    for t in range(count):
        total += load(weights + t * step)
    return total
