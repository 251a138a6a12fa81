# One stream, or a bank of them in lockstep.
#
# A push first runs both recursions over the whole chunk, on a copy of their state. Bad and
# impossible frames show up there, before anything has changed. Releasing and smoothing follow.

cdef enum:
    # Below this many scores, a push is over sooner than the GIL changes hands.
    WORTH_RELEASING_GIL = 256


cdef inline double* paths_after(const Chain* chain, const double* belief) noexcept nogil:
    """A stream keeps the scores of its paths behind its belief."""
    return <double*>belief + belief_size(chain)


@cython.final
cdef class Streams(Tables):
    """`encode(chunk, offset)` turns any input into (streams * T, D) numbers."""

    cdef Engine engine
    cdef object encode
    cdef Policy policy
    cdef Py_ssize_t count, capacity, belief_step
    cdef bint banked, smooth, takes_arrays, busy
    cdef readonly bint finished
    cdef readonly Py_ssize_t offset
    cdef double* beliefs
    cdef double* trial_beliefs
    cdef Survivors* survivors
    cdef Smoother* smoothers

    def __cinit__(
        self, Engine engine not None, encode, bint takes_arrays, Py_ssize_t count, bint banked,
        Py_ssize_t lag, bint smooth, bint eager, bint legal,
    ):
        if count < 1 or lag < 0 or (banked and eager):
            raise ValueError("invalid stream options")
        cdef const Chain* chain = engine.chain
        cdef Py_ssize_t k, size = round_up(belief_size(chain) + chain.padded, 8)
        self.survivors = <Survivors*>PyMem_Calloc(count, sizeof(Survivors))
        self.smoothers = <Smoother*>PyMem_Calloc(count, sizeof(Smoother))
        if self.survivors == NULL or self.smoothers == NULL:
            raise MemoryError()
        self.count, self.banked, self.smooth = count, banked, smooth
        self.takes_arrays = takes_arrays
        self.policy, self.belief_step = Policy(chain, lag, eager, legal), size
        self.beliefs = self.filled(2 * count * size, 0.0)
        self.trial_beliefs = self.beliefs + count * size
        for k in range(count):
            begin_belief(chain, self.beliefs + k * size)
            self.survivors[k].last_released = -1
            self.survivors[k].rows.row_bytes = (POINTERS + chain.n) * sizeof(int32_t)
            self.survivors[k].scores.row_bytes = legal * chain.padded * sizeof(double)
            self.smoothers[k].rows.row_bytes = smooth * chain.n * sizeof(double)
        self.engine, self.encode = engine, encode

    def __dealloc__(self):
        cdef Py_ssize_t k
        for k in range(self.count):
            PyMem_Free(self.survivors[k].rows.data)
            PyMem_Free(self.survivors[k].scores.data)
            PyMem_Free(self.smoothers[k].rows.data)
            PyMem_Free(self.smoothers[k].products)
        PyMem_Free(self.survivors)
        PyMem_Free(self.smoothers)

    cdef int reserve(self, Py_ssize_t seen, Py_ssize_t block) except -1:
        """Windows grow with the stream, so a lag longer than it costs nothing."""
        cdef Py_ssize_t k, needed = 2 * min(self.policy.lag, seen) + block
        if needed > self.capacity:
            needed = min(2 * needed, 2 * self.policy.lag + block)
            for k in range(self.count):
                enlarge(&self.survivors[k].rows, needed)
                enlarge(&self.survivors[k].scores, needed)
                enlarge(&self.smoothers[k].rows, needed)
            self.capacity = needed
        cdef Py_ssize_t span = span_for(self.policy.chain, self.policy.lag) if self.smooth else 0
        cdef Smoother* smoother
        if span and seen > self.policy.lag and not self.smoothers[self.count - 1].span:
            for k in range(self.count):
                smoother = self.smoothers + k
                smoother.slots = (self.policy.lag + self.engine.block_frames) // span + 2
                PyMem_Free(smoother.products)
                smoother.products = <double*>PyMem_Calloc(
                    smoother.slots, slot_size(self.policy.chain) * sizeof(double)
                )
                if smoother.products == NULL:
                    raise MemoryError()
                smoother.span = span
        return 0

    cdef int require_idle(self, bint unfinished=True) except -1:
        if self.busy:
            raise Error("another thread is using this decoder")
        if unfinished and self.finished:
            raise Error("the stream has finished")
        return 0

    cdef inline object output(self, Field field, Py_ssize_t frames, bint by_state):
        cdef Py_ssize_t[3] shape = [self.count, frames, self.policy.chain.n]
        return array_for(field, 1 + self.banked + by_state, &shape[1 - self.banked])

    cdef Update lay_out(self, Py_ssize_t frames, Py_ssize_t stop, Py_ssize_t path_stop):
        """Room for `frames` new frames, and for smoothed rows and states up to the two stops."""
        cdef Py_ssize_t smoothed = max(self.offset - self.policy.lag, 0)
        cdef Py_ssize_t released = path_stop - self.survivors.released
        cdef Update update = Update.__new__(Update)
        update.offset, update.path_offset = self.offset, self.survivors.released
        update.filtered = self.output(FILTERED, frames, True)
        update.surprise = self.output(SURPRISE, frames, False)
        update.path = self.output(PATH, released, False)
        if self.policy.eager:
            update.certain = self.output(CERTAIN, released, False)
        if self.smooth:
            update.smoothed_offset = smoothed
            update.smoothed = self.output(SMOOTHED, stop - smoothed, True)
        return update

    cdef Update commit(self, Update update):
        self.beliefs, self.trial_beliefs = self.trial_beliefs, self.beliefs
        if self.banked:
            update.log_likelihood = np.asarray(
                <double[:self.count, :self.belief_step]>self.beliefs
            )[:, LOG_LIKELIHOOD].copy()
        else:
            update.log_likelihood = self.beliefs[LOG_LIKELIHOOD]
        return update

    cdef backup(self):
        """Once the filter has passed, only `legal` can fail: from a state with no way on."""
        if self.policy.legal and self.engine.transitions.has_dead_end:
            return [export_stream(self, k) for k in range(self.count)]
        return ()

    cdef int abandon(
        self, Work* work, const Frames* frames, backup, Py_ssize_t stream, Py_ssize_t frame
    ) except -1:
        for k, state in enumerate(backup):
            import_stream(self, k, state)
        try:
            return self.engine.check(work, frames, frame)
        except Error as error:
            if self.banked:
                error.args = (f"stream {stream}: {error}", *error.args[1:])
            raise

    def push(self, chunk):
        """Take any number of frames and return their `Update`. An error changes nothing."""
        cdef Frames frames
        if not self.reads_in_place(chunk, &frames):
            chunk = self.engine.view(self.encode(chunk, self.offset), &frames)
        return self.take_frames(frames)

    def push_rows(self, rows, Py_ssize_t start, Py_ssize_t stop):
        """`push(rows[start:stop])` without making that view."""
        cdef Frames frames
        if self.reads_in_place(rows, &frames) and 0 <= start <= stop <= frames.count:
            frames = block_of(&frames, start, stop - start)
        else:
            rows = self.engine.view(self.encode(rows[start:stop], self.offset), &frames)
        return self.take_frames(frames)

    cdef inline bint reads_in_place(self, chunk, Frames* frames) noexcept:
        return (
            self.takes_arrays and type(chunk) is cnp.ndarray
            and view_frames(chunk, self.engine.scorer.width, frames)
        )

    cdef inline void fetch_early(self) noexcept:
        """Among many decoders each one's state is cold, and would arrive a piece at a time."""
        cdef Py_ssize_t k
        for k in range(0, min(self.belief_step, 64), 8):
            prefetch(self.beliefs + k)
            prefetch(self.trial_beliefs + k)
        prefetch(survivor_row(self.survivors, self.survivors.released))
        prefetch(survivor_row(self.survivors, self.offset) - 1)
        prefetch(survivor_row(self.survivors, self.offset + 1))

    cdef Update take_frames(self, Frames frames):
        self.require_idle()
        self.fetch_early()
        cdef const Chain* chain = self.policy.chain
        cdef Py_ssize_t length = frames.count // self.count if self.banked else frames.count
        cdef Py_ssize_t seen = self.offset + length, due = max(seen - self.policy.lag, 0), stream
        cdef Py_ssize_t detour = (
            round_up(detour_size(chain, self.policy.lag + 1), 8) if self.policy.legal and due else 0
        )
        cdef Work work
        cdef unsigned int mode
        self.busy = True
        try:
            _memory = self.engine.open_work(
                &work, frames.count, detour + arrivals_size(&self.policy, frames.count)
            )
            new = arrivals_in(&self.policy, frames.count, work.extra + detour)
            self.reserve(seen, min(length, work.frames))
            backup = self.backup()
            update = self.lay_out(length, due, seen if self.policy.eager else due)
            outputs = outputs_of(update)
            mode = flush_denormals()
            if frames.count * chain.padded < WORTH_RELEASING_GIL:
                stream = self.advance(&frames, length, new, outputs, &work)
            else:
                with nogil:
                    stream = self.advance(&frames, length, new, outputs, &work)
            set_float_mode(mode)
        finally:
            self.busy = False
        if stream < 0:
            stream = work.failed_frame // length
            self.abandon(&work, &frames, (), stream, self.offset + work.failed_frame % length)
        elif stream < self.count:
            self.abandon(&work, &frames, backup, stream, work.failed_frame)
        self.offset = seen
        if self.policy.eager:
            update.path = update.path[:self.survivors.released - update.path_offset].copy()
            update.certain = update.certain[:len(update.path)].copy()
        return self.commit(update)

    cdef Py_ssize_t advance(
        self, const Frames* frames, Py_ssize_t length, Arrivals new, Outputs out, Work* work
    ) noexcept nogil:
        """Returns the number of streams that got through, or -1 if filtering failed."""
        cdef const Chain* chain = self.policy.chain
        cdef Py_ssize_t k
        if not self.run_recursions(frames, length, new, out, work):
            return -1
        for k in range(self.count):
            if not decode_frames(
                &self.policy, self.survivors + k, &new, length, &out.release, work
            ):
                return k
            if self.smooth:
                out.smoothed = smooth_due_frames(
                    chain, self.smoothers + k, self.policy.lag, self.offset,
                    out.filtered + k * length * chain.n, length, out.smoothed, work,
                )
        return self.count

    cdef bint run_recursions(
        self, const Frames* frames, Py_ssize_t length, Arrivals new, Outputs out, Work* work
    ) noexcept nogil:
        """Blocks run on from one stream into the next, so that short chunks are scored together."""
        cdef const Chain* chain = self.policy.chain
        cdef Py_ssize_t t, stop, count, start = 0, stream_stop = length, summed_stop = length
        cdef double* belief = self.trial_beliefs
        cdef double* summed = belief
        cdef Py_ssize_t step = POINTERS + chain.n
        cdef Trellis trellis = Trellis(NULL, 0.0, work.block.work, step, NULL, NULL, NULL)
        cdef bint from_start
        copy(belief, self.beliefs, self.count * self.belief_step)
        while start < frames.count:
            count, t = min(work.frames, frames.count - start), 0
            trellis.leaders = new.rows + start * step + ON_BEST_PATH
            trellis.pointers = new.rows + start * step + POINTERS
            if self.policy.eager:
                trellis.history = new.history + start * chain.padded
            if self.policy.legal:
                work.block.logs = new.scores + start * chain.padded
            if not self.engine.prepare(frames, start, count, work):
                return False
            if self.policy.legal:
                gather_scores(&work.block, count, chain.padded)
            while t < count:
                if start + t == stream_stop:
                    belief += self.belief_step
                    stream_stop += length
                from_start = self.offset == 0 and start + t == stream_stop - length
                stop = t + 1 if from_start else min(count, stream_stop - start)
                trellis.paths = paths_after(chain, belief)
                t = filter_and_extend(
                    chain, belief, &trellis, &work.block, t, stop, out.filtered + start * chain.n,
                    self.smooth, from_start,
                )
                if t < stop:
                    return fail(work, IMPOSSIBLE_FRAME, start + t)
            measure_surprise(work.block, count, out.surprise + start)
            # Block by block, so that the chain of additions overlaps the next block's scoring.
            t, start = start, start + count
            while t < start:
                if t == summed_stop:
                    summed += self.belief_step
                    summed_stop += length
                stop = min(start, summed_stop)
                add_surprise(summed, out.surprise + t, stop - t)
                t = stop
        return True

    def finish(self, bint ended):
        """Release everything still held, applying the end probabilities if it has `ended`."""
        self.require_idle()
        cdef Chain closing = self.policy.chain[0]
        cdef const Chain* chain = &closing
        cdef Policy policy = self.policy
        policy.chain = chain
        if not ended:
            closing.log_end = NULL
        cdef Py_ssize_t k, seen = self.offset, tail = min(seen, self.policy.lag), n = chain.n
        cdef Work work
        _memory = self.engine.open_work(&work, tail, detour_size(chain, tail) * self.policy.legal)
        backup = self.backup()
        cdef Update update = self.lay_out(0, seen, seen)
        out = outputs_of(update)
        cdef double* rows = NULL
        copy(self.trial_beliefs, self.beliefs, self.count * self.belief_step)
        for k in range(self.count if seen else 0):
            if self.smooth and tail:
                rows = out.smoothed + k * tail * n
                memcpy(
                    rows, row_of(&self.smoothers[k].rows, seen - tail), tail * n * sizeof(double)
                )
            if not end_sequence(
                chain, self.trial_beliefs + k * self.belief_step,
                rows + (tail - 1) * n if rows != NULL else NULL, seen, &work,
            ):
                self.abandon(&work, NULL, (), k, work.failed_frame)
            if rows != NULL:
                smooth_in_place(chain, rows, tail, &work)
        for k in range(self.count):
            paths = paths_after(self.policy.chain, self.beliefs + k * self.belief_step)
            if not release_tail(&policy, self.survivors + k, paths, &out.release, &work):
                self.abandon(&work, NULL, backup, k, work.failed_frame)
        self.finished = True
        return self.commit(update)

    def export_state(self):
        self.require_idle(False)
        return export_stream(self, 0)

    def import_state(self, state):
        self.require_idle()
        import_stream(self, 0, state)
