# Gaussians with full covariances. With W the inverse Cholesky factor over sqrt(2), a frame scores
# constant - |W (x - mean)|^2.

cdef enum:
    HELD_FRAMES = 16  # whose offsets stay in L1 through several short loops

# Scratch space.
cdef struct Room:
    vec* offsets  # from the mean, in tiles of up to four frames, each by feature
    vec* table  # for `project_out`
    vec* spare  # a volume for each frame, or the two sides of the outer products
    Gaps gaps


@cython.final
cdef class FullGaussianScorer(GaussianScorer):
    """Statistics, about `centres`: the count, sums, then a (side, side) lower triangle."""

    cdef readonly Py_ssize_t side
    cdef const double* whitening  # the lower triangle, by rows
    # See `Columns`.
    cdef const double* products
    cdef const double* shrinkages
    cdef const double* credits
    cdef double least_volume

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
        inflations = np.einsum("nij,nij->nj", inverses, inverses)
        self.least_volume = 1e-300 if inflations.max() <= MOST_INFLATION else 1 / MOST_INFLATION
        lengths = np.sqrt(inflations)
        products = (inverses / lengths[:, None, :]).mT @ whitening
        self.products = self.panels(products, self.padded, np.eye(self.width))
        shrinkages = scales * sqrt(2.0) / lengths
        self.shrinkages = self.panels(shrinkages, self.padded)
        self.credits = self.panels(np.log(shrinkages * sqrt(M_PI)), self.padded)
        self.means = self.panels(means, self.padded)
        self.centres = self.means if centres is means else self.panels(centres, self.padded)
        log_volumes = np.log(np.einsum("nii->ni", factors) * scales * sqrt(2 * M_PI)).sum(axis=1)
        self.constants = self.rows(-log_volumes, self.padded, -INFINITY)

    cdef inline Py_ssize_t room_size(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t width = self.width
        return HELD_FRAMES * width * LANES + table_size(width) + gaps_size(count, width)

    cdef Py_ssize_t scratch_size(self, Py_ssize_t count) noexcept nogil:
        return self.room_size(count) + max(2 * HELD_FRAMES * self.side, count) * LANES

    cdef inline Room room_in(self, double* scratch, Py_ssize_t count) noexcept nogil:
        cdef vec* offsets = <vec*>scratch
        cdef vec* table = offsets + HELD_FRAMES * self.width
        return Room(
            offsets, table, <vec*>(scratch + self.room_size(count)),
            gaps_in(<double*>table + table_size(self.width), count, self.width),
        )

    cdef void note_gaps(self, const double* x, Py_ssize_t count, double* scratch) noexcept nogil:
        list_gaps(x, count, self.width, self.room_in(scratch, count).gaps)

    cdef inline Columns columns_of(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t width = self.width
        return Columns(
            width, <const vec*>(self.whitening + j * (width * (width + 1) // 2)),
            <const vec*>(self.products + j * width * width),
            <const vec*>(self.shrinkages + j * width), <const vec*>(self.credits + j * width),
            self.least_volume,
        )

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
        self, const double* x, vec* offsets, bint given, int count, Py_ssize_t j, vec* sums
    ) noexcept nogil:
        """|W offsets|^2 of up to four frames.

        Offsets that are not `given` are taken from x when first needed, so that storing them
        overlaps with the products.
        """
        cdef Py_ssize_t i, d, width = self.width
        cdef const double* entry = self.whitening + j * (width * (width + 1) // 2)
        cdef const double* means = self.means + j * width
        cdef vec upper[4]
        cdef vec lower[4]
        cdef vec offset
        cdef int r
        # Rows of W go in pairs, to halve the loads; an odd one out goes first.
        for r in range(count):
            offset = splat(0.0)
            if width % 2:
                offset = load(entry) * offset_of(x + r * width, means, 0, offsets + r, count, given)
            sums[r] = offset * offset
        entry += width % 2 * LANES
        for i in range(width % 2, width, 2):
            for r in range(count):
                offset = offset_of(x + r * width, means, i + 1, offsets + r, count, given)
                lower[r] = load(entry + (2 * i + 2) * LANES) * offset
                offset = offset_of(x + r * width, means, i, offsets + r, count, given)
                upper[r] = load(entry + i * LANES) * offset
                lower[r] = multiply_add(load(entry + (2 * i + 1) * LANES), offset, lower[r])
            for d in range(i):
                for r in range(count):
                    offset = in_register(offsets[d * count + r])
                    upper[r] = multiply_add(load(entry + d * LANES), offset, upper[r])
                    lower[r] = multiply_add(load(entry + (i + 1 + d) * LANES), offset, lower[r])
            for r in range(count):
                sums[r] = multiply_add(upper[r], upper[r], sums[r])
                sums[r] = multiply_add(lower[r], lower[r], sums[r])
            entry += (2 * i + 3) * LANES

    cdef inline void fill_tiles(
        self, const Room* room, Py_ssize_t first, Py_ssize_t count, int tile, Py_ssize_t j,
        vec* constants,
    ) noexcept nogil:
        """Fill the gaps in `room.offsets`, leaving each frame's volume in `room.spare`."""
        cdef Columns columns = self.columns_of(j)
        cdef const int32_t* starts = room.gaps.starts + first
        cdef vec constant = load(self.constants + j)
        cdef Py_ssize_t k, missing
        cdef Marginal part
        cdef Incomplete frame
        for k in range(count):
            missing = starts[k + 1] - starts[k]
            if not missing:
                constants[k] = constant
                continue
            if missing == columns.width:
                # Padding becomes NaN, and so keeps its -inf.
                part = Marginal(-constant, splat(1.0))
            else:
                frame.offsets = room.offsets + (k & -tile) * columns.width + (k & (tile - 1))
                frame.step, frame.gaps = tile, room.gaps.columns + starts[k]
                part = fill_gaps(columns, frame, missing, NULL, room.table)
            constants[k], room.spare[first + k] = constant + part.credit, part.volume

    cdef inline Py_ssize_t score_tiles(
        self, const double* x, Py_ssize_t first, Py_ssize_t count, Py_ssize_t j, double* out,
        Room room, int tile, bint gaps,
    ) noexcept nogil:
        """Whole tiles from frame `first` on. Returns the next frame."""
        cdef Py_ssize_t k, t, frames, width = self.width, padded = self.padded
        cdef vec constants[HELD_FRAMES]
        cdef vec sums[4]
        cdef vec constant = load(self.constants + j)
        cdef int r
        while first + tile <= count:
            frames = min(count - first, <Py_ssize_t>HELD_FRAMES) & -tile if gaps else tile
            if gaps:
                for k from 0 <= k < frames by tile:
                    self.offset_frames(
                        x, &room.gaps, first + k, tile, self.means + j * width,
                        room.offsets + k * width,
                    )
                self.fill_tiles(&room, first, frames, tile, j, constants)
            for k from 0 <= k < frames by tile:
                self.whiten(x + first * width, room.offsets + k * width, gaps, tile, j, sums)
                for r in range(tile):
                    t = room.gaps.order[first + k + r] if gaps else first + k + r
                    constant = constants[k + r] if gaps else constant
                    store(out + t * padded, not_nan(constant - sums[r]))
            first += frames
        return first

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
            if room.gaps.starts[k + 1] - room.gaps.starts[k] > 1:
                add_to(out + room.gaps.order[k] * padded, -0.5 * vector_log(room.spare[k]))

    cdef void score_states(
        self, const double* x, Py_ssize_t count, Py_ssize_t j, Py_ssize_t stop, bint gaps,
        double* out, double* scratch,
    ) noexcept nogil:
        for j from j <= j < stop by LANES:
            self.score_vector(x, count, j, gaps, out + j, self.room_in(scratch, count))

    cdef inline void complete(
        self, const double* x, const Room* room, Py_ssize_t k, Py_ssize_t j, vec* offsets,
        Doubts doubts,
    ) noexcept nogil:
        """Put conditional means in the k-th frame's gaps, and add up their covariance."""
        cdef Py_ssize_t a, place, missing = room.gaps.starts[k + 1] - room.gaps.starts[k]
        cdef const int32_t* gaps = room.gaps.columns + room.gaps.starts[k]
        cdef vec* from_mean = offsets
        cdef vec offset, zero = splat(0.0)
        if not missing:
            return
        if self.centres != self.means:
            from_mean = room.offsets
            self.offset_frames(x, &room.gaps, k, 1, self.means + j * self.width, from_mean)
        fill_gaps(self.columns_of(j), Incomplete(from_mean, 1, gaps), missing, &doubts, room.table)
        for a in range(missing):
            place = j * self.width + gaps[a] * LANES
            offset = load(self.means + place) - load(self.centres + place) + from_mean[gaps[a]]
            offsets[gaps[a]] = if_below(zero, doubts.weight, offset, zero)

    cdef inline void add_frames(
        self, const double* x, Py_ssize_t first, Py_ssize_t count, Py_ssize_t j,
        const double* weights, double* statistics, Room room, bint gaps,
    ) noexcept nogil:
        """Up to HELD_FRAMES frames, for one vector of states."""
        cdef Py_ssize_t t, d, width = self.width, side = self.side, padded = self.padded
        cdef const double* centres = self.centres + j * width
        cdef double* squares = statistics + (1 + width) * padded + j
        cdef vec* offsets = room.spare
        cdef vec* weighted = offsets + HELD_FRAMES * side
        cdef vec shares[HELD_FRAMES]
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
            self.complete(
                x, &room, first + t, j, offsets + t * side, Doubts(squares, side, padded, shares[t])
            )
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
        for t in range(2 * HELD_FRAMES):
            fill(<double*>(room.spare + t * side + width), (side - width) * LANES, 0.0)
        for j from 0 <= j < self.padded by LANES:
            for t from 0 <= t < count by HELD_FRAMES:
                frames = min(<Py_ssize_t>HELD_FRAMES, count - t)
                if gaps:
                    self.add_frames(x, t, frames, j, weights, statistics, room, True)
                else:
                    self.add_frames(x, t, frames, j, weights, statistics, room, False)


cdef inline vec offset_of(
    const double* frame, const double* means, Py_ssize_t d, vec* offsets, int step, bint given
) noexcept nogil:
    cdef vec offset = offsets[d * step] if given else frame[d] - load(means + d * LANES)
    if not given:
        offsets[d * step] = offset
    return in_register(offset)


cdef inline vec not_nan(vec score) noexcept nogil:
    """A frame far enough out to overflow has density zero."""
    return larger(score, splat(-INFINITY))
