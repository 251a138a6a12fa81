# The forward recursion, exact over any range.
#
# It carries the prediction for the next frame. A scaled step is accepted only if every state it
# predicts stays above SAFE: whatever underflowed on the way is then 2**-322 of the result or less.
# Any other step is done in logs, and scaling resumes when the states are close enough again.
# Each choice depends on the frames alone, so chunking changes no bit.

cdef double SAFE = 2.0 ** -700
cdef double RESCALE_BELOW = 2.0 ** -200
cdef double LOG_RESUME_SCALING = -400.0

cdef enum:
    # A belief is these scalars, the predicted row, then the last frame's exact log posterior up to
    # a constant (kept only for end probabilities, which may favour a state that underflowed).
    IN_LOGS = 0
    NORMALISER = 1  # makes a scaled row a probability
    LOG_LIKELIHOOD = 2
    PREDICTED = 8

# One block of frames. Scores are relative to each frame's best, which is in `shifts`.
cdef struct Block:
    double* logs
    double* scaled
    double* shifts
    double* masses  # P(frame | past) = mass * exp(shift)
    double* work  # two padded rows, then the terms of the busiest vector


cdef inline Py_ssize_t belief_size(const Chain* chain) noexcept nogil:
    return PREDICTED + chain.padded * (2 if chain.log_end != NULL else 1)


cdef void begin_belief(const Chain* chain, double* belief) noexcept nogil:
    fill(belief, belief_size(chain), 0.0)
    belief[IN_LOGS] = belief[NORMALISER] = 1.0
    copy(belief + PREDICTED, chain.log_start, chain.padded)


cdef inline bint any_state_below(
    const Chain* chain, const double* row, Py_ssize_t padded, double level
) noexcept nogil:
    cdef int low = 0
    cdef Py_ssize_t v
    for v in range(padded // LANES):
        low |= lanes_below(load(row + v * LANES), load(chain.has_arcs_in + v * LANES) * level)
    return low


cdef inline Py_ssize_t scaled_steps(
    const Chain* shared, double* belief, Block block, Py_ssize_t t, Py_ssize_t stop, double* rows,
    int small,
) noexcept nogil:
    """Step until `stop` or an unsafe frame, whose index is returned."""
    cdef Chain chain = shared[0]  # a copy that stores cannot alias
    cdef double held[3 * SMALL]
    cdef double weighted[2 * SMALL]
    cdef Py_ssize_t v, n = chain.n, padded = round_up(small, LANES) if small else chain.padded
    cdef double* predicted = &held[0] if small else belief + PREDICTED
    cdef double* joint = &held[SMALL] if small else block.work
    cdef double* following = &held[2 * SMALL] if small else block.work + padded
    cdef double total, inverse, normaliser = belief[NORMALISER], rescale_below = RESCALE_BELOW
    cdef bint rescale
    cdef vec term, sums
    if small:
        copy(predicted, belief + PREDICTED, padded)
    while t < stop:
        sums = load(predicted) * load(block.scaled + t * padded)
        store(joint, sums)
        for v in range(1, padded // LANES):
            term = load(predicted + v * LANES) * load(block.scaled + t * padded + v * LANES)
            store(joint + v * LANES, term)
            sums += term
        if small == 2:
            # Scaling the matrix instead of the row takes a multiplication off the recursion.
            for v in range(2 * padded // LANES):
                term = load(chain.into + v * LANES) * block.scaled[t * padded + v % 2]
                store(&weighted[v * LANES], term)
            small_row_times_matrix(predicted, weighted, 2, following, True)
        elif small:
            small_row_times_matrix(joint, chain.into, small, following, True)
        else:
            row_times_matrix(joint, chain.into, chain.height, following)
        rescale = any_state_below(&chain, following, padded, rescale_below)
        if rescale and any_state_below(&chain, following, padded, SAFE):
            break
        # Normalising happens beside the recursion, which does not wait for the division.
        total = lane(lane_sum(sums), 0)
        inverse = 1.0 / total
        block.masses[t] = total * normaliser
        normaliser = inverse
        for v in range(padded // LANES):
            store_within(
                rows + t * n + v * LANES, load(joint + v * LANES) * inverse,
                (stop - t) * n - v * LANES,
            )
        copy(predicted, following, padded)
        if rescale:
            normaliser = 1.0
            for v in range(padded // LANES):
                store(predicted + v * LANES, load(following + v * LANES) * inverse)
        t += 1
    if small:
        copy(belief + PREDICTED, predicted, padded)
    belief[NORMALISER] = normaliser
    return t


cdef inline vec exponentiate(const double* logs, Py_ssize_t padded, double* out) noexcept nogil:
    """out = exp(logs); returns its sum."""
    cdef vec term, total = splat(0.0)
    cdef Py_ssize_t j
    for j from 0 <= j < padded by LANES:
        term = vector_exp(load(logs + j))
        store(out + j, term)
        total += term
    return lane_sum(total)


cdef inline void store_normalised(
    const double* row, vec total, Py_ssize_t size, double* out
) noexcept nogil:
    cdef vec inverse = splat(1.0) / total
    cdef Py_ssize_t j
    for j from 0 <= j < size by LANES:
        store_within(out + j, load(row + j) * inverse, size - j)


cdef inline double add_logs(
    const double* first, const double* second, Py_ssize_t padded, double* out
) noexcept nogil:
    """out = first + second, less its maximum, which is returned."""
    cdef vec term, top = splat(-INFINITY)
    cdef Py_ssize_t j
    for j from 0 <= j < padded by LANES:
        term = load(first + j) + load(second + j)
        store(out + j, term)
        top = larger(top, term)
    top = lane_max(top)
    for j from 0 <= j < padded by LANES:
        store(out + j, load(out + j) - finite_or_lowest(top))
    return lane(top, 0)


cdef inline void predict_in_logs(
    const Chain* chain, double* work, vec log_total, double* out
) noexcept nogil:
    """out = log(exp(logs) @ transitions) - log_total, where `work` holds logs, then exp(logs)."""
    cdef Py_ssize_t j, padded = chain.padded
    cdef vec shift, total
    if chain.mostly_full:
        multiply(
            matrix(work + padded, 0, 1), matrix(chain.into, LANES, chain.height * LANES),
            matrix(out, 0, LANES), 1, chain.n, padded // LANES, False,
        )
    for j from 0 <= j < padded by LANES:
        total, shift = load(out + j), splat(0.0)
        if not chain.mostly_full or lanes_below(total, load(chain.has_arcs_in + j) * SAFE):
            total = weigh_arcs(chain, work, j // LANES, work + 2 * padded, &shift)
        store(out + j, vector_log(total) + (shift - log_total))


cdef inline void log_prediction(
    const Chain* chain, const double* belief, double* out
) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec value
    for j from 0 <= j < chain.padded by LANES:
        value = load(belief + PREDICTED + j)
        store(out + j, value if belief[IN_LOGS] else vector_log(value * belief[NORMALISER]))


cdef inline bint holds_logs(const double* row) noexcept nogil:
    """Rows kept for smoothing are probabilities or logs; only logs start with a sign bit."""
    return signbit(row[0])


cdef bint log_step(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t t, double* row,
    bint keep_logs,
) noexcept nogil:
    """One step in logs; false if no state explains the frame."""
    cdef Py_ssize_t j, padded = chain.padded
    cdef double* predicted = belief + PREDICTED
    cdef double* work = block.work
    if not belief[IN_LOGS]:
        log_prediction(chain, belief, predicted)
        belief[IN_LOGS] = belief[NORMALISER] = 1.0
    cdef double top = add_logs(predicted, block.logs + t * padded, padded, work)
    if top == -INFINITY:
        return False
    cdef vec total = exponentiate(work, padded, work + padded)
    block.masses[t] = lane(total, 0)
    block.shifts[t] += top
    if keep_logs:
        copy_rows(work, 1, padded, chain.n, row)
        row[0] = -fabs(row[0])
    else:
        store_normalised(work + padded, total, chain.n, row)
    predict_in_logs(chain, work, vector_log(total), predicted)
    if chain.into == NULL:
        return True
    for j from 0 <= j < padded by LANES:
        if (
            lanes_below(load(predicted + j), splat(LOG_RESUME_SCALING))
            & lanes_below(splat(0.0), load(chain.has_arcs_in + j))
        ):
            return True
    exponentiate(predicted, padded, predicted)
    belief[IN_LOGS] = 0.0
    return True


cdef Py_ssize_t forward_steps(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t t, Py_ssize_t stop,
    double* rows, bint keep_logs,
) noexcept nogil:
    while t < stop:
        if not belief[IN_LOGS]:
            if chain.height == 2:
                t = scaled_steps(chain, belief, block[0], t, stop, rows, 2)
            elif chain.height == 4:
                t = scaled_steps(chain, belief, block[0], t, stop, rows, 4)
            elif chain.height > SMALL:
                t = scaled_steps(chain, belief, block[0], t, stop, rows, 0)
            elif chain.height == 8:
                t = scaled_steps(chain, belief, block[0], t, stop, rows, 8)
            else:
                t = scaled_steps(chain, belief, block[0], t, stop, rows, SMALL)
        if t == stop or not log_step(chain, belief, block, t, rows + t * chain.n, keep_logs):
            break
        t += 1
    return t


cdef Py_ssize_t filter_frames(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t t, Py_ssize_t stop,
    double* rows, bint keep_logs,
) noexcept nogil:
    """Filter frames t..stop of a block into `rows`. Returns `stop`, or an impossible frame."""
    cdef double* last = belief + PREDICTED + chain.padded
    if chain.log_end != NULL:
        t = forward_steps(chain, belief, block, t, stop - 1, rows, keep_logs)
        if t < stop - 1:
            return t
        log_prediction(chain, belief, last)
        add_logs(last, block.logs + t * chain.padded, chain.padded, last)
    return forward_steps(chain, belief, block, t, stop, rows, keep_logs)


cdef inline void measure_surprise(const Block* block, Py_ssize_t count, double* out) noexcept nogil:
    """-log P(frame | past), with the logs taken a vector of frames at a time."""
    cdef Py_ssize_t t
    cdef vec log_mass
    for t from 0 <= t < count by LANES:
        log_mass = vector_log(load_within(block.masses + t, count - t))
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
    cdef const double* last = belief + PREDICTED + chain.padded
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
