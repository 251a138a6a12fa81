# A chain joined to a scorer, and the block-by-block passes that every call is made of.

cdef enum Failure:
    NO_FAILURE
    INVALID_FRAME
    IMPOSSIBLE_FRAME
    IMPOSSIBLE_END
    NO_LEGAL_STEP

cdef enum:
    KEPT_WORK_VALUES = 1 << 15

# The memory of one call, and why it stopped. Each call has its own, so threads can share an engine.
cdef struct Work:
    Block block
    Py_ssize_t frames  # in a block
    double* staged
    double* scratch
    double* spare  # a block of padded rows
    double* posterior  # one padded row
    double* predictions  # unless NULL, a padded row for each row that is kept for smoothing
    double* extra
    Failure failure
    Py_ssize_t failed_frame


cdef inline bint fail(Work* work, Failure failure, Py_ssize_t frame) noexcept nogil:
    work.failure, work.failed_frame = failure, frame
    return False


@cython.final
cdef class Engine:
    """`explain(frame)` says what is wrong with a frame that the scorer refuses."""

    cdef readonly Transitions transitions
    cdef readonly Scorer scorer
    cdef const Chain* chain
    cdef object explain
    cdef Py_ssize_t block_frames, kept_size
    cdef cnp.ndarray kept

    def __init__(self, Transitions transitions not None, Scorer scorer not None, explain):
        if transitions.chain.n != scorer.n:
            raise ValueError("the chain and the scorer differ in their number of states")
        self.transitions, self.scorer, self.explain = transitions, scorer, explain
        self.chain = &transitions.chain
        # Blocks stay in L1 for small models; large ones need some frames to reuse parameters.
        if scorer.padded > 512:
            self.block_frames = 8
        else:
            self.block_frames = min(max(1024 // scorer.padded, 32), 256) // 8 * 8

    cdef cnp.ndarray borrow(self, Py_ssize_t size):
        """The last call's memory, if it is as large and no call holds it, or else new memory."""
        if size > KEPT_WORK_VALUES:
            return empty(size, cnp.NPY_DOUBLE)
        if size != self.kept_size or (<PyObject*>self.kept).ob_refcnt > 1:
            self.kept, self.kept_size = empty(size, cnp.NPY_DOUBLE), size
        return self.kept

    cdef cnp.ndarray open_work(self, Work* work, Py_ssize_t frames, Py_ssize_t extra):
        """Lay out `work` in one allocation, which the caller holds while it is in use."""
        cdef Py_ssize_t padded = self.chain.padded
        cdef Py_ssize_t count = max(min(frames, self.block_frames), 1)
        cdef Py_ssize_t scratch = self.scorer.scratch_size(count)
        cdef Py_ssize_t terms = max(4 * padded, self.chain.most_slots * LANES)
        cdef Py_ssize_t run = 2 * padded * min(count, run_frames(self.chain))
        cdef cnp.ndarray memory = self.borrow(
            count * (3 * padded + self.scorer.width + 2) + (2 + RECENT_ROWS) * padded + terms + run
            + scratch + extra + 104  # each of the thirteen pieces is rounded up to a cache line
        )
        cdef double* cursor = cache_aligned(doubles(memory))
        work.frames, work.failure = count, NO_FAILURE
        work.block.logs = take(&cursor, (count + 1) * padded)
        work.block.recent_exps = take(&cursor, RECENT_ROWS * padded)
        work.block.scaled = take(&cursor, count * padded)
        work.block.shifts = take(&cursor, count)
        work.block.masses = take(&cursor, count)
        work.block.run = take(&cursor, run)
        work.block.work = take(&cursor, terms)
        work.staged = take(&cursor, count * self.scorer.width)
        work.posterior = take(&cursor, padded)
        work.spare = take(&cursor, count * padded)
        work.scratch = take(&cursor, scratch)
        work.block.predictions = work.predictions = NULL
        work.extra = cursor
        return memory

    cdef cnp.ndarray view(self, cnp.ndarray array, Frames* frames):
        """Point `frames` at `array`, or at a converted copy; the caller holds the result."""
        array = readable(array)
        if not view_frames(array, self.scorer.width, frames):
            raise ValueError(f"frames must have {self.scorer.width} columns")
        return array

    cdef bint prepare(
        self, const Frames* frames, Py_ssize_t start, Py_ssize_t count, Work* work
    ) noexcept nogil:
        cdef Py_ssize_t valid = self.scorer.prepare(
            block_of(frames, start, count), &work.block, work.staged, work.scratch
        )
        return valid == count or fail(work, INVALID_FRAME, start + valid)

    cdef int check(self, Work* work, const Frames* frames, Py_ssize_t number=-1) except -1:
        """Raise the error for a failed pass. `number` is the frame's index as the user counts."""
        if work.failure == NO_FAILURE:
            return 0
        cdef const double* values
        if number < 0:
            number = work.failed_frame
        if work.failure == INVALID_FRAME:
            values = stage(block_of(frames, work.failed_frame, 1), work.staged)
            raise self.explain(number, [values[d] for d in range(frames.width)])
        raise ImpossibleObservation(
            f"frame {number} has probability zero in every state that can be reached"
            if work.failure == IMPOSSIBLE_FRAME else
            f"the sequence stops at frame {number}, but no path through it may end there"
            if work.failure == IMPOSSIBLE_END else
            f"frame {number} has no legal state: nothing may follow the state last released",
            number,
        )


cdef void keep_labelled(
    const Chain* chain, Block* block, const int32_t* labels, Py_ssize_t count
) noexcept nogil:
    """Rule out every state but the label, in each frame that has one."""
    cdef Py_ssize_t t, padded = chain.padded
    cdef double score
    gather_scores(block, count, padded)
    block.scores, block.exps = Rows(block.logs, NULL), NULL
    for t in range(count):
        if labels[t] >= 0:
            score = block.logs[t * padded + labels[t]]
            fill(block.logs + t * padded, padded, -INFINITY)
            if score > -INFINITY:
                block.shifts[t] += score
                block.logs[t * padded + labels[t]] = 0.0


cdef enum Keep:
    KEEP_FILTERED
    KEEP_FOR_SMOOTHING
    KEEP_LIKELIHOOD
    KEEP_BOTH  # rows for smoothing, and the likelihood


cdef bint sweep_forward(
    Engine engine, const Frames* frames, const int32_t* labels, Py_ssize_t start, Py_ssize_t stop,
    double* belief, double* rows, Keep keep, Work* work,
) noexcept nogil:
    """Filter frames start..stop into `rows`, whose first row is frame `start`."""
    cdef const Chain* chain = engine.chain
    cdef Py_ssize_t count, done
    work.block.predictions = NULL if keep == KEEP_LIKELIHOOD else work.predictions
    while start < stop:
        count = min(work.frames, stop - start)
        if not engine.prepare(frames, start, count, work):
            return False
        if labels != NULL:
            keep_labelled(chain, &work.block, labels + start, count)
        done = filter_frames(
            chain, belief, &work.block, 0, count, work.spare if keep == KEEP_LIKELIHOOD else rows,
            keep != KEEP_FILTERED,
        )
        if done < count:
            return fail(work, IMPOSSIBLE_FRAME, start + done)
        if keep == KEEP_LIKELIHOOD or keep == KEEP_BOTH:
            belief[LOG_LIKELIHOOD] += block_log_likelihood(&work.block, count)
        if keep != KEEP_LIKELIHOOD:
            rows += count * chain.n
        if work.block.predictions != NULL:
            work.block.predictions += count * chain.padded
        start += count
    return True


cdef bint end_sequence(
    const Chain* chain, double* belief, const double* last_row, Py_ssize_t frames, Work* work
) noexcept nogil:
    """Pay the end probability, and leave the last frame's posterior in `work.posterior`."""
    cdef double ending = close_belief(chain, belief, last_row, work.block.work, work.posterior)
    if ending == -INFINITY:
        return fail(work, IMPOSSIBLE_END, frames - 1)
    belief[LOG_LIKELIHOOD] += ending
    return True


cdef Py_ssize_t smooth_block(
    const Chain* chain, const double* rows, Py_ssize_t stop, bint is_last, double* counts,
    Work* work,
) noexcept nogil:
    """Smooth the block of `rows` that ends at `stop` into `work.block.logs`; returns its start.

    `work.posterior` is of frame `stop` (of the frame before if `is_last`), and moves to the start.
    """
    cdef Py_ssize_t j, padded = chain.padded, start = (stop - 1) // work.frames * work.frames
    cdef Py_ssize_t steps = stop - start - is_last
    cdef vec total = splat(0.0)
    copy(work.block.logs + steps * padded, work.posterior, padded)
    if work.predictions != NULL:
        work.block.predictions = work.predictions + start * padded
    smooth_frames(chain, rows + start * chain.n, steps, &work.block, work.spare, counts)
    # Rounding would otherwise let the sum drift over millions of frames.
    for j from 0 <= j < padded by LANES:
        total += load(work.block.logs + j)
    store_normalised(work.block.logs, lane_sum(total), padded, work.posterior)
    return start


cdef void smooth_in_place(
    const Chain* chain, double* rows, Py_ssize_t frames, Work* work
) noexcept nogil:
    cdef Py_ssize_t start, stop = frames
    while stop:
        start = smooth_block(chain, rows, stop, stop == frames, NULL, work)
        copy_rows(work.block.logs, stop - start, chain.padded, chain.n, rows + start * chain.n)
        stop = start
