# The backward recursion, from the filtered rows alone:
#
#     smoothed[t, i] = sum over j of  filtered[t, i] A[i, j] / predicted[t + 1, j]  smoothed[t + 1, j]
#
# The middle factor is P(i at t | j at t + 1, frames to t), so every quantity is a probability and
# nothing needs a wide range but the rows that the forward pass already kept in logs.

cdef inline vec reciprocal(vec value) noexcept nogil:
    # Zero stands only for a state that nothing reaches, whose numerator is zero too.
    return splat(1.0) / larger(value, splat(DBL_MIN))


cdef void times_panels(
    const Chain* chain, const double* rows, Py_ssize_t step, Py_ssize_t count,
    const double* panels, double* out,
) noexcept nogil:
    """Rows `step` apart, times `chain.into` or `chain.out_of`, into padded rows."""
    multiply(
        matrix(rows, step, 1), matrix(panels, LANES, chain.height * LANES),
        matrix(out, chain.padded, LANES), count, chain.n, chain.padded // LANES, False,
    )


cdef inline void scaled_steps_back(
    const Chain* shared, const double* rows, Py_ssize_t count, double* ratios, double* smoothed,
    int small,
) noexcept nogil:
    """Fill `smoothed` down from its row `count`; `ratios` turns from predicted into smoothed over it."""
    cdef Chain chain = shared[0]
    cdef double held[2 * SMALL]
    cdef Py_ssize_t t, j, v, n = chain.n, padded = round_up(small, LANES) if small else chain.padded
    cdef double* current = &held[0] if small else smoothed + count * padded
    cdef double* ratio = &held[SMALL]
    if small:
        copy(current, smoothed + count * padded, padded)
    for t in range(count - 1, -1, -1):
        if not small:
            ratio = ratios + t * padded
        for v in range(padded // LANES):
            j = v * LANES
            store(ratio + j, load(current + j) * reciprocal(load(ratios + t * padded + j)))
        if not small:
            current = smoothed + t * padded
        row_times_matrix(ratio, chain.out_of, chain.height, current, small)
        for v in range(padded // LANES):
            j = v * LANES
            store(current + j, load(current + j) * load_within(rows + t * n + j, (count - t) * n - j))
        if small:
            copy(ratios + t * padded, ratio, padded)
            copy(smoothed + t * padded, current, padded)


cdef void log_step_back(
    const Chain* chain, const double* row, const double* later, Py_ssize_t count, double* earlier,
    double* counts, double* terms,
) noexcept nogil:
    """Take `count` posteriors of the next frame back to the frame whose logs are in `row`."""
    cdef Py_ssize_t j, r, k, first, slots, padded = chain.padded
    cdef vec shift, inverse, share, amounts, most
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
        inverse = reciprocal(weigh_arcs(chain, row, j // LANES, terms, &shift))
        for r in range(count):
            share = load(later + r * padded + j) * inverse
            for k in range(slots):
                amounts = load(terms + k * LANES) * share
                add_to_sources(chain, earlier + r * padded, first + k, kind, amounts)
                if counts != NULL:
                    store(counts + (first + k) * LANES, load(counts + (first + k) * LANES) + amounts)


cdef void smooth_scaled(
    const Chain* chain, const double* rows, Py_ssize_t count, double* ratios, double* smoothed,
    double* counts,
) noexcept nogil:
    times_panels(chain, rows, chain.n, count, chain.into, ratios)
    if chain.height == 2:
        scaled_steps_back(chain, rows, count, ratios, smoothed, 2)
    elif chain.height == 4:
        scaled_steps_back(chain, rows, count, ratios, smoothed, 4)
    elif chain.height == SMALL:
        scaled_steps_back(chain, rows, count, ratios, smoothed, SMALL)
    else:
        scaled_steps_back(chain, rows, count, ratios, smoothed, 0)
    if counts != NULL:
        multiply(
            matrix(rows, 1, chain.n), matrix(ratios, chain.padded, LANES),
            matrix(counts, LANES, chain.height * LANES), chain.n, count, chain.padded // LANES, True,
        )


cdef void smooth_frames(
    const Chain* chain, const double* rows, Py_ssize_t count, const Block* block, double* counts
) noexcept nogil:
    """Fill `block.logs` with posteriors, down from its row `count`, and count the transitions.

    Panel counts lack their factor A[i, j] until `weigh_panel_counts`.
    """
    cdef Py_ssize_t t, n = chain.n, padded = chain.padded
    while count:
        t = count - 1
        if holds_logs(rows + t * n):
            log_step_back(
                chain, rows + t * n, block.logs + count * padded, 1, block.logs + t * padded,
                counts + chain.panel_size if counts != NULL else NULL, block.work,
            )
        else:
            while t and not holds_logs(rows + (t - 1) * n):
                t -= 1
            smooth_scaled(
                chain, rows + t * n, count - t, block.scaled, block.logs + t * padded, counts
            )
        count = t


cdef void weigh_panel_counts(const Chain* chain, double* counts) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(chain.panel_size):
        counts[k] *= chain.into[k]


cdef void step_many_back(
    const Chain* chain, const double* row, double* posteriors, Py_ssize_t count, double* spare,
    double* work,
) noexcept nogil:
    """Take `count` padded posteriors back over one kept row, in place."""
    cdef Py_ssize_t r, j, padded = chain.padded
    cdef vec factor
    if holds_logs(row):
        log_step_back(chain, row, posteriors, count, spare, NULL, work)
        copy(posteriors, spare, count * padded)
        return
    times_panels(chain, row, 0, 1, chain.into, work)
    for j from 0 <= j < padded by LANES:
        factor = reciprocal(load(work + j))
        for r in range(count):
            store(spare + r * padded + j, load(posteriors + r * padded + j) * factor)
    times_panels(chain, spare, padded, count, chain.out_of, posteriors)
    for j from 0 <= j < padded by LANES:
        factor = load_within(row + j, chain.n - j)
        for r in range(count):
            store(posteriors + r * padded + j, load(posteriors + r * padded + j) * factor)
