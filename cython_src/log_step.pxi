# A forward step over any range.
#
# Each state is a factor times exp(log). The logs follow the best path, by additions and maxima,
# and the factors sum the paths relative to it. So neither waits for an exp or a log.

cdef double LOG_RESUME_SCALING = -400.0
cdef double LARGEST_FACTOR = 2.0 ** 64


cdef inline void predict_in_logs(const Chain* chain, double* work, double* belief) noexcept nogil:
    """`work` holds three rows: logs, the probabilities they stand for, and their factors."""
    cdef Py_ssize_t j, padded = chain.padded
    cdef double* logs = belief + PREDICTED
    cdef double* factors = factors_of(chain, belief)
    cdef vec shift, total, one = splat(1.0)
    cdef bint folded
    if chain.mostly_full:
        times_panels(chain, work + padded, 0, 1, chain.into, factors)
    for j from 0 <= j < padded by LANES:
        total, shift = load(factors + j), splat(0.0)
        folded = chain.mostly_full and not lanes_below(total, load(chain.has_arcs_in + j) * SAFE)
        if not folded:
            total = weigh_arcs(
                chain, work, work + 2 * padded, j // LANES, work + 3 * padded, &shift
            )
        if folded or lanes_below(splat(LARGEST_FACTOR), total):
            shift, total = shift + vector_log(total), one
        store(logs + j, if_below(splat(0.0), total, shift, splat(-INFINITY)))
        store(factors + j, larger(total, one))


cdef inline double absorb(
    const Chain* chain, const double* belief, const double* scores, double* work, vec* total
) noexcept nogil:
    """Fill the rows that `predict_in_logs` reads. Returns the shift taken off the logs."""
    cdef Py_ssize_t j, padded = chain.padded
    cdef double top = add_logs(belief + PREDICTED, scores, padded, work)
    cdef vec factor, joint, sums = splat(0.0)
    for j from 0 <= j < padded by LANES:
        factor = load(factors_of(chain, belief) + j)
        joint = factor * vector_exp(load(work + j))
        store(work + padded + j, joint)
        store(work + 2 * padded + j, factor)
        sums += joint
    total[0] = lane_sum(sums)
    return top


cdef inline void resume_scaling(const Chain* chain, double* belief) noexcept nogil:
    """If every state that can be reached is within range."""
    cdef double* predicted = belief + PREDICTED
    cdef Py_ssize_t j
    cdef vec factor
    for j from 0 <= j < chain.padded by LANES:
        if (
            lanes_below(load(predicted + j), splat(LOG_RESUME_SCALING))
            & lanes_below(splat(0.0), load(chain.has_arcs_in + j))
        ):
            return
    for j from 0 <= j < chain.padded by LANES:
        factor = load(factors_of(chain, belief) + j) * belief[NORMALISER]
        store(predicted + j, factor * vector_exp(load(predicted + j)))
    belief[IN_LOGS], belief[NORMALISER] = 0.0, 1.0


cdef inline bint log_step(
    const Chain* chain, double* belief, const Block* block, Py_ssize_t t, double* row,
    Py_ssize_t room, bint keep_logs,
) noexcept nogil:
    """False if no state explains the frame. `room` is how much may be written at `row`."""
    cdef Py_ssize_t j, padded = chain.padded
    cdef double* work = block.work
    cdef vec total, value
    if not belief[IN_LOGS]:
        log_prediction(chain, belief, belief + PREDICTED)
        mark_in_logs(chain, belief)
    cdef double top = absorb(chain, belief, block.logs + t * padded, work, &total)
    if top == -INFINITY:
        return False
    cdef double inverse = 1.0 / lane(total, 0)
    block.masses[t] = lane(total, 0) * belief[NORMALISER]
    block.shifts[t] += top
    belief[NORMALISER] = inverse
    for j from 0 <= j < chain.n by LANES:
        if keep_logs:
            value = load(work + j) + vector_log(load(work + 2 * padded + j) * inverse)
        else:
            value = load(work + padded + j) * inverse
        store_within(row + j, value, room - j)
    if keep_logs:
        row[0] = -fabs(row[0])
    predict_in_logs(chain, work, belief)
    if chain.into != NULL:
        resume_scaling(chain, belief)
    return True
