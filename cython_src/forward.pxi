# The forward recursion, exact over any range.
#
# A scaled step is accepted only if every state it predicts stays above SAFE: whatever underflowed
# on the way is then 2**-322 of the result or less. Any other step is done in logs, and scaling
# resumes when the states are close enough again. Each choice depends on the frames alone, so
# chunking changes no bit.

cdef inline Py_ssize_t take_scaled_steps(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t t, Py_ssize_t stop,
    double* rows,
) noexcept nogil:
    if chain.height == 2:
        return scaled_steps(chain, belief, block[0], t, stop, rows, 2, NULL, False, NULL)
    if chain.height == 4:
        return scaled_steps(chain, belief, block[0], t, stop, rows, 4, NULL, False, NULL)
    if chain.height > SMALL:
        return scaled_steps(chain, belief, block[0], t, stop, rows, 0, NULL, False, NULL)
    if chain.height == 8 or SMALL == 8:
        return scaled_steps(chain, belief, block[0], t, stop, rows, 8, NULL, False, NULL)
    if chain.height == MIDDLE or SMALL == MIDDLE:
        return scaled_steps(chain, belief, block[0], t, stop, rows, MIDDLE, NULL, False, NULL)
    return scaled_steps(chain, belief, block[0], t, stop, rows, SMALL, NULL, False, NULL)


cdef Py_ssize_t take_relative_steps(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t t, Py_ssize_t stop,
    double* rows, bint keep_logs,
) noexcept nogil:
    if chain.height == 2:
        return relative_steps(chain, belief, block, t, stop, rows, keep_logs, 2)
    if chain.height == 4:
        return relative_steps(chain, belief, block, t, stop, rows, keep_logs, 4)
    if chain.height == 8 or SMALL == 8:
        return relative_steps(chain, belief, block, t, stop, rows, keep_logs, 8)
    if chain.height == MIDDLE or SMALL == MIDDLE:
        return relative_steps(chain, belief, block, t, stop, rows, keep_logs, MIDDLE)
    return relative_steps(chain, belief, block, t, stop, rows, keep_logs, SMALL)


cdef Py_ssize_t forward_steps(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t t, Py_ssize_t stop,
    double* rows, bint keep_logs,
) noexcept nogil:
    cdef Py_ssize_t taken = 1
    while t < stop and taken:
        if not belief[IN_LOGS]:
            t = take_scaled_steps(chain, belief, block, t, stop, rows)
        elif belief[IN_LOGS] == FIXED and can_be_relative(chain):
            t = take_relative_steps(chain, belief, block, t, stop, rows, keep_logs)
        if t < stop:
            taken = log_steps(chain, belief, block, t, stop, rows, keep_logs)
            t += taken
    return t


cdef Py_ssize_t filter_frames(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t t, Py_ssize_t stop,
    double* rows, bint keep_logs,
) noexcept nogil:
    """Filter frames t..stop of a block into `rows`. Returns `stop`, or an impossible frame."""
    cdef double* last = last_posterior(chain, belief)
    if chain.log_end != NULL:
        t = forward_steps(chain, belief, block, t, stop - 1, rows, keep_logs)
        if t < stop - 1:
            return t
        log_prediction(chain, belief, last)
        add_logs(last, row_at(block.scores, t, chain.padded), chain.padded, last)
    return forward_steps(chain, belief, block, t, stop, rows, keep_logs)


cdef Py_ssize_t steps_with_paths(
    const Chain* chain, double* belief, Trellis trellis, const Block* block, Py_ssize_t t,
    Py_ssize_t stop, double* rows,
) noexcept nogil:
    if chain.height == 2 or LANES < 4:
        return scaled_steps(chain, belief, block[0], t, stop, rows, 2, NULL, False, &trellis)
    if chain.height == 4 or LANES < 8:
        return scaled_steps(chain, belief, block[0], t, stop, rows, 4, NULL, False, &trellis)
    return scaled_steps(chain, belief, block[0], t, stop, rows, 8, NULL, False, &trellis)


cdef inline Py_ssize_t filter_and_extend(
    const Chain* chain, double* belief, Trellis* trellis, const Block* block, Py_ssize_t t,
    Py_ssize_t stop, double* rows, bint keep_logs, bint from_start,
) noexcept nogil:
    """`filter_frames` and `extend_paths`; in one loop if both then fit the registers."""
    cdef Py_ssize_t last
    if chain.padded == LANES and chain.into != NULL and not (from_start or belief[IN_LOGS]):
        last = stop - (chain.log_end != NULL)  # the end needs that frame's posterior in logs
        t = steps_with_paths(chain, belief, trellis[0], block, t, last, rows)
    if t == stop:
        return stop
    stop = filter_frames(chain, belief, block, t, stop, rows, keep_logs)
    return extend_paths(chain, trellis, block.scores, t, stop, from_start) if t < stop else t


cdef inline void measure_surprise(Block block, Py_ssize_t count, double* out) noexcept nogil:
    """-log P(frame | past), which uses up the masses. Cut into two loops, more logs overlap."""
    cdef Py_ssize_t t
    cdef vec exponent, log_mass
    for t from 0 <= t < count by LANES:
        store(block.masses + t, split_for_log(load_within(block.masses + t, count - t), &exponent))
        store(block.scaled + t, exponent)
    for t from 0 <= t < count by LANES:
        log_mass = log_from_parts(load(block.masses + t), load(block.scaled + t))
        store_within(out + t, 0.0 - log_mass - load_within(block.shifts + t, count - t), count - t)


cdef inline void add_surprise(
    double* belief, const double* surprise, Py_ssize_t count
) noexcept nogil:
    cdef double total = belief[LOG_LIKELIHOOD]
    cdef Py_ssize_t t
    for t in range(count):
        total -= surprise[t]
    belief[LOG_LIKELIHOOD] = total


cdef inline double block_log_likelihood(const Block* block, Py_ssize_t count) noexcept nogil:
    """Minus the sum of the surprises, with one log for as many frames as a product can hold."""
    cdef vec product = splat(1.0), total = splat(0.0), low = splat(RESCALE_BELOW)
    cdef double rest = 0.0
    cdef Py_ssize_t t
    for t from 0 <= t < count - LANES + 1 by LANES:
        product *= load(block.masses + t)
        total += load(block.shifts + t)
        if lanes_below(product, low) or lanes_below(splat(1e200), product):
            total += vector_log(product)
            product = splat(1.0)
    for t in range(count - count % LANES, count):
        rest += log(block.masses[t]) + block.shifts[t]
    return lane(lane_sum(total + vector_log(product)), 0) + rest


cdef void to_probabilities(
    const Chain* chain, const double* row, double* work, double* out, Py_ssize_t size
) noexcept nogil:
    """Write the first `size` values of a kept row's padded posterior."""
    cdef bint in_logs = holds_logs(row)
    fill(work + chain.n, chain.padded - chain.n, -INFINITY if in_logs else 0.0)
    memcpy(work, row, chain.n * sizeof(double))
    store_normalised(
        work, exponentiate(work, chain.padded, work) if in_logs else splat(1.0), size, out
    )


cdef double close_belief(
    const Chain* chain, const double* belief, const double* last_row, double* work,
    double* posterior,
) noexcept nogil:
    """The last frame's posterior given that it is the last, and the log probability of ending."""
    cdef const double* last = last_posterior(chain, belief)
    if chain.log_end == NULL:
        if last_row != NULL:
            to_probabilities(chain, last_row, work, posterior, chain.padded)
        return 0.0
    cdef double before = lane(exponentiate(last, chain.padded, work), 0)
    cdef double top = add_logs(last, chain.log_end, chain.padded, work)
    if top == -INFINITY:
        return top
    cdef vec total = exponentiate(work, chain.padded, work)
    store_normalised(work, total, chain.padded, posterior)
    return top + log(lane(total, 0) / before)
