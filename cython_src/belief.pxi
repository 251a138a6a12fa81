# What the forward recursion carries from frame to frame, and the block of frames that it reads.

cdef double SAFE = 2.0 ** -700
cdef double RESCALE_BELOW = 2.0 ** -200

cdef enum:
    # A belief is these scalars, then three padded rows. The prediction for the next frame is
    # normaliser * predicted or, in logs, normaliser * factors * exp(predicted). The third row is
    # the last frame's exact log posterior up to a constant. It is kept only for end probabilities,
    # which may favour a state that underflowed.
    IN_LOGS = 0
    NORMALISER = 1
    LOG_LIKELIHOOD = 2
    PREDICTED = 8

cdef enum:
    # The values of IN_LOGS besides 0: whether the logs move at the next step, or only the factors.
    MOVING = 1
    FIXED = 2

cdef enum:
    EXP_LEAD = 2  # how many frames ahead of the recursion the exps of the scores are taken
    RECENT_ROWS = 4  # a power of two above that

# A padded row for each frame: row places[t] of a table, or row t if `places` is NULL.
cdef struct Rows:
    const double* table
    const int32_t* places

# One block of frames. Scores are relative to each frame's best, which is in `shifts`.
cdef struct Block:
    Rows scores  # in `logs`, or in a table of the scorer's
    const double* exps  # of such a table; otherwise the forward pass takes them as it goes
    double* recent_exps  # and keeps them in this ring of padded rows
    double* logs
    double* scaled
    double* shifts
    double* masses  # P(frame | past) = mass * exp(shift)
    double* predictions  # unless NULL, each scaled step leaves a padded row of its own here
    double* run  # two padded rows for each frame of a run of steps in logs
    double* work  # four padded rows, or the terms of the busiest vector


cdef inline const double* row_at(Rows rows, Py_ssize_t t, Py_ssize_t padded) noexcept nogil:
    return rows.table + (t if rows.places == NULL else rows.places[t]) * padded


cdef inline void gather_scores(
    const Block* block, Py_ssize_t count, Py_ssize_t padded
) noexcept nogil:
    """Make `logs` hold the scores, wherever the scorer left them."""
    cdef Rows scores = block.scores
    cdef double* logs = block.logs
    cdef Py_ssize_t t
    for t in range(count if scores.places != NULL else 0):
        copy(logs + t * padded, row_at(scores, t, padded), padded)


cdef inline double* factors_of(const Chain* chain, const double* belief) noexcept nogil:
    return <double*>belief + PREDICTED + chain.padded


cdef inline double* last_posterior(const Chain* chain, const double* belief) noexcept nogil:
    return <double*>belief + PREDICTED + 2 * chain.padded


cdef inline Py_ssize_t belief_size(const Chain* chain) noexcept nogil:
    return PREDICTED + chain.padded * (3 if chain.log_end != NULL else 2)


cdef inline void mark_in_logs(const Chain* chain, double* belief) noexcept nogil:
    """For a belief whose predicted row now holds plain log probabilities."""
    belief[IN_LOGS], belief[NORMALISER] = MOVING, 1.0
    fill(factors_of(chain, belief), chain.padded, 1.0)


cdef void begin_belief(const Chain* chain, double* belief) noexcept nogil:
    fill(belief, belief_size(chain), 0.0)
    copy(belief + PREDICTED, chain.log_start, chain.padded)
    mark_in_logs(chain, belief)


cdef inline void log_prediction(
    const Chain* chain, const double* belief, double* out
) noexcept nogil:
    cdef const double* scaled = belief + PREDICTED
    cdef Py_ssize_t j
    cdef vec value
    if belief[IN_LOGS]:
        scaled = factors_of(chain, belief)
    for j from 0 <= j < chain.padded by LANES:
        value = vector_log(load(scaled + j) * belief[NORMALISER])
        store(out + j, value + load(belief + PREDICTED + j) if belief[IN_LOGS] else value)


cdef inline bint holds_logs(const double* row) noexcept nogil:
    """Rows kept for smoothing are probabilities or logs; only logs start with a sign bit."""
    return signbit(row[0])


cdef inline vec exponentiate(const double* logs, Py_ssize_t padded, double* out) noexcept nogil:
    """out = exp(logs); returns its sum."""
    cdef vec term, total = splat(0.0)
    cdef Py_ssize_t j
    for j from 0 <= j < padded by LANES:
        term = vector_exp(load(logs + j))
        store(out + j, term)
        total += term
    return lane_sum(total)


cdef inline void store_normalised(
    const double* row, vec total, Py_ssize_t size, double* out
) noexcept nogil:
    cdef vec inverse = splat(1.0) / total
    cdef Py_ssize_t j
    for j from 0 <= j < size by LANES:
        store_within(out + j, load(row + j) * inverse, size - j)


cdef inline double add_logs(
    const double* first, const double* second, Py_ssize_t padded, double* out
) noexcept nogil:
    """out = first + second, less its maximum, which is returned."""
    cdef vec term, top = splat(-INFINITY)
    cdef Py_ssize_t j
    for j from 0 <= j < padded by LANES:
        term = load(first + j) + load(second + j)
        store(out + j, term)
        top = larger(top, term)
    top = lane_max(top)
    for j from 0 <= j < padded by LANES:
        store(out + j, load(out + j) - finite_or_lowest(top))
    return lane(top, 0)
