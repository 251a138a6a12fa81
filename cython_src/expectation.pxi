# The E-step: statistics of many sequences in one call, without the GIL.
#
# A sequence whose filtered rows would pass SEGMENT_VALUES is cut into segments. The forward pass
# keeps only the belief at each cut, and the backward pass filters each segment again.

SEGMENT_VALUES = 1 << 23


@cython.final
cdef class Expectation(Tables):
    """Sums over sequences. `failed` is the index of the sequence that an error was about."""

    cdef Engine engine
    cdef const Chain* chain
    cdef Work work
    cdef readonly double log_likelihood
    cdef readonly Py_ssize_t failed
    cdef double* emission_sums
    cdef double* arc_sums
    cdef double* start_sums
    cdef double* end_sums

    def __init__(self, Engine engine not None):
        self.engine, self.chain = engine, engine.chain
        cdef Py_ssize_t padded = self.chain.padded
        self.emission_sums = self.filled(engine.scorer.statistics_rows * padded, 0.0)
        self.arc_sums = self.filled(engine.transitions.counts_size, 0.0)
        self.start_sums, self.end_sums = self.filled(padded, 0.0), self.filled(padded, 0.0)

    def totals(self):
        """Expected starts, arc counts and ends, and the (states, rows) emission statistics."""
        cdef Py_ssize_t i, k, n = self.chain.n, rows = self.engine.scorer.statistics_rows
        cdef cnp.npy_intp[2] shape = [n, rows]
        cdef cnp.ndarray starts = empty(n, cnp.NPY_DOUBLE), ends = empty(n, cnp.NPY_DOUBLE)
        cdef cnp.ndarray arcs = empty(self.engine.transitions.arcs, cnp.NPY_DOUBLE)
        cdef cnp.ndarray emission = cnp.PyArray_SimpleNew(2, shape, cnp.NPY_DOUBLE)
        self.engine.transitions.by_arc(self.arc_sums, doubles(arcs))
        for i in range(n):
            doubles(starts)[i], doubles(ends)[i] = self.start_sums[i], self.end_sums[i]
            for k in range(rows):
                doubles(emission)[i * rows + k] = self.emission_sums[k * self.chain.padded + i]
        return starts, arcs, ends, emission

    def add(self, list sequences, list labels, bint likelihood_only=False):
        """`labels` has, for each sequence, None or int32 states, negative where unknown."""
        cdef Py_ssize_t k, count = len(sequences), longest = 1, n = self.chain.n
        cdef cnp.ndarray views = empty(count * sizeof(Frames), cnp.NPY_UINT8)
        cdef cnp.ndarray addresses = empty(count, cnp.NPY_UINTP)
        cdef Frames* frames = <Frames*>cnp.PyArray_DATA(views)
        cdef const int32_t** states = <const int32_t**>cnp.PyArray_DATA(addresses)
        cdef list held = []
        for k in range(count):
            held.append(self.engine.view(sequences[k], frames + k))
            longest = max(longest, frames[k].count)
            states[k] = NULL
            if labels[k] is not None:
                states[k] = checked_states(labels[k], frames[k].count, n)
        # From this size on, keeping each prediction costs less than making it again.
        cdef bint predicts = self.chain.into != NULL and n > 128 and not likelihood_only
        cdef Py_ssize_t row = n + predicts * self.chain.padded
        cdef Py_ssize_t segment = min(longest, max(SEGMENT_VALUES // row, isqrt(longest), 1))
        cdef Py_ssize_t beliefs = ((longest - 1) // segment + 2) * belief_size(self.chain)
        held.append(self.engine.open_work(
            &self.work, longest, beliefs + (0 if likelihood_only else segment * row)
        ))
        cdef double* rows = NULL if likelihood_only else self.work.extra + beliefs
        if predicts:
            self.work.predictions = rows + segment * n
        cdef unsigned int mode
        with nogil:
            mode = flush_denormals()
            for k in range(count):
                self.failed = k
                if frames[k].count and not self.add_one(frames + k, states[k], segment, rows):
                    break
            set_float_mode(mode)
        self.engine.check(&self.work, frames + self.failed)

    cdef bint add_one(
        self, const Frames* frames, const int32_t* labels, Py_ssize_t segment, double* rows
    ) noexcept nogil:
        cdef const Chain* chain = self.chain
        cdef Work* work = &self.work
        cdef Py_ssize_t k, start, stop, size = belief_size(chain), total = frames.count
        cdef Py_ssize_t last = (total - 1) // segment
        cdef double* belief = work.extra
        begin_belief(chain, belief)
        for k in range(last + 1):
            memcpy(belief + (k + 1) * size, belief, size * sizeof(double))
            if not sweep_forward(
                self.engine, frames, labels, k * segment, min((k + 1) * segment, total), belief,
                rows, KEEP_BOTH if k == last and rows != NULL else KEEP_LIKELIHOOD, work,
            ):
                return False
        if not end_sequence(
            chain, belief, rows + (total - 1) % segment * chain.n if rows != NULL else NULL, total,
            work,
        ):
            return False
        self.log_likelihood += belief[LOG_LIKELIHOOD]
        if rows == NULL:
            return True
        add_row(self.end_sums, work.posterior, chain.padded)
        for k in range(last, -1, -1):
            stop = min(segment, total - k * segment)
            if k < last:
                sweep_forward(
                    self.engine, frames, labels, k * segment, (k + 1) * segment,
                    belief + (k + 1) * size, rows, KEEP_FOR_SMOOTHING, work,
                )
            while stop:
                start = smooth_block(
                    chain, rows, stop, k * segment + stop == total, self.arc_sums, work
                )
                self.accumulate(frames, k * segment + start, stop - start)
                stop = start
        add_row(self.start_sums, work.posterior, chain.padded)
        return True

    cdef void accumulate(
        self, const Frames* frames, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        self.engine.scorer.accumulate_frames(
            block_of(frames, start, count), self.work.block.logs, self.emission_sums,
            self.work.staged, self.work.scratch,
        )

    def add_path(self, cnp.ndarray sequence not None, cnp.ndarray path not None):
        """Add the emission statistics of frames in known states, skipping negative ones."""
        cdef Frames frames
        cdef Work* work = &self.work
        cdef list held = [self.engine.view(sequence, &frames)]
        cdef const int32_t* states = checked_states(path, frames.count, self.chain.n)
        cdef Py_ssize_t t, count, start = 0, padded = self.chain.padded
        held.append(self.engine.open_work(work, frames.count, 0))
        with nogil:
            while start < frames.count:
                count = min(work.frames, frames.count - start)
                # Scoring is what finds invalid frames.
                if not self.engine.prepare(&frames, start, count, work):
                    break
                fill(work.block.logs, count * padded, 0.0)
                for t in range(count):
                    if states[start + t] >= 0:
                        work.block.logs[t * padded + states[start + t]] = 1.0
                self.accumulate(&frames, start, count)
                start += count
        self.engine.check(work, &frames)


cdef inline void add_row(double* target, const double* row, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < padded by LANES:
        add_to(target + j, load(row + j))


cdef const int32_t* checked_states(cnp.ndarray states, Py_ssize_t count, Py_ssize_t n) except NULL:
    if (
        states.dtype != np.int32 or not states.flags.c_contiguous or np.shape(states) != (count,)
        or states.max(initial=-1) >= n
    ):
        raise ValueError(f"expected {count} contiguous int32 states below {n}")
    return <const int32_t*>cnp.PyArray_DATA(states)
