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
    cdef const double* whitening  # the lower triangle, by rows
    cdef const double* columns  # all of W, by columns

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
        self.columns = self.panels(
            np.tril(whitening).mT.reshape(self.n, -1), self.padded, np.eye(self.width).ravel()
        )
        self.means = self.panels(means, self.padded)
        self.centres = self.means if centres is means else self.panels(centres, self.padded)
        log_volumes = np.log(np.einsum("nii->ni", factors) * scales * sqrt(2 * M_PI)).sum(axis=1)
        self.constants = self.rows(-log_volumes, self.padded, -INFINITY)

    cdef inline Py_ssize_t projection_size(self) noexcept nogil:
        """A tile's offsets and whitened frames, a list of gaps, then the table of `marginalise`."""
        return (9 * self.width + 1 + (self.width + 1) * (2 * self.width + 1)) * LANES

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return self.projection_size() + max(
            2 * OUTER_FRAMES * self.side * LANES, count + self.width + 2
        )

    cdef inline void whiten(
        self, const double** frames, int count, Py_ssize_t j, bint gaps, vec* offsets, vec* sums
    ) noexcept nogil:
        """|W (frame - mean)|^2 of up to four frames, in which gaps count as the mean.

        With `gaps`, the whitened frames themselves are left after the offsets.
        """
        cdef Py_ssize_t i, d, width = self.width
        cdef const double* entry = self.whitening + j * (width * (width + 1) // 2)
        cdef vec* whitened = offsets + 4 * width
        cdef vec upper[4]
        cdef vec lower[4]
        cdef vec offset, mean
        cdef int r
        for d in range(width):
            mean = load(self.means + j * width + d * LANES)
            for r in range(count):
                offset = frames[r][d] - mean
                offsets[d * count + r] = if_present(offset, offset, splat(0.0)) if gaps else offset
        # Rows of W go in pairs, to halve the loads; an odd one out goes first.
        for r in range(count):
            upper[r] = load(entry) * offsets[r] if width % 2 else splat(0.0)
            sums[r] = upper[r] * upper[r]
            if gaps:
                whitened[r * width] = upper[r]
        entry += width % 2 * LANES
        for i in range(width % 2, width, 2):
            for r in range(count):
                upper[r] = splat(0.0)
                lower[r] = load(entry + (2 * i + 2) * LANES) * offsets[(i + 1) * count + r]
            for d in range(i + 1):
                for r in range(count):
                    offset = in_register(offsets[d * count + r])
                    upper[r] = multiply_add(load(entry + d * LANES), offset, upper[r])
                    lower[r] = multiply_add(load(entry + (i + 1 + d) * LANES), offset, lower[r])
            for r in range(count):
                sums[r] = multiply_add(upper[r], upper[r], sums[r])
                sums[r] = multiply_add(lower[r], lower[r], sums[r])
                if gaps:
                    whitened[r * width + i], whitened[r * width + i + 1] = upper[r], lower[r]
            entry += (2 * i + 3) * LANES

    cdef inline Py_ssize_t score_tiles(
        self, const double* x, const int32_t* order, Py_ssize_t k, Py_ssize_t count, Py_ssize_t j,
        double* out, vec* scratch, int tile, bint gaps,
    ) noexcept nogil:
        """Whole tiles from the k-th frame on, which with `gaps` is frame order[k]."""
        cdef Py_ssize_t t, missing, width = self.width
        cdef Py_ssize_t* columns = <Py_ssize_t*>(scratch + 8 * width)
        cdef const double* frames[4]
        cdef vec sums[4]
        cdef vec score
        cdef int r
        while k + tile <= count:
            for r in range(tile):
                frames[r] = x + (order[k + r] if gaps else k + r) * width
            self.whiten(frames, tile, j, gaps, scratch, sums)
            for r in range(tile):
                t, score = order[k + r] if gaps else k + r, load(self.constants + j)
                missing = list_gaps(frames[r], width, columns) if gaps else 0
                if missing == width:
                    score *= 0.0  # padding becomes NaN, and so keeps its -inf
                elif missing:
                    score += self.marginalise(j, missing, scratch + (4 + r) * width, scratch)
                else:
                    score -= sums[r]
                store(out + t * self.padded, not_nan(score))
            k += tile
        return k

    cdef vec marginalise(
        self, Py_ssize_t j, Py_ssize_t missing, const vec* whitened, vec* scratch
    ) noexcept nogil:
        """Score a frame whose gaps are listed, by Gram-Schmidt on rows of width + missing + 1.

        Row a < missing: an orthogonal direction, its coefficients on the missing features, and
        1 / its squared length. The last row: the residual, and the gaps' conditional offsets.
        """
        cdef Py_ssize_t a, b, i, width = self.width, step = width + missing + 1
        cdef const Py_ssize_t* columns = <Py_ssize_t*>(scratch + 8 * width)
        cdef vec* table = scratch + 9 * width + 1
        cdef vec* residual = table + missing * step
        cdef vec* row
        cdef const vec* source
        cdef vec value, volume = splat(1.0), score = splat(0.0)
        for a in range(missing + 1):
            row, source = table + a * step, whitened
            if a < missing:
                source = <const vec*>(self.columns + (j * width + columns[a] * LANES) * width)
            for i in range(width):
                row[i] = in_register(source[i])
            for i in range(missing):
                row[width + i] = splat(i == a)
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
        return score - dot(residual, residual, width)

    cdef void score_vector(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, bint gaps, double* out,
        double* scratch,
    ) noexcept nogil:
        cdef int32_t* order = <int32_t*>(scratch + self.projection_size())
        cdef Py_ssize_t k
        if gaps:
            sort_by_gaps(x, count, self.width, order)
            k = self.score_tiles(x, order, 0, count, j, out, <vec*>scratch, 4, True)
            self.score_tiles(x, order, k, count, j, out, <vec*>scratch, 1, True)
        else:
            k = self.score_tiles(x, NULL, 0, count, j, out, <vec*>scratch, 4, False)
            self.score_tiles(x, NULL, k, count, j, out, <vec*>scratch, 1, False)

    cdef void fill_gaps(
        self, const double* frame, Py_ssize_t j, vec weight, vec* offsets, vec* weighted,
        double* statistics, vec* scratch,
    ) noexcept nogil:
        """Put conditional means in a frame's gaps; add them and their covariance to the sums."""
        cdef Py_ssize_t a, b, c, width = self.width
        cdef Py_ssize_t* gaps = <Py_ssize_t*>(scratch + 8 * width)
        cdef Py_ssize_t missing = list_gaps(frame, width, gaps), step = width + missing + 1
        cdef vec* table = scratch + 9 * width + 1
        cdef vec* row
        cdef double* squares = statistics + (1 + width) * self.padded
        cdef vec total, zero = splat(0.0)
        if not missing:
            return
        self.whiten(&frame, 1, j, True, scratch, &total)
        self.marginalise(j, missing, scratch + 4 * width, scratch)
        for a in range(missing):
            c = gaps[a]
            total = load(self.means + j * width + c * LANES)
            total -= load(self.centres + j * width + c * LANES)
            offsets[c] = if_below(zero, weight, total + table[missing * step + width + a], zero)
            weighted[c] = weight * offsets[c]
            add_to(statistics + (1 + c) * self.padded, weighted[c])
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


cdef inline Py_ssize_t list_gaps(
    const double* frame, Py_ssize_t width, Py_ssize_t* columns
) noexcept nogil:
    cdef Py_ssize_t d, missing = 0
    for d in range(width):
        columns[missing] = d
        missing += frame[d] != frame[d]
    return missing


cdef void sort_by_gaps(
    const double* x, Py_ssize_t count, Py_ssize_t width, int32_t* order
) noexcept nogil:
    """Frames with equally many gaps then follow each other, and their branches are predicted."""
    cdef int32_t* missing = order + count
    cdef int32_t* starts = missing + count
    cdef Py_ssize_t t
    memset(starts, 0, (width + 2) * sizeof(int32_t))
    for t in range(count):
        missing[t] = count_missing(x + t * width, width)
        starts[missing[t] + 1] += 1
    for t in range(width):
        starts[t + 1] += starts[t]
    for t in range(count):
        order[starts[missing[t]]] = t
        starts[missing[t]] += 1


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
