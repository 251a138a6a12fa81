# The Markov chain as the recursions read it.
#
# Arcs are grouped by the vector of states they lead into. A slot holds one arc for each lane of
# that vector, so a step costs one pass over the slots, whatever the number of states.

cdef enum:
    # Where the lanes of a slot find their source states. `kernels.arcs` chooses for each vector.
    ONE_SOURCE = 0
    BAND = 1
    SCATTERED = 2

cdef enum:
    STRIP = 4 * LANES  # target states that a dense step takes together

cdef struct Chain:
    Py_ssize_t n
    Py_ssize_t height  # rows in a dense panel
    Py_ssize_t padded
    const double* log_start
    const double* log_end  # NULL without end probabilities
    const double* has_arcs_in  # 1 or 0 for each state
    const double* ordinals  # 0, 1, 2, ...
    # Dense panels, NULL where following the arcs is cheaper.
    const double* into
    const double* out_of
    const double* skewed_into  # these two only for a small model
    const double* skewed_out_of
    const double* log_into
    # For each strip of targets, a padded row of each source's weakest arc, then of its strongest.
    const double* log_extremes
    bint mostly_full
    bint paths_by_panels  # or by slots, even if there are log panels
    # Slots.
    const int32_t* kinds
    const int64_t* first_slot
    const int32_t* sources
    const double* log_weights
    Py_ssize_t most_slots
    # Expected transition counts are kept by dense panel, then by slot.
    Py_ssize_t panel_size


cdef void times_panels(
    const Chain* chain, const double* rows, Py_ssize_t step, Py_ssize_t count,
    const double* panels, double* out,
) noexcept nogil:
    """Rows `step` apart, times `chain.into` or `chain.out_of`, into padded rows."""
    multiply(
        matrix(rows, step, 1), matrix(panels, LANES, chain.height * LANES),
        matrix(out, chain.padded, LANES), count, chain.n, chain.padded // LANES, False,
    )


cdef inline vec mirror(vec pair) noexcept nogil:
    return swap_lanes(pair, 1)


cdef inline vec by_state(vec first, vec second) noexcept nogil:
    """For two states in one vector: state 0 from `first`, and state 1 from `second`."""
    return if_below(lane_numbers(), splat(1.0), first, second)


cdef inline vec source_values(
    const Chain* chain, const double* row, Py_ssize_t slot, int kind
) noexcept nogil:
    cdef const int32_t* sources = chain.sources + slot * LANES
    if kind == ONE_SOURCE:
        return splat(row[sources[0]])
    if kind == BAND:
        return load(row + sources[0])
    return gather(row, sources)


cdef inline void add_to_sources(
    const Chain* chain, double* row, Py_ssize_t slot, int kind, vec amounts
) noexcept nogil:
    cdef const int32_t* sources = chain.sources + slot * LANES
    cdef int k
    if kind == ONE_SOURCE:
        row[sources[0]] += lane(lane_sum(amounts), 0)
    elif kind == BAND:
        add_to(row + sources[0], amounts)
    else:
        for k in range(LANES):
            row[sources[k]] += lane(amounts, k)


cdef inline vec weigh_arcs(
    const Chain* chain, const double* logs, Py_ssize_t v, double* terms
) noexcept nogil:
    """Each arc into vector `v`, as exp(logs[source] + log weight) over the largest; their sum."""
    cdef Py_ssize_t k, first = chain.first_slot[v], slots = chain.first_slot[v + 1] - first
    cdef int kind = chain.kinds[v]
    cdef vec term, top = splat(-DBL_MAX), total = splat(0.0)
    for k in range(slots):
        term = source_values(chain, logs, first + k, kind)
        term += load(chain.log_weights + (first + k) * LANES)
        store(terms + k * LANES, term)
        top = larger(top, term)
    for k in range(slots):
        term = vector_exp(load(terms + k * LANES) - top)
        store(terms + k * LANES, term)
        total += term
    return total
