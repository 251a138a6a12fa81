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
    STRIP = 4 * LANES  # target states that a dense max-plus step takes together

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
    const double* log_into
    # For each strip of targets, a padded row of each source's weakest arc, then of its strongest.
    const double* log_extremes
    bint mostly_full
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
    cdef double numbers[8]
    numbers[:] = [0, 1, 2, 3, 4, 5, 6, 7]
    return if_below(load(numbers), splat(1.0), first, second)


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


@cython.final
cdef class Transitions(Parameters):
    """A chain of `len(start)` states, from its arcs of non-zero probability."""

    cdef Chain chain
    cdef readonly object sources, targets
    cdef readonly bint has_dead_end
    cdef object panel_places, slot_places
    cdef Py_ssize_t counts_size

    def __init__(self, start, sources, targets, probabilities, end):
        cdef Chain* chain = &self.chain
        cdef Py_ssize_t n = len(start), padded = padded_size(n), arcs = len(sources)
        chain.n, chain.height, chain.padded = n, unrolled_size(n), padded
        self.sources, self.targets = sources, targets
        self.has_dead_end = end is not None and not np.bincount(sources, minlength=n).all()
        chain.log_start = self.rows(safe_log(start), padded, -INFINITY)
        if end is not None:
            chain.log_end = self.rows(safe_log(end), padded, -INFINITY)
        chain.has_arcs_in = self.rows(np.bincount(targets, minlength=n) > 0, padded, 0.0)
        chain.ordinals = self.rows(np.arange(padded), padded, 0.0)
        chain.mostly_full = 2 * arcs >= n * n
        logs = np.log(probabilities)

        layout = arrange_arcs(sources, targets, n, padded, LANES, chain.mostly_full)
        chain.kinds = <int32_t*>self.keep(layout.kinds)
        chain.first_slot = <int64_t*>self.keep(layout.first_slot)
        chain.sources = <int32_t*>self.keep(layout.sources)
        chain.most_slots = layout.most_slots
        chain.log_weights = self.scattered(logs, layout.places, layout.sources.size, -INFINITY)

        # A slot costs an exp, about as much as a dozen dense multiply-adds.
        if arcs and (n <= 48 or 12 * arcs >= n * n):
            chain.panel_size = chain.height * padded
            self.panel_places = self.places(sources, targets)
            normal = np.where(probabilities < DBL_MIN, 0.0, probabilities)
            chain.into = self.scattered(normal, self.panel_places, chain.panel_size, 0.0)
            chain.out_of = self.scattered(
                normal, self.places(targets, sources), chain.panel_size, 0.0
            )
            if n <= SMALL or 3 * arcs >= n * n:
                chain.log_into = self.scattered(
                    logs, self.panel_places, chain.panel_size, -INFINITY
                )
                if n >= max(STRIP, 32):  # below that, pruning costs more than it saves
                    self.find_extremes()
        self.slot_places = chain.panel_size + layout.places
        self.counts_size = chain.panel_size + layout.sources.size

    cdef find_extremes(self):
        cdef Chain* chain = &self.chain
        cdef Py_ssize_t i, j, padded = chain.padded, strips = padded // STRIP
        cdef double* weakest = <double*>self.keep(aligned((strips, 2, padded), -INFINITY))
        cdef double value
        chain.log_extremes = weakest
        for j in range(min(strips * STRIP, chain.n)):
            weakest = <double*>chain.log_extremes + j // STRIP * 2 * padded
            for i in range(chain.n):
                value = chain.log_into[(j // LANES * chain.height + i) * LANES + j % LANES]
                weakest[i] = min(weakest[i], value) if j % STRIP else value
                weakest[padded + i] = max(weakest[padded + i], value)

    cdef places(self, rows, columns):
        return (columns // LANES * self.chain.height + rows) * LANES + columns % LANES

    cdef double* scattered(self, values, places, Py_ssize_t size, double filler) except NULL:
        result = aligned((size,), filler)
        result[places] = values
        return <double*>self.keep(result)

    cdef by_arc(self, counts):
        """Counts in the kernels' layout (the last axis), in the order that the arcs were given."""
        result = counts.take(self.slot_places, axis=-1)
        if self.chain.into != NULL:
            result += counts.take(self.panel_places, axis=-1)
        return result


cdef safe_log(probabilities):
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
