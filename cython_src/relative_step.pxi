# Scaled steps for a small model whose states are far apart but drift slowly.
#
# The logs of the belief stay fixed and only its factors move, under the matrix
# A[i, j] exp(log[i] - log[j]). Its entries and the factors stay below 2**100, and the factors
# above 2**-500, so whatever underflows is 2**-322 of the result or less, as in a plain step.

cdef double MOST_DRIFT = 64.0  # nats in one step


cdef inline bint can_be_relative(const Chain* chain) noexcept nogil:
    return chain.height <= SMALL and chain.log_into != NULL


cdef inline bint drifts_slowly(
    const Chain* chain, const double* scores, double top, const double* joint, const double* logs
) noexcept nogil:
    """After a step in logs. That no log rose far above its `joint` is what bounds the matrix."""
    cdef Py_ssize_t j
    cdef int matter, slow, leading = 0
    cdef vec most = splat(MOST_DRIFT)
    for j from 0 <= j < chain.padded by LANES:
        matter = lanes_below(splat(0.0), load(chain.has_arcs_in + j))
        slow = lanes_below(load(logs + j) - load(joint + j), most)
        if matter & ~(slow & lanes_below(top - load(scores + j), most)):
            return False
        leading |= lanes_below(-0.5 * most, load(logs + j))
    return leading


cdef inline Py_ssize_t relative_steps(
    const Chain* shared, double* belief, const Block* block, Py_ssize_t first, Py_ssize_t stop,
    double* rows, bint keep_logs, int height,
) noexcept nogil:
    """Step until `stop` or a frame that takes a factor out of range, whose index is returned."""
    cdef Chain chain = shared[0]
    cdef double panels[SMALL * SMALL]
    cdef double roots[SMALL]  # of the weights, which may underflow where a probability does not
    cdef double weights[SMALL]
    cdef const double* logs = belief + PREDICTED
    cdef Py_ssize_t t, i, j, n = chain.n, padded = round_up(height, LANES)
    cdef vec value
    for j from 0 <= j < padded by LANES:
        value = vector_exp(0.5 * load(logs + j))
        store(&roots[j], value)
        store(&weights[j], value * value)
        for i in range(height):
            value = logs[i] - finite_or_lowest(load(logs + j))
            value += load(chain.log_into + j * height + i * LANES)
            # These models have few arcs, and a push of one frame pays for the whole matrix.
            value = vector_exp(value) if lanes_below(splat(EXP_UNDERFLOW), value) else splat(0.0)
            store(&panels[j * height + i * LANES], value)
    skew(panels, height)
    chain.skewed_into, chain.n = panels, padded
    cdef Py_ssize_t last = scaled_steps(
        &chain, belief, block[0], first, stop, block.scaled, height, weights, True, NULL
    )
    for t in range(first, last):
        for j from 0 <= j < padded by LANES:
            value = load(block.scaled + t * padded + j)
            if keep_logs:
                value = load(logs + j) + vector_log(value)
            else:
                value = value * load(&roots[j]) * load(&roots[j])
            store_within(rows + t * n + j, value, (stop - t) * n - j)
        if keep_logs:
            rows[t * n] = -fabs(rows[t * n])
    return last
