# Fixed-lag smoothing: each frame's filtered posterior is taken `lag` steps back. The posteriors of
# a block travel together, so that a step is one small matrix product.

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
        for k in range(due):
            for frame from 0 <= frame < padded by LANES:
                store(
                    posteriors + k * padded + frame,
                    load_within(rows + (count - due + k) * n + frame, n - frame),
                )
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
