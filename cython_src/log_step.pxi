# Forward steps over any range.
#
# Each state is a factor times exp(log). The logs follow the best path, by additions and maxima,
# and the factors sum the paths relative to it. So neither waits for an exp or a log.

cdef double LOG_RESUME_SCALING = -400.0
cdef double LARGEST_FACTOR = 2.0 ** 64
cdef double LOG_NEGLIGIBLE = 100.0  # below rounding, even after the largest factor


cdef inline Py_ssize_t run_frames(const Chain* chain) noexcept nogil:
    """How many steps are taken before their results are written, few enough to stay in L1."""
    return max(256 // chain.padded, 1)


cdef inline double absorb(
    const Chain* chain, const double* belief, const double* scores, double* joint
) noexcept nogil:
    """Make `joint` a row of logs, then one of factors. Returns the shift taken off the logs."""
    copy(joint + chain.padded, factors_of(chain, belief), chain.padded)
    return add_logs(belief + PREDICTED, scores, chain.padded, joint)


cdef inline vec multiply_out(const double* joint, Py_ssize_t padded, double* out) noexcept nogil:
    """The probabilities that `joint` stands for; returns their sum. `out` may be its logs."""
    cdef Py_ssize_t j
    cdef vec value, total = splat(0.0)
    for j from 0 <= j < padded by LANES:
        # In a long chain, most states are so far behind that their exp is zero.
        if padded > 32 and not lanes_below(splat(EXP_UNDERFLOW), load(joint + j)):
            value = splat(0.0)
        else:
            value = load(joint + padded + j) * vector_exp(load(joint + j))
        store(out + j, value)
        total += value
    return lane_sum(total)


cdef inline vec sum_arcs(
    const Chain* chain, const double* joint, Py_ssize_t v, vec* shift, int kind, Py_ssize_t slots,
    bint skip,
) noexcept nogil:
    """The sum of the arcs into vector `v`, over exp(shift). The largest term needs no exp.

    To `skip` negligible terms pays only among many, since the branch is hard to predict.
    """
    cdef Py_ssize_t k, slot
    cdef vec term, factor, ratio, top = splat(-DBL_MAX), total = splat(0.0)
    for k in range(slots):
        slot = chain.first_slot[v] + k
        term = source_values(chain, joint, slot, kind) + load(chain.log_weights + slot * LANES)
        if skip and k and not lanes_below(top - LOG_NEGLIGIBLE, term):
            continue
        factor = source_values(chain, joint + chain.padded, slot, kind)
        if k == 0:
            total = factor
        else:
            ratio = vector_exp(smaller(term, top) - larger(term, top))
            total = multiply_add(
                ratio, if_below(top, term, total, factor), if_below(top, term, factor, total)
            )
        top = larger(term, top)
    shift[0] = if_below(splat(-DBL_MAX), top, top, splat(-INFINITY))
    return total


cdef inline void predict_in_logs(
    const Chain* chain, const double* joint, double* work, double* belief, Py_ssize_t turn
) noexcept nogil:
    cdef Py_ssize_t j, v, slots, padded = chain.padded
    cdef double* logs = belief + PREDICTED
    cdef double* factors = factors_of(chain, belief)
    cdef vec shift, total, one = splat(1.0)
    cdef Ahead alone = Ahead(NULL, work + padded, False)
    cdef bint folded
    cdef int kind
    if chain.mostly_full:
        multiply_out(joint, padded, work)
        if chain.height > SMALL:
            row_times_matrix(work, chain.into, chain.height, factors, turn, &alone)
        else:
            times_panels(chain, work, 0, 1, chain.into, factors)
    for j from 0 <= j < padded by LANES:
        total, shift = load(factors + j), splat(0.0)
        folded = chain.mostly_full and not lanes_below(total, load(chain.has_arcs_in + j) * SAFE)
        if not folded:
            v = j // LANES
            kind, slots = chain.kinds[v], chain.first_slot[v + 1] - chain.first_slot[v]
            # Left-to-right models are bands of two or three arcs.
            if kind == BAND and slots == 2:
                total = sum_arcs(chain, joint, v, &shift, BAND, 2, False)
            elif kind == BAND and slots == 3:
                total = sum_arcs(chain, joint, v, &shift, BAND, 3, False)
            else:
                total = sum_arcs(chain, joint, v, &shift, kind, slots, slots > 8)
        if folded or rarely(lanes_below(splat(LARGEST_FACTOR), total) != 0):
            shift, total = shift + vector_log(total), one
        store(logs + j, shift)
        store(factors + j, larger(total, one))


cdef inline bint fits_scaling(const Chain* chain, const double* belief) noexcept nogil:
    """Whether every state that can be reached is within range."""
    cdef Py_ssize_t j
    if chain.into == NULL:
        return False
    for j from 0 <= j < chain.padded by LANES:
        if (
            lanes_below(load(belief + PREDICTED + j), splat(LOG_RESUME_SCALING))
            & lanes_below(splat(0.0), load(chain.has_arcs_in + j))
        ):
            return False
    return True


cdef inline void resume_scaling(const Chain* chain, double* belief) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec factor
    for j from 0 <= j < chain.padded by LANES:
        factor = load(factors_of(chain, belief) + j) * belief[NORMALISER]
        store(belief + PREDICTED + j, factor * vector_exp(load(belief + PREDICTED + j)))
    belief[IN_LOGS], belief[NORMALISER] = 0.0, 1.0


cdef inline void write_run(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t first, Py_ssize_t count,
    double* rows, Py_ssize_t room, bint keep_logs,
) noexcept nogil:
    """Normalise the run that began at frame `first`. `room` is how much may be written."""
    cdef Py_ssize_t k, j, n = chain.n, padded = chain.padded
    cdef double* joint
    cdef double* values
    cdef double total, inverse = belief[NORMALISER]
    for k in range(count):
        joint = block.run + 2 * k * padded
        values = block.work if keep_logs else joint
        total = lane(multiply_out(joint, padded, values), 0)
        block.masses[first + k] = total * inverse
        inverse = 1.0 / total
        for j from 0 <= j < n by LANES:
            if keep_logs:
                store(joint + padded + j, load(joint + padded + j) * inverse)
            else:
                store_within(rows + k * n + j, load(values + j) * inverse, room - k * n - j)
    belief[NORMALISER] = inverse
    for k in range(count if keep_logs else 0):
        joint = block.run + 2 * k * padded
        for j from 0 <= j < n by LANES:
            store_within(
                rows + k * n + j, load(joint + j) + vector_log(load(joint + padded + j)),
                room - k * n - j,
            )
        rows[k * n] = -fabs(rows[k * n])


cdef Py_ssize_t log_steps(
    const Chain* shared, double* belief, const Block* block, Py_ssize_t first, Py_ssize_t stop,
    double* rows, bint keep_logs,
) noexcept nogil:
    """Take a run of steps, and return their number: 0 if no state explains frame `first`.

    Results are written afterwards. Inside the recursion their long waits would hold it up.
    """
    cdef Chain copied = shared[0]  # stores cannot alias it
    cdef const Chain* chain = &copied
    cdef Py_ssize_t count = 0, most = min(stop - first, run_frames(chain))
    cdef bint resume = False
    cdef double* joint
    cdef const double* scores
    cdef double top
    if belief[IN_LOGS] != MOVING:
        log_prediction(chain, belief, belief + PREDICTED)
        mark_in_logs(chain, belief)
    while count < most and not resume and belief[IN_LOGS] == MOVING:
        joint = block.run + 2 * count * chain.padded
        scores = row_at(block.scores, first + count, chain.padded)
        top = absorb(chain, belief, scores, joint)
        if top == -INFINITY:
            break
        block.shifts[first + count] += top
        predict_in_logs(chain, joint, block.work, belief, first + count)
        resume = fits_scaling(chain, belief)
        if can_be_relative(chain) and drifts_slowly(chain, scores, top, joint, belief + PREDICTED):
            belief[IN_LOGS] = FIXED
        count += 1
    write_run(
        chain, belief, block, first, count, rows + first * chain.n, (stop - first) * chain.n,
        keep_logs,
    )
    if resume:
        resume_scaling(chain, belief)
    return count
