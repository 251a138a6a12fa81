# Gaussians with full covariances. With W the inverse Cholesky factor over sqrt(2), a frame scores
# constant - |W (x - mean)|^2.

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

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return tile_size(self.width) + max(
            2 * OUTER_FRAMES * self.side * LANES, count + self.width + 2
        )

    cdef inline const vec* columns_of(self, Py_ssize_t j) noexcept nogil:
        return <const vec*>(self.columns + j * self.width * self.width)

    cdef inline void whiten(
        self, const double** frames, int count, Py_ssize_t j, bint gaps, Tile space, vec* sums
    ) noexcept nogil:
        """|W (frame - mean)|^2 of up to four frames, in which gaps count as the mean.

        With `gaps`, the whitened frames themselves are kept.
        """
        cdef Py_ssize_t i, d, width = self.width
        cdef const double* entry = self.whitening + j * (width * (width + 1) // 2)
        cdef vec* offsets = space.offsets
        cdef vec* whitened = space.whitened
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
        double* out, const Tile* space, int tile, bint gaps,
    ) noexcept nogil:
        """Whole tiles from the k-th frame on, which with `gaps` is frame order[k]."""
        cdef Py_ssize_t t, missing, width = self.width
        cdef const double* frames[4]
        cdef vec sums[4]
        cdef vec score
        cdef int r
        while k + tile <= count:
            for r in range(tile):
                frames[r] = x + (order[k + r] if gaps else k + r) * width
            self.whiten(frames, tile, j, gaps, space[0], sums)
            for r in range(tile):
                t, score = order[k + r] if gaps else k + r, load(self.constants + j)
                missing = list_gaps(frames[r], width, space.gaps) if gaps else 0
                if missing == width:
                    score *= 0.0  # padding becomes NaN, and so keeps its -inf
                elif missing:
                    score += marginalise(
                        self.columns_of(j), width, missing, space.whitened + r * width, space
                    )
                else:
                    score -= sums[r]
                store(out + t * self.padded, not_nan(score))
            k += tile
        return k

    cdef void score_vector(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, bint gaps, double* out,
        double* scratch,
    ) noexcept nogil:
        cdef int32_t* order = <int32_t*>(scratch + tile_size(self.width))
        cdef Tile space = tile_in(scratch, self.width)
        cdef Py_ssize_t k
        if gaps:
            sort_by_gaps(x, count, self.width, order)
            k = self.score_tiles(x, order, 0, count, j, out, &space, 4, True)
            self.score_tiles(x, order, k, count, j, out, &space, 1, True)
        else:
            k = self.score_tiles(x, NULL, 0, count, j, out, &space, 4, False)
            self.score_tiles(x, NULL, k, count, j, out, &space, 1, False)

    cdef void fill_gaps(
        self, const double* frame, Py_ssize_t j, vec weight, vec* offsets, vec* weighted,
        double* statistics, const Tile* space,
    ) noexcept nogil:
        """Put conditional means in a frame's gaps; add them and their covariance to the sums."""
        cdef Py_ssize_t a, b, c, width = self.width
        cdef Py_ssize_t* gaps = space.gaps
        cdef Py_ssize_t missing = list_gaps(frame, width, gaps), step = width + missing + 1
        cdef vec* table = space.table
        cdef vec* row
        cdef double* squares = statistics + (1 + width) * self.padded
        cdef vec total, zero = splat(0.0)
        if not missing:
            return
        self.whiten(&frame, 1, j, True, space[0], &total)
        project_out(self.columns_of(j), width, missing, space.whitened, space, True)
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
        cdef vec* offsets = <vec*>(scratch + tile_size(width))
        cdef Tile space = tile_in(scratch, width)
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
                        offsets + t * side, weighted + t * side, statistics + j, &space,
                    )
                add_outer_products(weighted, offsets, frames, side, squares + j, padded)


cdef inline vec not_nan(vec score) noexcept nogil:
    """A frame far enough out to overflow has density zero."""
    return larger(score, splat(-INFINITY))
