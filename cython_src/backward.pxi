# The backward recursion, from the filtered rows alone:
#
#   smoothed[t, i] = sum_j (filtered[t, i] A[i, j] / predicted[t + 1, j]) smoothed[t + 1, j]
#
# The bracket is P(i at t | j at t + 1, frames to t), so every quantity is a probability and
# nothing needs a wide range but the rows that the forward pass already kept in logs. Even those
# are taken as probabilities while smoothed / predicted stays below 1 / SAFE, which bounds what
# underflow loses just as in the forward pass.

cdef inline vec reciprocal(vec value) noexcept nogil:
    # Zero stands only for a state that nothing reaches, whose numerator is zero too.
    return splat(1.0) / larger(value, splat(DBL_MIN))


cdef inline void store_reciprocals(
    const double* row, Py_ssize_t padded, double* out
) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(padded // LANES):
        store(out + v * LANES, reciprocal(load(row + v * LANES)))


cdef inline void pad_rows(
    const double* rows, Py_ssize_t count, Py_ssize_t n, Py_ssize_t padded, double* out
) noexcept nogil:
    """Copy rows of `n` into padded ones, whose padding then holds other finite values."""
    cdef Py_ssize_t t, j
    for t in range(count):
        for j from 0 <= j < padded by LANES:
            store(out + t * padded + j, load_within(rows + t * n + j, (count - t) * n - j))


cdef inline void small_reciprocals(
    const Chain* chain, const double* filtered, double* out, int height, int sources
) noexcept nogil:
    """One over the prediction that follows from `filtered`."""
    small_row_times_matrix(filtered, chain.into, height, sources, out)
    store_reciprocals(out, round_up(height, LANES), out)


cdef inline void small_step_matrix(
    const Chain* chain, const double* filtered, const double* reciprocals, double* out, int height
) noexcept nogil:
    """The panels of P(earlier state | later state)."""
    cdef int v, j, place
    cdef vec joint
    for v in range(round_up(height, LANES) // LANES):
        for j in range(height):
            place = (v * height + j) * LANES
            joint = load(chain.out_of + place) * load(filtered + v * LANES)
            store(out + place, joint * spread(reciprocals, j, True))


cdef inline bint small_steps_back(
    const Chain* shared, const double* rows, Py_ssize_t count, double* spare, double* smoothed,
    double* counts, double limit, int sources,
) noexcept nogil:
    """`scaled_steps_back` in one loop, whose products fill the time that the recursion waits."""
    cdef double current[SMALL]
    cdef double ratio[SMALL]
    cdef vec sums[8 * 8]
    cdef double reciprocals[SMALL]
    cdef double earlier[SMALL]
    cdef double step[2 * SMALL]
    cdef vec value, most = splat(0.0)
    cdef Chain chain = shared[0]
    cdef const double* filtered
    cdef int height = unrolled_size(sources)
    cdef Py_ssize_t t, padded = round_up(height, LANES)
    cdef int i, v, vectors = padded // LANES
    if chain.n < padded:
        pad_rows(rows, count, chain.n, padded, spare)
        rows = spare
    for i in range(vectors * height):
        sums[i] = splat(0.0)
    copy(current, smoothed + count * padded, padded)
    for t in range(count - 1, -1, -1):
        filtered = rows + t * padded
        small_reciprocals(&chain, filtered, reciprocals, height, sources)
        for v in range(vectors):
            value = load(&current[v * LANES]) * load(&reciprocals[v * LANES])
            store(&ratio[v * LANES], value)
            most = larger(value, most)
        if height == 2:
            # Building the whole step takes two multiplications off the recursion.
            small_step_matrix(&chain, filtered, reciprocals, step, 2)
            skew(step, 2)
            row_times_skewed(current, step, 2, earlier)
        else:
            row_times_skewed(ratio, chain.skewed_out_of, height, earlier)
        for v in range(vectors):
            value = load(&earlier[v * LANES])
            store(&current[v * LANES], value if height == 2 else value * load(filtered + v * LANES))
            for i in range(sources):
                sums[v * height + i] = multiply_add(
                    splat(filtered[i]), load(&ratio[v * LANES]), sums[v * height + i]
                )
        copy(smoothed + t * padded, current, padded)
    if lanes_below(splat(limit), most):
        return False
    if counts != NULL:
        for i in range(vectors * height):
            add_to(counts + i * LANES, sums[i])
    return True


cdef inline bint scaled_steps_back(
    const Chain* chain, const double* rows, const double* predictions, Py_ssize_t count,
    const Block* block, double* smoothed, double* counts, double limit, int small,
) noexcept nogil:
    """Fill `smoothed` down from its row `count`, over scaled rows. `predictions` may be NULL.

    False, with nothing counted, if a ratio of smoothed to predicted passes `limit`.
    """
    cdef vec most = splat(0.0)
    cdef Py_ssize_t t, j, n = chain.n, padded = small or chain.padded
    cdef const double* out_of = chain.skewed_out_of if small else chain.out_of
    cdef double* current
    cdef double* ratio
    cdef double* ratios = block.scaled
    cdef double* work = block.work
    cdef Ahead ahead = Ahead(NULL, work + padded, False)
    if predictions == NULL:
        times_panels(chain, rows, n, count, chain.into, ratios)
        predictions = ratios
    store_reciprocals(predictions + (count - 1) * padded, padded, ratios + (count - 1) * padded)
    for t in range(count - 1, -1, -1):
        current, ratio = smoothed + t * padded, ratios + t * padded
        for j from 0 <= j < padded by LANES:
            store(ratio + j, load(current + padded + j) * load(ratio + j))
            most = larger(load(ratio + j), most)
        if lanes_below(splat(limit), most):
            return False
        if t:
            store_reciprocals(predictions + (t - 1) * padded, padded, ratio - padded)
        if small:
            row_times_skewed(ratio, out_of, small, current)
        else:
            # The frame before has this product, times these factors, for its ratios.
            ahead.factors = work if t and n > LARGE else NULL
            for j from 0 <= j < (padded if ahead.factors != NULL else 0) by LANES:
                store(work + j, load(ratio - padded + j) * load_within(rows + t * n + j, n - j))
            row_times_matrix(ratio, out_of, chain.height, current, t, &ahead)
        for j from 0 <= j < padded by LANES:
            store(
                current + j, load(current + j) * load_within(rows + t * n + j, (count - t) * n - j)
            )
    if counts != NULL:
        multiply(
            matrix(rows, 1, n), matrix(ratios, padded, LANES),
            matrix(counts, LANES, chain.height * LANES), n, count, padded // LANES, True,
        )
    return True


cdef void log_step_back(
    const Chain* chain, const double* row, const double* later, Py_ssize_t count, double* earlier,
    double* counts, double* terms,
) noexcept nogil:
    """Take `count` posteriors of the next frame back to the frame whose logs are in `row`."""
    cdef Py_ssize_t j, r, k, first, slots, padded = chain.padded
    cdef vec inverse, share, amounts, most
    cdef int kind
    fill(earlier, count * padded, 0.0)
    for j from 0 <= j < padded by LANES:
        most = load(later + j)
        for r in range(1, count):
            most = larger(most, load(later + r * padded + j))
        if not lanes_below(splat(0.0), most):
            continue
        first, kind = chain.first_slot[j // LANES], chain.kinds[j // LANES]
        slots = chain.first_slot[j // LANES + 1] - first
        inverse = reciprocal(weigh_arcs(chain, row, j // LANES, terms))
        for r in range(count):
            share = load(later + r * padded + j) * inverse
            for k in range(slots):
                amounts = load(terms + k * LANES) * share
                add_to_sources(chain, earlier + r * padded, first + k, kind, amounts)
                if counts != NULL:
                    add_to(counts + (first + k) * LANES, amounts)


cdef bint smooth_scaled(
    const Chain* chain, const double* rows, const double* predictions, Py_ssize_t count,
    const Block* block, double* smoothed, double* counts, double limit,
) noexcept nogil:
    cdef double* spare = block.scaled
    if chain.height == 2:
        return small_steps_back(chain, rows, count, spare, smoothed, counts, limit, 2)
    if chain.height == 4:
        return small_steps_back(chain, rows, count, spare, smoothed, counts, limit, 4)
    if chain.n <= 6:
        return small_steps_back(chain, rows, count, spare, smoothed, counts, limit, 6)
    if chain.height == 8:
        return small_steps_back(chain, rows, count, spare, smoothed, counts, limit, 8)
    if MIDDLE > 8 and chain.height == MIDDLE:
        return scaled_steps_back(chain, rows, NULL, count, block, smoothed, counts, limit, MIDDLE)
    if SMALL > MIDDLE and chain.height == SMALL:
        return scaled_steps_back(chain, rows, NULL, count, block, smoothed, counts, limit, SMALL)
    return scaled_steps_back(chain, rows, predictions, count, block, smoothed, counts, limit, 0)


cdef inline const double* without_logs(
    const double* rows, Py_ssize_t count, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Py_ssize_t t, j
    cdef vec value
    for t in range(count):
        for j from t * n <= j < (t + 1) * n by LANES:
            value = load_within(rows + j, count * n - j)
            store(out + j, vector_exp(value) if holds_logs(rows + t * n) else value)
    return out


cdef void smooth_frames(
    const Chain* chain, const double* rows, Py_ssize_t count, const Block* block, double* spare,
    double* counts,
) noexcept nogil:
    """Fill `block.logs` with posteriors, down from its row `count`, and count the transitions.

    Panel counts lack their factor A[i, j] until `Transitions.by_arc`.
    """
    cdef Py_ssize_t t, n = chain.n, padded = chain.padded
    cdef bint may_scale = chain.into != NULL
    while count:
        t = count
        while t and not holds_logs(rows + (t - 1) * n):
            t -= 1
        if t < count:
            smooth_scaled(
                chain, rows + t * n,
                block.predictions + t * padded if block.predictions != NULL else NULL, count - t,
                block, block.logs + t * padded, counts, INFINITY,
            )
        elif may_scale and smooth_scaled(
            chain, without_logs(rows, count, n, spare), NULL, count, block, block.logs, counts,
            1.0 / SAFE,
        ):
            return
        else:
            t, may_scale = count - 1, False
            log_step_back(
                chain, rows + t * n, block.logs + count * padded, 1, block.logs + t * padded,
                counts + chain.panel_size if counts != NULL else NULL, block.work,
            )
        count = t
