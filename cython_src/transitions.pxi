# Lays a model's arcs out as a `Chain`, and reads counts back. Training does both in each iteration.

cdef inline double if_normal(double probability) noexcept nogil:
    return probability if probability >= DBL_MIN else 0.0


@cython.final
cdef class Transitions(Tables):
    """A chain of `len(start)` states, from its arcs of non-zero probability."""

    cdef Chain chain
    cdef Py_ssize_t arcs, counts_size
    cdef const int64_t* sources
    cdef const int64_t* targets
    cdef const int64_t* slot_places
    cdef const double* probabilities
    cdef bint has_dead_end

    def __init__(self, start, sources, targets, probabilities, end):
        cdef Chain* chain = &self.chain
        cdef Py_ssize_t k, n = len(start), padded = padded_size(n), arcs = len(sources)
        chain.n, chain.height, chain.padded = n, unrolled_size(n), padded
        chain.mostly_full = 2 * arcs >= n * n
        self.arcs = arcs
        self.sources = <int64_t*>self.keep(contiguous(sources, cnp.NPY_INT64))
        self.targets = <int64_t*>self.keep(contiguous(targets, cnp.NPY_INT64))
        self.probabilities = <double*>self.keep(contiguous(probabilities, cnp.NPY_DOUBLE))
        self.has_dead_end = end is not None and not np.bincount(sources, minlength=n).all()
        chain.log_start = self.log_rows(start, padded)
        if end is not None:
            chain.log_end = self.log_rows(end, padded)
        cdef double* ordinals = self.filled(padded, 0.0)
        for k in range(padded):
            ordinals[k] = k
        chain.ordinals = ordinals
        cdef Py_ssize_t slots_size = self.fill_slots(
            arrange_arcs(sources, targets, n, padded, LANES, chain.mostly_full)
        )
        # A slot costs an exp, about as much as a dozen dense multiply-adds.
        if arcs and (n <= 48 or 12 * arcs >= n * n):
            self.fill_panels()
            chain.paths_by_panels = n <= SMALL_FOR_PATHS or 3 * arcs >= n * n
            if n <= SMALL or chain.paths_by_panels:
                self.fill_log_panels()
                if n >= max(STRIP, 32):  # below that, pruning costs more than it saves
                    self.find_extremes()
        self.counts_size = chain.panel_size + slots_size

    cdef Py_ssize_t fill_slots(self, layout) except -1:
        """Returns the number of their lanes."""
        cdef Chain* chain = &self.chain
        cdef Py_ssize_t k, size = layout.sources.size
        cdef double* log_weights = self.filled(size, -INFINITY)
        cdef double* has_arcs_in = self.filled(chain.padded, 0.0)
        chain.kinds = <int32_t*>self.keep(layout.kinds)
        chain.first_slot = <int64_t*>self.keep(layout.first_slot)
        chain.sources = <int32_t*>self.keep(layout.sources)
        chain.most_slots = layout.most_slots
        chain.log_weights, chain.has_arcs_in = log_weights, has_arcs_in
        self.slot_places = <int64_t*>self.keep(layout.places)
        for k in range(self.arcs):
            log_weights[self.slot_places[k]] = log(self.probabilities[k])
            has_arcs_in[self.targets[k]] = 1.0
        return size

    cdef inline Py_ssize_t place_of(self, Py_ssize_t arc) noexcept nogil:
        return panel_place(self.sources[arc], self.targets[arc], self.chain.height)

    cdef fill_panels(self):
        cdef Chain* chain = &self.chain
        chain.panel_size = chain.height * chain.padded
        cdef double* into = self.filled(chain.panel_size, 0.0)
        cdef double* out_of = self.filled(chain.panel_size, 0.0)
        cdef double probability
        cdef Py_ssize_t k
        chain.into, chain.out_of = into, out_of
        for k in range(self.arcs):
            probability = if_normal(self.probabilities[k])
            into[self.place_of(k)] = probability
            out_of[panel_place(self.targets[k], self.sources[k], chain.height)] = probability
        if chain.height <= SMALL:
            chain.skewed_into, chain.skewed_out_of = self.skewed(into), self.skewed(out_of)

    cdef const double* skewed(self, const double* panels) except NULL:
        cdef double* table = self.filled(self.chain.panel_size, 0.0)
        copy(table, panels, self.chain.panel_size)
        skew(table, self.chain.height)
        return table

    cdef fill_log_panels(self):
        cdef double* logs = self.filled(self.chain.panel_size, -INFINITY)
        cdef Py_ssize_t k
        self.chain.log_into = logs
        for k in range(self.arcs):
            logs[self.place_of(k)] = self.chain.log_weights[self.slot_places[k]]

    cdef find_extremes(self):
        cdef Chain* chain = &self.chain
        cdef Py_ssize_t i, j, padded = chain.padded, strips = padded // STRIP
        cdef double* weakest = self.filled(strips * 2 * padded, -INFINITY)
        cdef double value
        chain.log_extremes = weakest
        for j in range(min(strips * STRIP, chain.n)):
            weakest = <double*>chain.log_extremes + j // STRIP * 2 * padded
            for i in range(chain.n):
                value = chain.log_into[panel_place(i, j, chain.height)]
                weakest[i] = min(weakest[i], value) if j % STRIP else value
                weakest[padded + i] = max(weakest[padded + i], value)

    cdef void by_arc(self, const double* counts, double* out) noexcept nogil:
        """The kernels' counts in the order that the arcs were given. Those in panels lack their
        factor A[i, j] until now.
        """
        cdef Py_ssize_t k
        for k in range(self.arcs):
            out[k] = counts[self.chain.panel_size + self.slot_places[k]]
            if self.chain.into != NULL:
                out[k] += counts[self.place_of(k)] * self.chain.into[self.place_of(k)]
