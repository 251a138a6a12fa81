# Fixed-lag smoothing: each frame's filtered posterior is taken `lag` steps back. The posteriors of
# a block travel together, so that a step is one small matrix product.
#
# A long lag is cut into spans at fixed frames. The steps of a span are multiplied out once, so a
# posterior crosses it in one product and takes about 2 sqrt(lag) steps in all.

cdef struct Smoother:
    Window rows
    Py_ssize_t span  # frames, or 0 if the lag is too short to gain from spans
    Py_ssize_t slots
    double* products  # for each slot: 1 + the span that it holds, then that span's matrix


cdef Py_ssize_t span_for(const Chain* chain, Py_ssize_t lag) noexcept nogil:
    # At least n frames, so that the matrices take no more memory than the rows.
    cdef Py_ssize_t span = max(<Py_ssize_t>sqrt(<double>lag), chain.n)
    return span if lag >= 8 * span else 0


cdef inline Py_ssize_t slot_size(const Chain* chain) noexcept nogil:
    return 8 + chain.n * chain.padded


cdef inline void small_step_many_back(
    const Chain* chain, const double* row, double* posteriors, Py_ssize_t count, int sources
) noexcept nogil:
    """Build the step's matrix once, in registers."""
    cdef double filtered[SMALL]
    cdef double result[SMALL]
    cdef double step[SMALL * SMALL]
    cdef int height = unrolled_size(sources)
    cdef Py_ssize_t r, padded = round_up(height, LANES)
    pad_rows(row, 1, chain.n, padded, filtered)
    small_reciprocals(chain, filtered, result, height, sources)
    small_step_matrix(chain, filtered, result, step, height)
    for r in range(count):
        small_row_times_matrix(posteriors + r * padded, step, height, sources, result)
        copy(posteriors + r * padded, result, padded)


cdef void step_many_back(
    const Chain* chain, const double* row, double* posteriors, Py_ssize_t count, double* spare,
    double* work,
) noexcept nogil:
    """Take `count` padded posteriors back over one kept row, in place."""
    cdef Py_ssize_t r, j, padded = chain.padded
    cdef vec factor
    if holds_logs(row):
        log_step_back(chain, row, posteriors, count, spare, NULL, work)
        copy(posteriors, spare, count * padded)
        return
    if chain.height == 2:
        small_step_many_back(chain, row, posteriors, count, 2)
        return
    if chain.height == 4:
        small_step_many_back(chain, row, posteriors, count, 4)
        return
    if chain.n <= 6:
        small_step_many_back(chain, row, posteriors, count, 6)
        return
    if chain.height == 8:
        small_step_many_back(chain, row, posteriors, count, 8)
        return
    times_panels(chain, row, 0, 1, chain.into, work)
    for j from 0 <= j < padded by LANES:
        factor = reciprocal(load(work + j))
        for r in range(count):
            store(spare + r * padded + j, load(posteriors + r * padded + j) * factor)
    times_panels(chain, spare, padded, count, chain.out_of, posteriors)
    for j from 0 <= j < padded by LANES:
        factor = load_within(row + j, chain.n - j)
        for r in range(count):
            store(posteriors + r * padded + j, load(posteriors + r * padded + j) * factor)


cdef inline void step_back_over(
    const Chain* chain, const Smoother* smoother, Py_ssize_t frame, double* posteriors,
    Py_ssize_t low, Py_ssize_t high, Work* work,
) noexcept nogil:
    if low < high:
        step_many_back(
            chain, <double*>row_of(&smoother.rows, frame), posteriors + low * chain.padded,
            high - low, work.spare, work.block.work,
        )


cdef const double* span_product(
    const Chain* chain, Smoother* smoother, Py_ssize_t index, Work* work
) noexcept nogil:
    """Row j: the posterior at the span's first frame, given state j just after its last."""
    cdef double* slot = smoother.products + index % smoother.slots * slot_size(chain)
    cdef Py_ssize_t j, frame, span = smoother.span, n = chain.n
    if slot[0] != index + 1:
        slot[0] = index + 1
        fill(slot + 8, n * chain.padded, 0.0)
        for j in range(n):
            slot[8 + j * chain.padded + j] = 1.0
        for j from 0 <= j < n by work.frames:
            for frame in range((index + 1) * span - 1, index * span - 1, -1):
                step_back_over(chain, smoother, frame, slot + 8, j, min(j + work.frames, n), work)
    return slot + 8


cdef void take_back(
    const Chain* chain, Smoother* smoother, Py_ssize_t lag, Py_ssize_t oldest, Py_ssize_t due,
    double* posteriors, Work* work,
) noexcept nogil:
    """Posterior k starts at frame oldest + k + lag, and is taken back to frame oldest + k."""
    cdef Py_ssize_t low, high, whole_low = 0, whole_high = 0, begin, padded = chain.padded
    cdef Py_ssize_t span = smoother.span, frame = oldest + lag + due - 2
    while frame >= oldest:
        low, high = max(frame - oldest - lag + 1, 0), min(frame - oldest + 1, due)
        begin = frame - frame % span if span else 0
        if span:
            # Those that cross the whole of this frame's span do so at its last frame.
            whole_low, whole_high = max(
                begin + span - oldest - lag, 0
            ), min(begin - oldest + 1, due)
        if whole_low >= whole_high:
            step_back_over(chain, smoother, frame, posteriors, low, high, work)
        else:
            if frame == begin + span - 1:
                multiply(
                    matrix(posteriors + whole_low * padded, padded, 1),
                    matrix(span_product(chain, smoother, frame // span, work), padded, LANES),
                    matrix(work.spare, padded, LANES), whole_high - whole_low, chain.n,
                    padded // LANES, False,
                )
                copy(posteriors + whole_low * padded, work.spare, (whole_high - whole_low) * padded)
            step_back_over(chain, smoother, frame, posteriors, low, whole_low, work)
            step_back_over(chain, smoother, frame, posteriors, whole_high, high, work)
            if whole_high - whole_low == due:
                frame = begin
        frame -= 1


cdef double* smooth_due_frames(
    const Chain* chain, Smoother* smoother, Py_ssize_t lag, Py_ssize_t seen, double* rows,
    Py_ssize_t frames, double* out, Work* work,
) noexcept nogil:
    """Take new `rows` (which end as probabilities) and write the posteriors that fall due."""
    cdef Py_ssize_t k, count, oldest, due, n = chain.n, padded = chain.padded
    cdef double* posteriors = work.block.scaled
    while frames:
        count, oldest = min(frames, work.frames), max(seen - lag, 0)
        append_rows(&smoother.rows, oldest, seen, rows, count)
        for k in range(count):
            if holds_logs(rows + k * n):
                to_probabilities(chain, rows + k * n, work.block.work, rows + k * n, n)
        seen += count
        due = max(seen - lag - oldest, 0)
        pad_rows(rows + (count - due) * n, due, n, padded, posteriors)
        if due and lag:
            take_back(chain, smoother, lag, oldest, due, posteriors, work)
        copy_rows(posteriors, due, padded, n, out)
        out += due * n
        rows += count * n
        frames -= count
    return out
