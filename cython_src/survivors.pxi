# Fixed-lag Viterbi: which states a stream may release, and when.

cdef struct Policy:
    const Chain* chain
    Py_ssize_t lag
    bint eager
    bint legal

cdef enum:
    # A frame's row holds these two, then a back-pointer for each state.
    ON_BEST_PATH = 0  # the frame's state on the best path so far
    SURVIVOR_COUNT = 1  # how many of its states surviving paths crossed when last counted, or 0
    POINTERS = 2

cdef struct Survivors:
    Window rows
    Window scores  # with `legal`, to search again from the state last released
    Py_ssize_t seen
    Py_ssize_t released
    Py_ssize_t agreed  # every survivor shares the frames before this one
    int32_t last_released

# New frames, as the max-plus recursion leaves them. Each pointer advances.
cdef struct Arrivals:
    int32_t* rows  # each with its frame's best state as ON_BEST_PATH
    double* scores  # with `legal`
    double* history  # with `eager`: the scores of the paths

# Where released states go; both pointers advance. `certain` is NULL without `eager`.
cdef struct Release:
    int64_t* path
    cnp.npy_bool* certain


cdef inline Py_ssize_t arrivals_size(const Policy* policy, Py_ssize_t frames) noexcept nogil:
    cdef Py_ssize_t n = policy.chain.n, padded = policy.chain.padded
    return (policy.legal + policy.eager) * frames * padded + frames * (POINTERS + n) // 2 + padded


cdef inline Arrivals arrivals_in(
    const Policy* policy, Py_ssize_t frames, double* memory
) noexcept nogil:
    cdef Py_ssize_t table = frames * policy.chain.padded
    cdef double* history = memory + policy.legal * table
    return Arrivals(<int32_t*>(history + policy.eager * table), memory, history)


cdef inline int32_t* survivor_row(const Survivors* stream, Py_ssize_t frame) noexcept nogil:
    return <int32_t*>row_of(&stream.rows, frame)


cdef inline void follow_best(
    int32_t* row, const int32_t* oldest, Py_ssize_t step
) noexcept nogil:
    """Trace back from `row`, only as far as where the path joins the previous best."""
    cdef int32_t state = row[ON_BEST_PATH]
    while row > oldest:
        state = (row + POINTERS)[state]
        row -= step
        if row[ON_BEST_PATH] == state:
            break
        row[ON_BEST_PATH] = state


cdef Py_ssize_t meet_deadlines(
    int32_t* row, int32_t* oldest, Py_ssize_t step, Py_ssize_t lag, Py_ssize_t held,
    Py_ssize_t count, int64_t* due,
) noexcept nogil:
    """Follow the best path through `count` new rows, and list the states that fall due."""
    cdef Py_ssize_t t, waiting = min(lag - held, count)
    for t in range(waiting):
        follow_best(row + t * step, oldest, step)
    row += waiting * step
    for t in range(count - waiting):
        follow_best(row, oldest, step)
        due[t] = oldest[ON_BEST_PATH]
        row += step
        oldest += step
    return count - waiting


cdef inline Py_ssize_t list_sources(
    const int32_t* pointers, int32_t* members, Py_ssize_t size, char* listed
) noexcept nogil:
    """Replace `members` by the distinct states that they point to, and return how many."""
    cdef Py_ssize_t i, kept = 0
    cdef int32_t state
    for i in range(size):
        state = pointers[members[i]]
        members[kept] = state
        kept += not listed[state]
        listed[state] = True
    for i in range(kept):
        listed[members[i]] = False
    return kept


cdef inline uint64_t source_bits(const int32_t* pointers, uint64_t members) noexcept nogil:
    """`list_sources` for a set in the bits of one word, which takes no trips through memory."""
    cdef uint64_t sources = 0
    while members:
        sources |= <uint64_t>1 << pointers[lowest_bit(members)]
        members &= members - 1
    return sources


cdef void find_agreement(
    const Chain* chain, Survivors* stream, const double* paths, double* work
) noexcept nogil:
    """Advance `agreed`. Sets of survivors only shrink, so an unchanged count ends the search."""
    cdef int32_t* members = <int32_t*>work
    cdef char* listed = <char*>(work + chain.padded)
    cdef uint64_t bits = 0
    cdef Py_ssize_t i, size = 0, n = chain.n, frame = stream.seen - 1
    cdef int32_t* row
    if n <= 64:
        for i from 0 <= i < n by LANES:
            bits |= <uint64_t>lanes_below(splat(-INFINITY), load(paths + i)) << i
        size = count_bits(bits)
    else:
        memset(listed, 0, n)
        for i in range(n):
            members[size] = i
            size += paths[i] > -INFINITY
    while size > 1:
        row = survivor_row(stream, frame)
        if row[SURVIVOR_COUNT] == size or frame == stream.agreed:
            return
        row[SURVIVOR_COUNT] = size
        if n <= 64:
            bits = source_bits(row + POINTERS, bits)
            size = count_bits(bits)
        else:
            size = list_sources(row + POINTERS, members, size, listed)
        frame -= 1
    stream.agreed = frame + 1


cdef bint has_arc(const Chain* chain, int32_t source, int32_t target) noexcept nogil:
    cdef Py_ssize_t slot, place, v = target // LANES
    if chain.log_into != NULL:
        return chain.log_into[panel_place(source, target, chain.height)] > -INFINITY
    for slot in range(chain.first_slot[v], chain.first_slot[v + 1]):
        place = slot * LANES + target % LANES
        if chain.sources[place] == source and chain.log_weights[place] > -INFINITY:
            return True
    return False


cdef inline bint may_follow(
    const Policy* policy, const Survivors* stream, int32_t state
) noexcept nogil:
    return not policy.legal or stream.last_released < 0 or has_arc(
        policy.chain, stream.last_released, state
    )


cdef inline Py_ssize_t detour_size(const Chain* chain, Py_ssize_t frames) noexcept nogil:
    """The doubles that `find_detour` needs at `work.extra`."""
    return frames + (frames * chain.n + chain.padded) // 2 + 1


cdef Py_ssize_t find_detour(
    const Chain* chain, const Survivors* stream, Py_ssize_t frames, bint ending, Work* work
) noexcept nogil:
    """The best path on from the state last released, as far into `frames` as any goes.

    Its states are left at `work.extra`, and its length is returned.
    """
    cdef int32_t* pointers = <int32_t*>(work.extra + frames)
    cdef Trellis trellis = Trellis(
        work.posterior, 0.0, work.block.work, chain.n, pointers, NULL, NULL
    )
    cdef Rows scores = Rows(<double*>row_of(&stream.scores, stream.released), NULL)
    cdef double score
    fill(trellis.paths, chain.padded, -INFINITY)
    trellis.paths[stream.last_released] = 0.0
    cdef Py_ssize_t length = extend_paths(chain, &trellis, scores, 0, frames, False)
    if not length:
        # No successor explains even the next frame, so the transitions alone decide.
        fill(work.block.scaled, chain.padded, 0.0)
        length = extend_paths(chain, &trellis, Rows(work.block.scaled, NULL), 0, 1, False)
    cdef int32_t last = best_last_state(chain, trellis.paths, ending and length == frames, &score)
    if score == -INFINITY:
        last = best_last_state(chain, trellis.paths, False, &score)
    trace_back(pointers, chain.n, length, last, <int64_t*>work.extra)
    return length


cdef inline void release(
    Survivors* stream, Release* out, int32_t state, bint certain
) noexcept nogil:
    out.path[0] = state
    out.path += 1
    if out.certain != NULL:
        out.certain[0] = certain
        out.certain += 1
    stream.last_released = state
    stream.released += 1


cdef bint decode_frames(
    const Policy* policy, Survivors* stream, Arrivals* new, Py_ssize_t frames, Release* out,
    Work* work,
) noexcept nogil:
    """Take `frames` arrivals, and release every state that is due."""
    cdef const Chain* chain = policy.chain
    cdef Py_ssize_t t, count, first, due, lag = policy.lag, step = POINTERS + chain.n
    cdef int32_t* rows
    cdef int32_t state
    while frames:
        count, first = min(frames, work.frames), stream.seen
        if policy.eager:
            # Stop at the first deadline that is not agreed on, to look at that moment's survivors.
            count = min(count, stream.agreed + lag + 1 - first)
        rows = <int32_t*>append_rows(&stream.rows, stream.released, first, new.rows, count)
        new.rows += count * step
        if policy.legal:
            append_rows(&stream.scores, stream.released, first, new.scores, count)
            new.scores += count * chain.padded
        stream.seen += count
        if policy.eager:
            for t in range(count):
                rows[t * step + SURVIVOR_COUNT] = 0
            new.history += count * chain.padded
            find_agreement(chain, stream, new.history - chain.padded, work.block.work)
        due = meet_deadlines(
            rows, survivor_row(stream, stream.released), step, lag, first - stream.released, count,
            out.path,
        )
        if due and not (policy.eager or policy.legal):
            stream.released, stream.last_released = stream.released + due, out.path[due - 1]
            out.path, due = out.path + due, 0
        for t in range(due):
            if may_follow(policy, stream, out.path[0]):
                release(stream, out, out.path[0], stream.released < stream.agreed)
            elif find_detour(chain, stream, lag + 1, False, work):
                release(stream, out, (<int64_t*>work.extra)[0], False)
            else:
                return fail(work, NO_LEGAL_STEP, stream.released)
        while stream.released < stream.agreed:
            state = survivor_row(stream, stream.released)[ON_BEST_PATH]
            if not may_follow(policy, stream, state):
                break  # a detour may still change until the deadline
            release(stream, out, state, True)
        stream.agreed = max(stream.agreed, stream.released)
        frames -= count
    return True


cdef bint release_tail(
    const Policy* policy, Survivors* stream, const double* paths, Release* out, Work* work
) noexcept nogil:
    """End the stream. Only the best path survives that, so its states are certain."""
    cdef Py_ssize_t t, length
    cdef double score
    cdef int32_t state
    cdef int32_t* row
    if stream.released < stream.seen:
        row = survivor_row(stream, stream.seen - 1)
        row[ON_BEST_PATH] = best_last_state(policy.chain, paths, True, &score)
        follow_best(row, survivor_row(stream, stream.released), POINTERS + policy.chain.n)
    while stream.released < stream.seen:
        state = survivor_row(stream, stream.released)[ON_BEST_PATH]
        if may_follow(policy, stream, state):
            release(stream, out, state, True)
            continue
        length = find_detour(policy.chain, stream, stream.seen - stream.released, True, work)
        if not length:
            return fail(work, NO_LEGAL_STEP, stream.released)
        for t in range(length):
            release(stream, out, (<int64_t*>work.extra)[t], False)
    stream.agreed = stream.seen
    return True
