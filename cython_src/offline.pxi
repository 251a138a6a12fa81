# Inference on one whole sequence.

@cython.final
@cython.no_gc
cdef class Sequence:
    """One sequence under one engine. Each method is a whole computation on it."""

    cdef Engine engine
    cdef const Chain* chain
    cdef cnp.ndarray array, memory
    cdef Frames frames
    cdef Work work
    cdef double* belief

    def __init__(self, Engine engine not None, cnp.ndarray array not None):
        self.engine, self.chain = engine, engine.chain
        self.array = engine.view(array, &self.frames)
        self.memory = engine.open_work(&self.work, self.frames.count, belief_size(self.chain))
        self.belief = self.work.extra
        begin_belief(self.chain, self.belief)

    cdef cnp.ndarray new_table(self):
        cdef cnp.npy_intp[2] shape = [self.frames.count, self.chain.n]
        return cnp.PyArray_SimpleNew(2, shape, cnp.NPY_DOUBLE)

    cdef int forward(self, double* rows, Keep keep) except -1:
        cdef Py_ssize_t count = self.frames.count
        cdef unsigned int mode
        with nogil:
            mode = flush_denormals()
            if (
                sweep_forward(
                    self.engine, &self.frames, NULL, 0, count, self.belief, rows, keep, &self.work
                )
                and count and keep != KEEP_FILTERED
            ):
                end_sequence(
                    self.chain, self.belief,
                    rows + (count - 1) * self.chain.n if rows != NULL else NULL, count, &self.work,
                )
            set_float_mode(mode)
        return self.engine.check(&self.work, &self.frames)

    def log_likelihood(self):
        self.forward(NULL, KEEP_LIKELIHOOD)
        return self.belief[LOG_LIKELIHOOD]

    def filter(self, Streams after=None):
        """Filtered posteriors, from the start or continuing a stream."""
        if after is not None:
            memcpy(self.belief, after.beliefs, belief_size(self.chain) * sizeof(double))
        cdef cnp.ndarray table = self.new_table()
        self.forward(doubles(table), KEEP_FILTERED)
        return table

    def smooth(self):
        cdef cnp.ndarray table = self.new_table()
        cdef double* rows = doubles(table)
        cdef unsigned int mode
        self.forward(rows, KEEP_FOR_SMOOTHING)
        with nogil:
            mode = flush_denormals()
            smooth_in_place(self.chain, rows, self.frames.count, &self.work)
            set_float_mode(mode)
        return table

    def arc_posteriors(self):
        """(T - 1, arcs): the probability that each step took each arc."""
        cdef Transitions transitions = self.engine.transitions
        cdef Py_ssize_t t, size = transitions.counts_size, steps = max(self.frames.count - 1, 0)
        cdef cnp.ndarray table = self.new_table(), result = np.empty((steps, transitions.arcs))
        cdef cnp.ndarray memory = empty(size, cnp.NPY_DOUBLE)
        cdef double* rows = doubles(table)
        cdef double* counts = doubles(memory)
        cdef double* out = doubles(result)
        cdef unsigned int mode
        self.forward(rows, KEEP_FOR_SMOOTHING)
        self.work.frames = 1
        with nogil:
            mode = flush_denormals()
            for t in range(steps - 1, -1, -1):
                fill(counts, size, 0.0)
                smooth_block(self.chain, rows, t + 1, False, counts, &self.work)
                transitions.by_arc(counts, out + t * transitions.arcs)
            set_float_mode(mode)
        return result

    def viterbi(self, cnp.ndarray labels=None):
        """The best path, among those through `labels` wherever one is not negative."""
        cdef const Chain* chain = self.chain
        cdef Py_ssize_t frames = self.frames.count
        cdef const int32_t* clamps = NULL
        if labels is not None:
            clamps = checked_states(labels, frames, chain.n)
        cdef cnp.ndarray path = empty(frames, cnp.NPY_INT64)
        # A frame's two pointers fit where its state will go, which halves the memory touched.
        cdef cnp.ndarray pointers = (
            path if chain.n == chain.padded == 2
            else empty(frames * chain.n + chain.padded, cnp.NPY_INT32)
        )
        cdef int32_t* first_pointer = <int32_t*>cnp.PyArray_DATA(pointers)
        cdef int64_t* states = <int64_t*>cnp.PyArray_DATA(path)
        cdef double score = 0.0
        cdef unsigned int mode
        if frames:
            with nogil:
                mode = flush_denormals()
                self.find_best_path(clamps, first_pointer, states, &score)
                set_float_mode(mode)
        self.engine.check(&self.work, &self.frames)
        return path, score

    cdef bint find_best_path(
        self, const int32_t* labels, int32_t* pointers, int64_t* path, double* score
    ) noexcept nogil:
        cdef const Chain* chain = self.chain
        cdef Work* work = &self.work
        cdef Py_ssize_t count, done, start = 0, frames = self.frames.count
        cdef vec shifts = splat(0.0)
        cdef Trellis trellis = Trellis(
            work.posterior, 0.0, work.block.work, chain.n, NULL, NULL, NULL
        )
        while start < frames:
            count = min(work.frames, frames - start)
            if not self.engine.prepare(&self.frames, start, count, work):
                return False
            if labels != NULL:
                keep_labelled(chain, &work.block, labels + start, count)
            trellis.pointers = pointers + start * chain.n
            done = extend_paths(chain, &trellis, work.block.scores, 0, count, start == 0)
            if done < count:
                return fail(work, IMPOSSIBLE_FRAME, start + done)
            shifts += sum_of(work.block.shifts, count)
            start += count
        cdef int32_t last = best_last_state(chain, trellis.paths, True, score)
        if score[0] == -INFINITY:
            return fail(work, IMPOSSIBLE_END, frames - 1)
        score[0] += trellis.shift + lane(lane_sum(shifts), 0)
        trace_back(pointers, chain.n, frames, last, path)
        return True

    def path_score(self, const int64_t[::1] path):
        """The sum of log P(frame | state) along a path of valid states, which may stop early."""
        cdef Work* work = &self.work
        cdef Py_ssize_t t, count, start = 0
        cdef double total = 0.0
        with nogil:
            while start < self.frames.count:
                count = min(work.frames, self.frames.count - start)
                if not self.engine.prepare(&self.frames, start, count, work):
                    break
                for t in range(min(count, path.shape[0] - start)):
                    total += work.block.shifts[t]
                    total += row_at(work.block.scores, t, self.chain.padded)[path[start + t]]
                start += count
        self.engine.check(work, &self.frames)
        return total

    def log_table(self, bint before_scores):
        """The unnormalised forward table in logs, with or without each frame's own scores.

        Without them, on the reversed chain and frames, it is the backward table.
        """
        cdef cnp.ndarray table = self.new_table()
        cdef double* rows = doubles(table)
        cdef unsigned int mode
        with nogil:
            mode = flush_denormals()
            self.fill_log_table(rows, before_scores)
            set_float_mode(mode)
        self.engine.check(
            &self.work, &self.frames,
            self.frames.count - 1 - self.work.failed_frame if before_scores else -1,
        )
        return table

    cdef void fill_log_table(self, double* rows, bint before_scores) noexcept nogil:
        cdef const Chain* chain = self.chain
        cdef Block* block = &self.work.block
        cdef Py_ssize_t t, i, k, count, n = chain.n, padded = chain.padded
        cdef double* predicted = self.belief + PREDICTED
        cdef double earlier, level = 0.0
        for t in range(self.frames.count):
            k = t % self.work.frames
            count = min(self.work.frames, self.frames.count - t)
            if k == 0 and not self.engine.prepare(&self.frames, t, count, &self.work):
                return
            earlier = level
            level += block.shifts[k]
            level += absorb(chain, self.belief, row_at(block.scores, k, padded), block.run)
            for i in range(n):
                rows[t * n + i] = predicted[i] + earlier if before_scores else block.run[i] + level
            predict_in_logs(chain, block.run, block.work, self.belief, t)
            log_prediction(chain, self.belief, predicted)
            mark_in_logs(chain, self.belief)
