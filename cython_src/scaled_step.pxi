# Forward steps on scaled probabilities, for as long as that is exact.

cdef inline bint any_state_below(
    const Chain* chain, const double* row, Py_ssize_t padded, double level
) noexcept nogil:
    cdef int low = 0
    cdef Py_ssize_t v
    for v in range(padded // LANES):
        low |= lanes_below(load(row + v * LANES), load(chain.has_arcs_in + v * LANES) * level)
    return low


cdef inline bint out_of_range(
    const Chain* chain, const double* factors, Py_ssize_t padded
) noexcept nogil:
    cdef int high = 0
    cdef Py_ssize_t v
    for v in range(padded // LANES):
        high |= lanes_below(splat(2.0 ** 100), load(factors + v * LANES))
    return high or any_state_below(chain, factors, padded, 2.0 ** -500)


cdef inline double* recent_row(Block block, Py_ssize_t t, Py_ssize_t padded) noexcept nogil:
    return block.recent_exps + (t & (RECENT_ROWS - 1)) * padded


cdef inline const double* exps_at(Block block, Py_ssize_t t, Py_ssize_t padded) noexcept nogil:
    if block.exps == NULL:
        return recent_row(block, t, padded)
    return row_at(Rows(block.exps, block.scores.places), t, padded)


cdef inline void begin_exps(
    Block block, Py_ssize_t t, Py_ssize_t padded, ExpParts* parts
) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(padded // LANES):
        parts[v] = split_for_exp(load(block.logs + t * padded + v * LANES))


cdef inline void make_exps(
    Block block, Py_ssize_t t, Py_ssize_t stop, Py_ssize_t padded, ExpParts* parts, bint staged
) noexcept nogil:
    """The exps of row t; if `staged`, from `parts`, which then begin the next row's.

    A whole exp is too long a chain of operations for the processor to overlap with a short step.
    """
    cdef double* out = recent_row(block, t, padded)
    cdef const double* logs = block.logs + t * padded
    cdef Py_ssize_t v
    for v in range(padded // LANES):
        store(
            out + v * LANES,
            exp_from_parts(parts[v] if staged else split_for_exp(load(logs + v * LANES))),
        )
    if staged and t + 1 < stop:
        begin_exps(block, t + 1, padded, parts)


cdef inline Py_ssize_t scaled_steps(
    const Chain* shared, double* belief, Block block, Py_ssize_t t, Py_ssize_t stop, double* rows,
    int small, const double* weights, bint relative, Trellis* beside,
) noexcept nogil:
    """Step until `stop` or an unsafe frame, whose index is returned.

    A `relative` step moves the belief's factors, each of which counts by its weight. Unless
    `beside` is NULL, a small model's paths are extended too, while each recursion waits for itself.
    """
    cdef Chain chain = shared[0]  # a copy that stores cannot alias
    cdef double held[3 * SMALL]
    cdef double has_arcs_in[SMALL]
    cdef double paths[2 * SMALL]
    cdef Py_ssize_t v, n = chain.n, padded = round_up(small, LANES) if small else chain.padded
    cdef double* predicted = &held[0] if small else belief + PREDICTED
    cdef double* joint = &held[SMALL] if small else block.work
    cdef double* following = &held[2 * SMALL] if small else block.work + padded
    cdef double normaliser = belief[NORMALISER], rescale_below = RESCALE_BELOW
    cdef double* kept = belief + PREDICTED + relative * padded
    cdef bint rescale = False, paired = small == 2 and LANES > 1 and not relative
    cdef vec total, inverse, term, stay, cross, sums = splat(0.0)
    cdef Pair pair, best_pair
    cdef Ahead ahead = Ahead(NULL, block.work + 2 * padded, False)
    if small:
        copy(predicted, kept, padded)
        copy(has_arcs_in, chain.has_arcs_in, padded)
        chain.has_arcs_in = has_arcs_in  # so that its floors are worked out once
        pair = pair_of(chain.into, predicted)
    if beside != NULL:
        copy(paths, beside.paths, padded)
        best_pair = pair_of(chain.log_into, paths)
    cdef Py_ssize_t unscaled_stop = stop if block.exps == NULL else 0
    cdef ExpParts parts[SMALL]
    cdef const double* scaled
    if small and t < unscaled_stop:
        begin_exps(block, t, padded, parts)
    for v in range(t, min(t + EXP_LEAD, unscaled_stop)):
        make_exps(block, v, stop, padded, parts, small)
    while t < stop:
        scaled = exps_at(block, t, padded)
        for v in range(padded // LANES):
            term = load(predicted + v * LANES) * load(scaled + v * LANES)
            store(joint + v * LANES, term)
            if relative:
                term *= load(weights + v * LANES)
            sums = sums + term if v else term
        if paired:
            stay, cross = pair.staying * load(scaled), pair.crossing * mirror(load(scaled))
            store(following, load(predicted) * stay + pair.mirrored * cross)
            pair.mirrored = pair.mirrored * mirror(stay) + load(predicted) * mirror(cross)
        elif small:
            row_times_skewed(joint, chain.skewed_into, small, following)
        else:
            # First, so that it fills the time in which `joint` passes through memory.
            if t + EXP_LEAD < unscaled_stop:
                make_exps(block, t + EXP_LEAD, stop, padded, parts, False)
            ahead.factors = exps_at(block, t + 1, padded) if t + 1 < stop else NULL
            row_times_matrix(joint, chain.into, chain.height, following, t, &ahead)
        if small and t + EXP_LEAD < unscaled_stop:
            make_exps(block, t + EXP_LEAD, stop, padded, parts, True)
        if not relative:
            rescale = rarely(any_state_below(&chain, following, padded, rescale_below))
            if rescale and any_state_below(shared, following, padded, SAFE):
                break
        elif rarely(out_of_range(&chain, following, padded)):
            break
        if beside != NULL and not max_plus_step(
            &chain, beside, paths, &paths[SMALL], &best_pair, row_at(block.scores, t, padded), t,
            small,
        ):
            break
        # Normalising happens beside the recursion, which does not wait for the division.
        prefetch(rows + (t + 64) * n)
        total = lane_sum(sums)
        inverse = literal(1.0) / total
        block.masses[t] = lane(total, 0) * normaliser
        normaliser = lane(inverse, 0)
        for v in range(padded // LANES):
            store_within(
                rows + t * n + v * LANES, load(joint + v * LANES) * inverse,
                (stop - t) * n - v * LANES,
            )
        if not small and block.predictions != NULL:
            for v in range(padded // LANES):
                store(
                    block.predictions + t * padded + v * LANES,
                    load(following + v * LANES) * inverse,
                )
        if small:
            copy(predicted, following, padded)
        else:
            predicted, following = following, predicted
        if rescale:
            normaliser, ahead.begun = 1.0, False
            for v in range(padded // LANES):
                store(predicted + v * LANES, load(predicted + v * LANES) * inverse)
            pair.mirrored = mirror(load(predicted))
        t += 1
    copy(kept, predicted, padded)
    if beside != NULL:
        copy(beside.paths, paths, padded)
    belief[NORMALISER] = normaliser
    return t
