# Gaussians with full covariances. With W the inverse Cholesky factor over sqrt(2), a frame scores
# constant - |W (x - mean)|^2.
#
# Missing features are integrated out by least squares: projecting W's columns for them out of the
# whitened frame leaves the marginal's quadratic form, and gives their conditional mean and
# covariance on the way. No submatrix is factorised.

cdef enum:
    OUTER_FRAMES = 16  # frames whose offsets stay in L1 while their outer products are summed


@cython.final
cdef class FullGaussianScorer(GaussianScorer):
    """Statistics, about `centres`: the count, sums, then a (side, side) lower triangle."""

    cdef readonly Py_ssize_t side
    cdef const double* whitening

    def __init__(self, means, covariances, centres, Py_ssize_t padded=0):
        self.set_shape(len(means), means.shape[1], padded)
        self.side = round_up(self.width, 4)
        self.statistics_rows = 1 + self.width + self.side * self.side
        # Factorising correlations keeps features of very different scales apart.
        scales = np.sqrt(np.einsum("nii->ni", covariances))
        factors = np.linalg.cholesky(covariances / scales[:, :, None] / scales[:, None, :])
        whitening = np.linalg.inv(factors) / (scales[:, None, :] * sqrt(2.0))
        lower = np.tri(self.width, dtype=bool)
        self.whitening = self.panels(whitening[:, lower], self.padded, np.eye(self.width)[lower])
        self.means = self.panels(means, self.padded)
        self.centres = self.means if centres is means else self.panels(centres, self.padded)
        log_volumes = np.log(np.einsum("nii->ni", factors) * scales * sqrt(2 * M_PI)).sum(axis=1)
        self.constants = self.rows(-log_volumes, self.padded, -INFINITY)

    cdef inline Py_ssize_t projection_size(self) noexcept nogil:
        return ((self.width + 1) * (2 * self.width + 1) + self.width) * LANES

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return self.projection_size() + 2 * OUTER_FRAMES * self.side * LANES

    cdef inline const double* whitening_of(self, Py_ssize_t j) noexcept nogil:
        return self.whitening + j * (self.width * (self.width + 1) // 2)

    cdef inline Py_ssize_t score_tiles(
        self, const double* x, Py_ssize_t t, Py_ssize_t count, Py_ssize_t j, double* out,
        vec* offsets, int frames,
    ) noexcept nogil:
        cdef Py_ssize_t i, d, width = self.width
        cdef const double* entry
        cdef const double* means = self.means + j * width
        cdef vec sums[4]
        cdef vec upper[4]
        cdef vec lower[4]
        cdef vec offset, mean
        cdef int r
        while t + frames <= count:
            for d in range(width):
                mean = load(means + d * LANES)
                for r in range(frames):
                    offsets[d * frames + r] = x[(t + r) * width + d] - mean
            # Rows of W go in pairs, to halve the loads; an odd one out goes first.
            entry = self.whitening_of(j)
            for r in range(frames):
                upper[r] = load(entry) * offsets[r] if width % 2 else splat(0.0)
                sums[r] = upper[r] * upper[r]
            entry += width % 2 * LANES
            for i in range(width % 2, width, 2):
                for r in range(frames):
                    upper[r] = splat(0.0)
                    lower[r] = load(entry + (2 * i + 2) * LANES) * offsets[(i + 1) * frames + r]
                for d in range(i + 1):
                    for r in range(frames):
                        offset = in_register(offsets[d * frames + r])
                        upper[r] = multiply_add(load(entry + d * LANES), offset, upper[r])
                        lower[r] = multiply_add(load(entry + (i + 1 + d) * LANES), offset, lower[r])
                for r in range(frames):
                    sums[r] = multiply_add(upper[r], upper[r], sums[r])
                    sums[r] = multiply_add(lower[r], lower[r], sums[r])
                entry += (2 * i + 3) * LANES
            for r in range(frames):
                store(out + (t + r) * self.padded, not_nan(load(self.constants + j) - sums[r]))
            t += frames
        return t

    cdef vec marginalise(
        self, const double* frame, Py_ssize_t j, Py_ssize_t missing, vec* table
    ) noexcept nogil:
        """Score a frame with gaps, by Gram-Schmidt on rows of width + missing + 1 vectors.

        Row a < missing: an orthogonal direction, its coefficients on the missing features, and
        1 / its squared length. The last row: the residual, and the gaps' conditional offsets.
        """
        cdef Py_ssize_t a = 0, b, i, d, width = self.width, step = width + missing + 1
        cdef const double* entry = self.whitening_of(j)
        cdef vec* residual = table + missing * step
        cdef vec* row
        cdef vec value, volume = splat(1.0), zero = splat(0.0), score = load(self.constants + j)
        for d in range(width):
            value = splat(frame[d]) - load(self.means + j * width + d * LANES)
            residual[d] = if_present(value, value, zero)
        # From the last row up, so that each result can take the place of its own offset.
        for i in range(width - 1, -1, -1):
            residual[i] = dot(<const vec*>entry + i * (i + 1) // 2, residual, i + 1)
        for d in range(width):
            if frame[d] != frame[d]:
                row = table + a * step
                for i in range(width):
                    row[i] = load(entry + (i * (i + 1) // 2 + d) * LANES) if i >= d else zero
                for i in range(missing):
                    row[width + i] = splat(i == a)
                residual[width + a] = zero
                a += 1
        for a in range(missing):
            row = table + a * step
            value = dot(row, row, width)
            row[step - 1] = splat(1.0) / value
            # One log serves all the gaps, unless their product might leave the range.
            if lanes_below(splat(1e30), larger(value, row[step - 1])) or a >= 8:
                score -= 0.5 * vector_log(value)
            else:
                volume *= value
            for b in range(a + 1, missing + 1):
                value = -dot(row, table + b * step, width) * row[step - 1]
                for i in range(width + a + 1):
                    table[b * step + i] = multiply_add(value, row[i], table[b * step + i])
        score += 0.5 * (missing * log(M_PI) - vector_log(volume))
        return not_nan(score - dot(residual, residual, width))

    cdef void score_vector(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, bint gaps, double* out,
        double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t t = 0, stop, missing, width = self.width
        cdef vec* table = <vec*>scratch
        while t < count:
            stop = t if gaps else count
            while stop < count and not count_missing(x + stop * width, width):
                stop += 1
            t = self.score_tiles(x, t, stop, j, out, table, 4)
            t = self.score_tiles(x, t, stop, j, out, table, 1)
            if t == count:
                break
            missing = count_missing(x + t * width, width)
            if missing < width:
                store(out + t * self.padded, self.marginalise(x + t * width, j, missing, table))
            else:
                # Zero for every state; padding keeps its -inf.
                store(out + t * self.padded, not_nan(0.0 * load(self.constants + j)))
            t += 1

    cdef void fill_gaps(
        self, const double* frame, Py_ssize_t j, vec weight, vec* offsets, vec* weighted,
        double* statistics, vec* table,
    ) noexcept nogil:
        """Put conditional means in a frame's gaps; add them and their covariance to the sums."""
        cdef Py_ssize_t width = self.width, missing = count_missing(frame, width)
        cdef Py_ssize_t a, b, c, step = width + missing + 1
        cdef Py_ssize_t* gaps = <Py_ssize_t*>(table + (missing + 1) * step)
        cdef vec* row
        cdef double* squares = statistics + (1 + width) * self.padded
        cdef vec total, zero = splat(0.0)
        if not missing:
            return
        self.marginalise(frame, j, missing, table)
        a = 0
        for c in range(width):
            if frame[c] != frame[c]:
                gaps[a] = c
                total = load(self.means + j * width + c * LANES)
                total -= load(self.centres + j * width + c * LANES)
                offsets[c] = if_below(zero, weight, total + table[missing * step + width + a], zero)
                weighted[c] = weight * offsets[c]
                add_to(statistics + (1 + c) * self.padded, weighted[c])
                a += 1
        for a in range(missing):
            for b in range(a + 1):
                total = zero
                for c in range(a, missing):
                    row = table + c * step
                    total = multiply_add(row[width + a] * row[step - 1], row[width + b], total)
                add_to(
                    squares + (gaps[a] * self.side + gaps[b]) * self.padded, 0.5 * weight * total
                )

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t j, start, t, d, frames, width = self.width, side = self.side
        cdef Py_ssize_t padded = self.padded
        cdef bint gaps = not all_ordinary(x, count * width)
        cdef vec* offsets = <vec*>(scratch + self.projection_size())
        cdef vec* weighted = offsets + OUTER_FRAMES * side
        cdef double* squares = statistics + (1 + width) * padded
        cdef vec weight, centre, offset, total
        for t in range(2 * OUTER_FRAMES):
            fill(<double*>(offsets + t * side + width), (side - width) * LANES, 0.0)
        for j from 0 <= j < padded by LANES:
            for start from 0 <= start < count by OUTER_FRAMES:
                frames = min(<Py_ssize_t>OUTER_FRAMES, count - start)
                weight = column_sum(weights + start * padded + j, frames, padded)
                if not lanes_below(splat(0.0), weight):
                    continue
                add_to(statistics + j, weight)
                for d in range(width):
                    centre, total = load(self.centres + j * width + d * LANES), splat(0.0)
                    for t in range(frames):
                        offset = x[(start + t) * width + d] - centre
                        if gaps:
                            offset = if_present(offset, offset, splat(0.0))
                        weight = load(weights + (start + t) * padded + j) * offset
                        offsets[t * side + d], weighted[t * side + d] = offset, weight
                        total += weight
                    add_to(statistics + (1 + d) * padded + j, total)
                for t in range(frames if gaps else 0):
                    self.fill_gaps(
                        x + (start + t) * width, j, load(weights + (start + t) * padded + j),
                        offsets + t * side, weighted + t * side, statistics + j, <vec*>scratch,
                    )
                add_outer_products(weighted, offsets, frames, side, squares + j, padded)


cdef inline vec not_nan(vec score) noexcept nogil:
    """A frame far enough out to overflow has density zero."""
    return larger(score, splat(-INFINITY))


cdef inline Py_ssize_t count_missing(const double* frame, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t d, missing = 0
    for d in range(width):
        missing += frame[d] != frame[d]
    return missing


cdef inline vec dot(const vec* first, const vec* second, Py_ssize_t size) noexcept nogil:
    cdef vec even = splat(0.0), odd = first[size - 1] * second[size - 1] if size % 2 else even
    cdef Py_ssize_t i
    for i in range(0, size - 1, 2):
        even = multiply_add(first[i], second[i], even)
        odd = multiply_add(first[i + 1], second[i + 1], odd)
    return even + odd


cdef void add_outer_products(
    const vec* left, const vec* right, Py_ssize_t frames, Py_ssize_t side, double* out,
    Py_ssize_t step,
) noexcept nogil:
    """The lower triangle of the sum of left[t] x right[t], in tiles of 4 by 2."""
    cdef vec sums[8]
    cdef vec factor
    cdef Py_ssize_t row, column, t
    cdef int k
    for row in range(0, side, 4):
        for column in range(0, row + 4, 2):
            for k in range(8):
                sums[k] = splat(0.0)
            for t in range(frames):
                for k in range(4):
                    factor = in_register(left[t * side + row + k])
                    sums[2 * k] = multiply_add(factor, right[t * side + column], sums[2 * k])
                    sums[2 * k + 1] = multiply_add(
                        factor, right[t * side + column + 1], sums[2 * k + 1]
                    )
            for k in range(8):
                add_to(out + ((row + k // 2) * side + column + k % 2) * step, sums[k])
