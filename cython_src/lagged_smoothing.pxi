# Fixed-lag smoothing: each frame's filtered posterior is taken `lag` steps back. The posteriors of
# a block travel together, so that a step is one small matrix product.

cdef inline void small_step_many_back(
    const Chain* chain, const double* row, double* posteriors, Py_ssize_t count, int height
) noexcept nogil:
    """Build the step's matrix of P(earlier state | later state) once, in registers."""
    cdef double filtered[SMALL]
    cdef double result[SMALL]
    cdef double step[SMALL * SMALL]
    cdef Py_ssize_t r, padded = round_up(height, LANES)
    cdef int j, v, place
    pad_rows(row, 1, chain.n, padded, filtered)
    small_row_times_matrix(filtered, chain.into, height, result, True)
    for v in range(padded // LANES):
        store(&result[v * LANES], reciprocal(load(&result[v * LANES])))
    for v in range(padded // LANES):
        for j in range(height):
            place = (v * height + j) * LANES
            store(
                &step[place],
                load(chain.out_of + place) * spread(result, j, True) * load(&filtered[v * LANES]),
            )
    for r in range(count):
        small_row_times_matrix(posteriors + r * padded, step, height, result, False)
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


cdef double* smooth_due_frames(
    const Chain* chain, Window* kept, Py_ssize_t lag, Py_ssize_t seen, double* rows,
    Py_ssize_t frames, double* out, Work* work,
) noexcept nogil:
    """Take new `rows` (which end as probabilities) and write the posteriors that fall due."""
    cdef Py_ssize_t k, count, oldest, due, frame, low, high, n = chain.n, padded = chain.padded
    cdef double* posteriors = work.block.scaled
    while frames:
        count, oldest = min(frames, work.frames), max(seen - lag, 0)
        memcpy(room_for(kept, oldest, seen, count), rows, count * kept.row_bytes)
        for k in range(count):
            if holds_logs(rows + k * n):
                to_probabilities(chain, rows + k * n, work.block.work, rows + k * n, n)
        seen += count
        due = max(seen - lag - oldest, 0)
        pad_rows(rows + (count - due) * n, due, n, padded, posteriors)
        # Posterior k starts at frame oldest + k + lag, and stops at frame oldest + k.
        for frame in range(lag + due - 2 if due and lag else -1, -1, -1):
            low, high = max(frame - lag + 1, 0), min(frame + 1, due)
            step_many_back(
                chain, <double*>row_of(kept, oldest + frame), posteriors + low * padded, high - low,
                work.spare, work.block.work,
            )
        copy_rows(posteriors, due, padded, n, out)
        out += due * n
        rows += count * n
        frames -= count
    return out
