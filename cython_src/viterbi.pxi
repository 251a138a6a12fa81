# The max-plus recursion. Sources are tried in ascending order and only a clearly better one
# replaces the best, so ties go to the lower state.

# Path scores are shifted back to zero when the best falls this low, to keep their precision.
cdef double RECENTRE_BELOW = -256.0


cdef inline vec tie() noexcept nogil:
    """Scores this close are equal: equal products of different factors round differently."""
    return splat(1e-12)


cdef inline void challenge(vec* best, vec* winner, vec candidate, vec source) noexcept nogil:
    winner[0] = if_below(best[0] + tie(), candidate, source, winner[0])
    best[0] = larger(candidate, best[0])


cdef inline void best_from_panels(
    const Chain* chain, const double* paths, Py_ssize_t sources, Py_ssize_t j, double* out,
    int32_t* pointers, int across, int halves, bint in_registers,
) noexcept nogil:
    """`across` vectors from state j on. Two halves of the sources make two shorter chains."""
    cdef vec best[4]
    cdef vec winner[4]
    cdef vec candidate
    # Of an odd number of sources the halves share one, which does no harm.
    cdef Py_ssize_t i, k, height = chain.height, length = (sources + halves - 1) // halves
    cdef const double* panels = chain.log_into + j * height
    cdef int v, h, c
    for h in range(halves):
        i = h * (sources - length)
        for v in range(across):
            c = h * across + v
            best[c] = spread(paths, i, in_registers) + load(panels + (v * height + i) * LANES)
            winner[c] = splat(i)
    for k in range(1, length):
        for h in range(halves):
            i = h * (sources - length) + k
            for v in range(across):
                c = h * across + v
                candidate = spread(paths, i, in_registers) + load(panels + (v * height + i) * LANES)
                challenge(
                    best + c, winner + c, candidate, splat(i if in_registers else chain.ordinals[i])
                )
    for v in range(across):
        if halves == 2:
            challenge(best + v, winner + v, best[across + v], winner[across + v])
        store(out + j + v * LANES, best[v])
        store_ints(pointers + j + v * LANES, winner[v])


cdef inline void best_from_contenders(
    const Chain* chain, const double* paths, Py_ssize_t j, double* out, int32_t* pointers
) noexcept nogil:
    """The strip from state j on. A source whose strongest arc into it is beaten by another
    source's weakest cannot win, and is skipped.
    """
    cdef Py_ssize_t i, first, height = chain.height, padded = chain.padded
    cdef const double* weakest = chain.log_extremes + j // STRIP * 2 * padded
    cdef const double* panels = chain.log_into + j * height
    cdef vec best[4]
    cdef vec winner[4]
    cdef vec candidate, assured = splat(-INFINITY)
    cdef unsigned int contenders
    cdef int v
    for i from 0 <= i < padded by LANES:
        assured = larger(assured, load(paths + i) + load(weakest + i))
    # Lowered by more than rounding, or any run of ties, can make up.
    assured = lane_max(assured) * (1.0 + tie()) - 1e6 * tie()
    for v in range(4):
        best[v], winner[v] = splat(-INFINITY), splat(0.0)
    for first from 0 <= first < padded by 32:
        contenders = 0
        for i from first <= i < min(first + 32, padded) by LANES:
            candidate = load(paths + i) + load(weakest + padded + i)
            contenders |= <unsigned int>lanes_below(assured, candidate) << (i - first)
        while contenders:
            i = first + lowest_bit(contenders)
            contenders &= contenders - 1
            for v in range(4):
                candidate = splat(paths[i]) + load(panels + (v * height + i) * LANES)
                challenge(best + v, winner + v, candidate, splat(chain.ordinals[i]))
    for v in range(4):
        store(out + j + v * LANES, best[v])
        store_ints(pointers + j + v * LANES, winner[v])


cdef void best_from_matrix(
    const Chain* chain, const double* paths, double* out, int32_t* pointers
) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + STRIP <= chain.padded:
        if chain.log_extremes != NULL:
            best_from_contenders(chain, paths, j, out, pointers)
        else:
            best_from_panels(chain, paths, chain.n, j, out, pointers, 4, 1, False)
        j += STRIP
    if j + 2 * LANES <= chain.padded:
        best_from_panels(chain, paths, chain.n, j, out, pointers, 2, 2, False)
        j += 2 * LANES
    if j < chain.padded:
        best_from_panels(chain, paths, chain.n, j, out, pointers, 1, 2, False)


cdef void best_from_arcs(
    const Chain* shared, const double* paths, double* out, int32_t* pointers
) noexcept nogil:
    cdef Chain chain = shared[0]
    cdef Py_ssize_t v, slot
    cdef vec best, winner, candidate
    cdef int kind
    for v in range(chain.padded // LANES):
        best, winner, kind = splat(-INFINITY), splat(0.0), chain.kinds[v]
        for slot in range(chain.first_slot[v], chain.first_slot[v + 1]):
            candidate = source_values(&chain, paths, slot, kind)
            candidate += load(chain.log_weights + slot * LANES)
            challenge(&best, &winner, candidate, load_ints(chain.sources + slot * LANES))
        store(out + v * LANES, best)
        store_ints(pointers + v * LANES, winner)


cdef inline int32_t first_reaching(const double* row, Py_ssize_t padded, vec top) noexcept nogil:
    cdef Py_ssize_t j, first = 0
    cdef int reaching
    top -= tie()
    while True:
        # Sixteen states at a time, since a branch for each vector would be hard to predict.
        reaching = 0
        for j from 0 <= j < min(16, padded - first) by LANES:
            reaching |= (lanes_below(load(row + first + j), top) ^ ALL_LANES) << j
        if reaching or first + 16 >= padded:
            return first + lowest_bit(reaching)
        first += 16


# Where a run of steps leaves its results, in a row for each frame. A row of pointers spills up to
# `padded` values over the rows after it, so rows are written in order, with that much to spare.
cdef struct Trellis:
    double* paths  # the best score into each state, less `shift`
    double shift
    double* work
    Py_ssize_t step  # between rows of `pointers`, and of `leaders`
    int32_t* pointers
    int32_t* leaders  # the best state after each frame; may be NULL
    double* history  # padded rows of `paths`; may be NULL, and needs `leaders`

# What the steps of two states keep in registers. Carrying their row both ways round leaves the
# recursion just two operations long.
cdef struct Pair:
    vec staying
    vec crossing
    vec mirrored


cdef inline Pair pair_of(const double* panel, const double* row) noexcept nogil:
    return Pair(
        by_state(load(panel), load(panel + LANES)), by_state(load(panel + LANES), load(panel)),
        mirror(load(row)),
    )


cdef inline void note_leader(
    const Trellis* trellis, const double* paths, vec top, Py_ssize_t t, Py_ssize_t padded
) noexcept nogil:
    if trellis.leaders != NULL:
        trellis.leaders[t * trellis.step] = first_reaching(paths, padded, lane_max(top))
        if trellis.history != NULL:
            copy(trellis.history + t * padded, paths, padded)


cdef inline bint max_plus_step(
    const Chain* chain, Trellis* trellis, double* paths, double* following, Pair* pair,
    const double* scores, Py_ssize_t t, int small,
) noexcept nogil:
    """Extend `paths` by frame t, unless that ends them all."""
    cdef Py_ssize_t v, padded = round_up(small, LANES) if small else chain.padded
    cdef int32_t* pointers = trellis.pointers + t * trellis.step
    cdef vec value, stay, cross, low = splat(RECENTRE_BELOW), top = low
    cdef bint paired = small == 2 and LANES > 1
    if paired:
        stay, cross = pair.staying + load(scores), pair.crossing + load(scores)
        value = larger(pair.mirrored + mirror(stay), load(paths) + mirror(cross))
        stay, cross, pair.mirrored = load(paths) + stay, pair.mirrored + cross, value
        store(following, larger(stay, cross))
        value = (cross - stay) * by_state(splat(1.0), splat(-1.0))  # source 1's lead over 0
        store_below(pointers, tie(), value)
    elif small:
        for v in range(padded // LANES):
            best_from_panels(chain, paths, small, v * LANES, following, pointers, 1, 2, True)
    elif chain.paths_by_panels:
        best_from_matrix(chain, paths, following, pointers)
    else:
        best_from_arcs(chain, paths, following, pointers)
    for v in range(padded // LANES):
        value = load(following + v * LANES)
        if not paired:
            value += load(scores + v * LANES)
            store(following + v * LANES, value)
        top = larger(top, value) if v else value
    note_leader(trellis, following, top, t, padded)
    if rarely(lanes_below(top, low) == ALL_LANES):
        top = lane_max(top)
        if lane(top, 0) == -INFINITY:
            return False
        trellis.shift += lane(top, 0)
        for v in range(padded // LANES):
            store(following + v * LANES, load(following + v * LANES) - top)
        pair.mirrored = mirror(load(following))
    copy(paths, following, padded)
    return True


cdef inline Py_ssize_t max_plus_steps(
    const Chain* shared_chain, Trellis* shared, Rows scores, Py_ssize_t t, Py_ssize_t stop,
    int small,
) noexcept nogil:
    cdef Chain chain = shared_chain[0]  # copies that stores cannot alias
    cdef Trellis trellis = shared[0]
    cdef double held[2 * SMALL]
    cdef Py_ssize_t padded = round_up(small, LANES) if small else chain.padded
    cdef double* paths = &held[0] if small else trellis.paths
    cdef double* following = &held[SMALL] if small else trellis.work
    cdef Pair pair
    if small:
        copy(paths, trellis.paths, padded)
        pair = pair_of(chain.log_into, paths)
    while t < stop and max_plus_step(
        <const Chain*>&chain if small else shared_chain, &trellis, paths, following, &pair,
        row_at(scores, t, padded), t, small,
    ):
        t += 1
    if small:
        copy(trellis.paths, paths, padded)
    shared.shift = trellis.shift
    return t


cdef Py_ssize_t extend_paths(
    const Chain* chain, Trellis* trellis, Rows scores, Py_ssize_t t, Py_ssize_t stop,
    bint from_start,
) noexcept nogil:
    """Take frames t..stop. Returns `stop`, or the frame before which the paths were left."""
    if from_start:
        trellis.shift = add_logs(
            chain.log_start, row_at(scores, t, chain.padded), chain.padded, trellis.paths
        )
        if trellis.shift == -INFINITY:
            return t
        memset(trellis.pointers + t * trellis.step, 0, chain.n * sizeof(int32_t))
        note_leader(trellis, trellis.paths, splat(0.0), t, chain.padded)
        t += 1
    if not chain.paths_by_panels or chain.height > SMALL_FOR_PATHS:
        return max_plus_steps(chain, trellis, scores, t, stop, 0)
    if chain.height == 2:
        return max_plus_steps(chain, trellis, scores, t, stop, 2)
    if chain.height == 4:
        return max_plus_steps(chain, trellis, scores, t, stop, 4)
    if chain.n <= 6 and LANES >= 4:
        return max_plus_steps(chain, trellis, scores, t, stop, 6)
    if chain.height == 8 or SMALL_FOR_PATHS == 8:
        return max_plus_steps(chain, trellis, scores, t, stop, 8)
    if chain.n <= 12:
        return max_plus_steps(chain, trellis, scores, t, stop, SMALL_FOR_PATHS - 4)
    return max_plus_steps(chain, trellis, scores, t, stop, SMALL_FOR_PATHS)


cdef int32_t best_last_state(
    const Chain* chain, const double* paths, bint ending, double* score
) noexcept nogil:
    cdef int32_t i, best = 0
    cdef double value
    score[0] = -INFINITY
    for i in range(chain.n):
        value = paths[i] + (chain.log_end[i] if ending and chain.log_end != NULL else 0.0)
        if value > score[0] + lane(tie(), 0):
            best = i
        score[0] = max(value, score[0])
    return best


cdef void trace_back(
    const int32_t* pointers, Py_ssize_t n, Py_ssize_t count, int64_t state, int64_t* path
) noexcept nogil:
    cdef Py_ssize_t t = count - 1
    cdef int32_t pair[2]
    if n == 2:
        # Both pointers are loaded before the state is known, and chosen between without a branch.
        for t in range(count - 1, -1, -1):
            memcpy(pair, pointers + 2 * t, sizeof(pair))  # `path` may be the same memory
            path[t] = state
            state = pair[0] ^ (state & (pair[0] ^ pair[1]))
        return
    while t >= 0:
        # Staying put is a predicted branch, so the loads of a run do not wait for each other.
        while t > 0 and pointers[t * n + state] == state:
            path[t] = state
            t -= 1
        path[t] = state
        state = pointers[t * n + state]
        t -= 1
