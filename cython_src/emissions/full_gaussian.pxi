# Gaussians with full covariances. With W the inverse Cholesky factor over sqrt(2), a frame scores
# constant - |W (x - mean)|^2.

cdef enum:
    OUTER_FRAMES = 16  # frames whose offsets stay in L1 while their outer products are summed

# Scratch space.
cdef struct Room:
    vec* offsets  # of a tile of up to four frames from the mean, by feature
    vec* whitened  # of that tile, by frame
    vec* table  # for `project_out`
    vec* spare  # a volume for each frame, or the two sides of the outer products
    Gaps gaps


@cython.final
cdef class FullGaussianScorer(GaussianScorer):
    """Statistics, about `centres`: the count, sums, then a (side, side) lower triangle."""

    cdef readonly Py_ssize_t side
    cdef const double* whitening  # the lower triangle, by rows
    cdef const double* columns  # of W'W if `by_products`, or else of W
    cdef bint by_products

    def __init__(self, means, covariances, centres, Py_ssize_t padded=0):
        self.set_shape(len(means), means.shape[1], padded)
        self.side = round_up(self.width, 4)
        self.statistics_rows = 1 + self.width + self.side * self.side
        # Factorising correlations keeps features of very different scales apart.
        scales = np.sqrt(np.einsum("nii->ni", covariances))
        factors = np.linalg.cholesky(covariances / scales[:, :, None] / scales[:, None, :])
        inverses = np.tril(np.linalg.inv(factors))
        whitening = inverses / (scales[:, None, :] * sqrt(2.0))
        lower = np.tri(self.width, dtype=bool)
        self.whitening = self.panels(whitening[:, lower], self.padded, np.eye(self.width)[lower])
        self.by_products = np.einsum("nij,nij->nj", inverses, inverses).max() <= MOST_INFLATION
        columns = whitening.mT @ whitening if self.by_products else whitening.mT
        self.columns = self.panels(columns, self.padded, np.eye(self.width))
        self.means = self.panels(means, self.padded)
        self.centres = self.means if centres is means else self.panels(centres, self.padded)
        log_volumes = np.log(np.einsum("nii->ni", factors) * scales * sqrt(2 * M_PI)).sum(axis=1)
        self.constants = self.rows(-log_volumes, self.padded, -INFINITY)

    cdef inline Py_ssize_t room_size(self, Py_ssize_t count) noexcept nogil:
        return 8 * self.width * LANES + table_size(self.width) + gaps_size(count, self.width)

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return self.room_size(count) + max(2 * OUTER_FRAMES * self.side, count) * LANES

    cdef inline Room room_in(self, double* scratch, Py_ssize_t count) noexcept nogil:
        cdef vec* offsets = <vec*>scratch
        cdef vec* table = offsets + 8 * self.width
        return Room(
            offsets, offsets + 4 * self.width, table, <vec*>(scratch + self.room_size(count)),
            gaps_in(<double*>table + table_size(self.width), count),
        )

    cdef void note_gaps(self, const double* x, Py_ssize_t count, double* scratch) noexcept nogil:
        list_gaps(x, count, self.width, self.room_in(scratch, count).gaps)

    cdef inline const vec* columns_of(self, Py_ssize_t j) noexcept nogil:
        return <const vec*>(self.columns + j * self.width * self.width)

    cdef inline void offset_frames(
        self, const double* x, const Gaps* gaps, Py_ssize_t k, int count, const double* origins,
        vec* offsets,
    ) noexcept nogil:
        """Frames k to k + count, in the order of any `gaps`, less `origins`. Gaps become zero."""
        cdef Py_ssize_t d, width = self.width
        cdef const double* frames[4]
        cdef vec origin
        cdef int r
        for r in range(count):
            frames[r] = x + (k + r if gaps == NULL else gaps.order[k + r]) * width
        for d in range(width):
            origin = load(origins + d * LANES)
            for r in range(count):
                offsets[d * count + r] = frames[r][d] - origin
        for r in range(0 if gaps == NULL else count):
            for d in range(gaps.starts[k + r], gaps.starts[k + r + 1]):
                offsets[gaps.columns[d] * count + r] = splat(0.0)

    cdef inline void whiten(
        self, const vec* offsets, int count, Py_ssize_t j, bint keep, vec* whitened, vec* sums
    ) noexcept nogil:
        """|W offsets|^2 of up to four frames. To `keep` is to store W offsets too."""
        cdef Py_ssize_t i, d, width = self.width
        cdef const double* entry = self.whitening + j * (width * (width + 1) // 2)
        cdef vec upper[4]
        cdef vec lower[4]
        cdef vec offset
        cdef int r
        # Rows of W go in pairs, to halve the loads; an odd one out goes first.
        for r in range(count):
            upper[r] = load(entry) * offsets[r] if width % 2 else splat(0.0)
            sums[r] = upper[r] * upper[r]
            if keep:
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
                if keep:
                    whitened[r * width + i], whitened[r * width + i + 1] = upper[r], lower[r]
            entry += (2 * i + 3) * LANES

    cdef Marginal any_marginal(
        self, const Room* room, Py_ssize_t k, int r, int tile, Py_ssize_t j, vec square
    ) noexcept nogil:
        """Of the k-th frame, which is the r-th of a whitened tile."""
        cdef const vec* columns = self.columns_of(j)
        cdef const vec* offsets = room.offsets + r
        cdef const int32_t* gaps = room.gaps.columns + room.gaps.starts[k]
        cdef Py_ssize_t width = self.width, missing = room.gaps.starts[k + 1] - room.gaps.starts[k]
        cdef vec held[4 * 8]
        if missing == width:
            # Padding becomes NaN, and so keeps its -inf.
            return Marginal(-load(self.constants + j), splat(1.0))
        if not self.by_products:
            return project_vectors(
                columns, width, gaps, missing, room.whitened + r * width, room.table, False
            )
        if missing == 3:
            return project_products(columns, width, gaps, 3, offsets, tile, square, held, False)
        return project_products(
            columns, width, gaps, missing, offsets, tile, square, room.table, False
        )

    cdef inline Marginal marginal(
        self, const Room* room, Py_ssize_t k, int r, int tile, Py_ssize_t j, vec square
    ) noexcept nogil:
        """`any_marginal`, with the most common cases in registers."""
        cdef const vec* columns = self.columns_of(j)
        cdef const vec* offsets = room.offsets + r
        cdef const int32_t* gaps = room.gaps.columns + room.gaps.starts[k]
        cdef Py_ssize_t width = self.width, missing = room.gaps.starts[k + 1] - room.gaps.starts[k]
        cdef vec held[3 * 6]
        if not missing:
            return Marginal(-square, splat(1.0))
        if missing == 1 < width and self.by_products:
            return project_products(columns, width, gaps, 1, offsets, tile, square, held, False)
        if missing == 2 < width and self.by_products:
            return project_products(columns, width, gaps, 2, offsets, tile, square, held, False)
        return self.any_marginal(room, k, r, tile, j, square)

    cdef inline Py_ssize_t score_tiles(
        self, const double* x, Py_ssize_t k, Py_ssize_t count, Py_ssize_t j, double* out,
        Room room, int tile, bint gaps,
    ) noexcept nogil:
        """Whole tiles from the k-th frame on. With `gaps`, their volumes are left in `room`."""
        cdef Py_ssize_t padded = self.padded
        cdef const double* means = self.means + j * self.width
        cdef vec sums[4]
        cdef vec constant = load(self.constants + j)
        cdef Marginal part
        cdef int r
        while k + tile <= count:
            self.offset_frames(x, &room.gaps if gaps else NULL, k, tile, means, room.offsets)
            self.whiten(room.offsets, tile, j, gaps and not self.by_products, room.whitened, sums)
            for r in range(tile):
                if gaps:
                    part = self.marginal(&room, k + r, r, tile, j, sums[r])
                    room.spare[k + r] = part.volume
                    store(out + room.gaps.order[k + r] * padded, not_nan(constant + part.score))
                else:
                    store(out + (k + r) * padded, not_nan(constant - sums[r]))
            k += tile
        return k

    cdef inline void score_vector(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, bint gaps, double* out, Room room
    ) noexcept nogil:
        cdef Py_ssize_t k, padded = self.padded
        if not gaps:
            k = self.score_tiles(x, 0, count, j, out, room, 4, False)
            self.score_tiles(x, k, count, j, out, room, 1, False)
            return
        k = self.score_tiles(x, 0, count, j, out, room, 4, True)
        self.score_tiles(x, k, count, j, out, room, 1, True)
        for k in range(count):
            if room.gaps.starts[k + 1]:
                add_to(out + room.gaps.order[k] * padded, -0.5 * vector_log(room.spare[k]))

    cdef void score_states(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, Py_ssize_t stop, bint gaps,
        double* out, double* scratch,
    ) noexcept nogil:
        for j from j <= j < stop by LANES:
            self.score_vector(x, count, j, gaps, out + j, self.room_in(scratch, count))

    cdef inline void fill_gaps(
        self, const vec* from_mean, const Room* room, Py_ssize_t k, Py_ssize_t missing,
        Py_ssize_t j, vec weight, vec* offsets, double* squares, vec* table, bint by_products,
    ) noexcept nogil:
        """Put conditional means in the k-th frame's gaps, and add their covariance to `squares`."""
        cdef Py_ssize_t a, b, c, width = self.width, padded = self.padded
        cdef Py_ssize_t length = missing + 1 if by_products else width, step = length + missing + 1
        cdef const int32_t* gaps = room.gaps.columns + room.gaps.starts[k]
        cdef const vec* columns = self.columns_of(j)
        cdef vec* row
        cdef vec total, zero = splat(0.0)
        if by_products:
            project_products(columns, width, gaps, missing, from_mean, 1, zero, table, True)
        else:
            self.whiten(from_mean, 1, j, True, room.whitened, &total)
            project_vectors(columns, width, gaps, missing, room.whitened, table, True)
        for a in range(missing):
            c = j * width + gaps[a] * LANES
            total = load(self.means + c) - load(self.centres + c)
            total += table[missing * step + length + a]
            offsets[gaps[a]] = if_below(zero, weight, total, zero)
            for b in range(a + 1):
                total = zero
                for c in range(a, missing):
                    row = table + c * step
                    total = multiply_add(row[length + a] * row[step - 1], row[length + b], total)
                add_to(squares + (gaps[a] * self.side + gaps[b]) * padded, 0.5 * weight * total)

    cdef inline void complete(
        self, const double* x, const Room* room, Py_ssize_t k, Py_ssize_t j, vec weight,
        vec* offsets, double* squares,
    ) noexcept nogil:
        """`fill_gaps`, with the most common cases in registers."""
        cdef Py_ssize_t missing = room.gaps.starts[k + 1] - room.gaps.starts[k]
        cdef vec* from_mean = offsets
        cdef vec held[3 * 6]
        if missing and self.centres != self.means:
            from_mean = room.offsets
            self.offset_frames(x, &room.gaps, k, 1, self.means + j * self.width, from_mean)
        if missing == 1 and self.by_products:
            self.fill_gaps(from_mean, room, k, 1, j, weight, offsets, squares, held, True)
        elif missing == 2 and self.by_products:
            self.fill_gaps(from_mean, room, k, 2, j, weight, offsets, squares, held, True)
        elif missing:
            self.fill_gaps(
                from_mean, room, k, missing, j, weight, offsets, squares, room.table,
                self.by_products,
            )

    cdef inline void add_frames(
        self, const double* x, Py_ssize_t first, Py_ssize_t count, Py_ssize_t j,
        const double* weights, double* statistics, Room room, bint gaps,
    ) noexcept nogil:
        """Up to OUTER_FRAMES frames, for one vector of states."""
        cdef Py_ssize_t t, d, width = self.width, side = self.side, padded = self.padded
        cdef const double* centres = self.centres + j * width
        cdef double* squares = statistics + (1 + width) * padded + j
        cdef vec* offsets = room.spare
        cdef vec* weighted = offsets + OUTER_FRAMES * side
        cdef vec shares[OUTER_FRAMES]
        cdef vec offset, total = splat(0.0)
        for t in range(count):
            d = room.gaps.order[first + t] if gaps else first + t
            shares[t] = load(weights + d * padded + j)
            total += shares[t]
        if not lanes_below(splat(0.0), total):
            return
        add_to(statistics + j, total)
        for t in range(count):
            self.offset_frames(
                x, &room.gaps if gaps else NULL, first + t, 1, centres, offsets + t * side
            )
        for t in range(count if gaps else 0):
            self.complete(x, &room, first + t, j, shares[t], offsets + t * side, squares)
        for d in range(width):
            total = splat(0.0)
            for t in range(count):
                offset = weighted[t * side + d] = shares[t] * offsets[t * side + d]
                total += offset
            add_to(statistics + (1 + d) * padded + j, total)
        add_outer_products(weighted, offsets, count, side, squares, padded)

    cdef void accumulate(
        self, const double* x, Py_ssize_t count, const double* weights, double* statistics,
        double* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t j, t, frames, width = self.width, side = self.side
        cdef bint gaps = not all_ordinary(x, count * width)
        cdef Room room = self.room_in(scratch, count)
        if gaps:
            self.note_gaps(x, count, scratch)
        for t in range(2 * OUTER_FRAMES):
            fill(<double*>(room.spare + t * side + width), (side - width) * LANES, 0.0)
        for j from 0 <= j < self.padded by LANES:
            for t from 0 <= t < count by OUTER_FRAMES:
                frames = min(<Py_ssize_t>OUTER_FRAMES, count - t)
                if gaps:
                    self.add_frames(x, t, frames, j, weights, statistics, room, True)
                else:
                    self.add_frames(x, t, frames, j, weights, statistics, room, False)


cdef inline vec not_nan(vec score) noexcept nogil:
    """A frame far enough out to overflow has density zero."""
    return larger(score, splat(-INFINITY))
