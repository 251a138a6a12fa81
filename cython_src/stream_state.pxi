# A stream's state as named values that do not depend on the vector width.

cdef cnp.ndarray as_table(void* data, Py_ssize_t rows, Py_ssize_t columns, int kind):
    """A view of kernel memory, to be dropped before the kernel runs again."""
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_SimpleNewFromData(2, shape, kind, data if rows else NULL)


cdef dict state_tables(Streams streams, Py_ssize_t k):
    cdef const Chain* chain = streams.policy.chain
    cdef Survivors* stream = streams.survivors + k
    cdef double* belief = streams.beliefs + k * streams.belief_step
    cdef Py_ssize_t n = chain.n, padded = chain.padded, held = stream.seen - stream.released
    cdef Py_ssize_t tail = min(stream.seen, streams.policy.lag) * streams.smooth
    rows = as_table(survivor_row(stream, stream.released), held, POINTERS + n, cnp.NPY_INT32)
    tables = {
        "scalars": as_table(belief, 1, LOG_LIKELIHOOD + 1, cnp.NPY_DOUBLE),
        # The predicted row, then the last posterior if there is one.
        "belief": as_table(
            belief + PREDICTED, 2 + (chain.log_end != NULL), padded, cnp.NPY_DOUBLE
        )[::2, :n],
        "paths": as_table(paths_after(chain, belief), 1, n, cnp.NPY_DOUBLE),
        "best_path": rows[:, ON_BEST_PATH],
        "pointers": rows[:, POINTERS:],
        "scores": as_table(
            row_of(
                &stream.scores, stream.released
            ), held * streams.policy.legal, padded, cnp.NPY_DOUBLE
        )[:, :n],
        "filtered": as_table(
            row_of(&streams.smoothers[k].rows, stream.seen - tail), tail, n, cnp.NPY_DOUBLE
        ),
    }
    if belief[IN_LOGS]:
        tables["factors"] = as_table(factors_of(chain, belief), 1, n, cnp.NPY_DOUBLE)
    return tables


cdef dict export_stream(Streams streams, Py_ssize_t k):
    cdef Survivors* stream = streams.survivors + k
    return {
        "seen": stream.seen,
        "released": stream.released,
        "agreed": stream.agreed,
        "last_released": stream.last_released,
        "finished": streams.finished,
        "tables": {
            name: table.astype(table.dtype.newbyteorder("<")).tobytes()
            for name, table in state_tables(streams, k).items()
        },
    }


cdef int import_stream(Streams streams, Py_ssize_t k, dict state) except -1:
    """Raises ValueError unless every index in `state` is in range; the stream is then unusable."""
    cdef const Chain* chain = streams.policy.chain
    cdef Survivors* stream = streams.survivors + k
    cdef Py_ssize_t seen = state["seen"], released = state["released"], agreed = state["agreed"]
    cdef Py_ssize_t last = state["last_released"], oldest = max(seen - streams.policy.lag, 0)
    cdef Py_ssize_t held = seen - released, row_bytes = chain.n * sizeof(int32_t)
    cdef double* belief = streams.beliefs + k * streams.belief_step
    if not (
        oldest <= released <= agreed <= seen < 2 ** 62 and -1 <= last < chain.n
        and (streams.policy.eager or state["finished"] or agreed == oldest)
        and len(state["tables"]["pointers"]) // row_bytes == held
        and len(state["tables"]["filtered"]) // (2 * row_bytes) == (seen - oldest) * streams.smooth
    ):
        raise ValueError("its counters disagree")
    streams.reserve(seen - oldest if streams.smooth else held, 1)
    streams.offset = stream.seen = seen
    streams.finished = state["finished"]
    stream.released, stream.agreed, stream.last_released = released, agreed, last
    stream.rows.first = stream.scores.first = released
    streams.smoothers[k].rows.first = oldest
    streams.smoothers[streams.count - 1].span = 0  # so that `reserve` clears the span products
    memset(stream.rows.data, 0, held * stream.rows.row_bytes)
    fill(<double*>stream.scores.data, held * chain.padded * streams.policy.legal, -INFINITY)
    fill(paths_after(chain, belief), chain.padded, -INFINITY)
    fill(belief + PREDICTED, belief_size(chain) - PREDICTED, -INFINITY)
    mark_in_logs(chain, belief)
    belief[IN_LOGS] = "factors" in state["tables"]
    for name, table in state_tables(streams, k).items():
        values = np.frombuffer(state["tables"][name], table.dtype.newbyteorder("<"))
        if not np.all(
            (values >= 0) & (values < chain.n) if table.dtype == np.int32 else values < INFINITY
        ):
            raise ValueError(f"its {name} table is out of range")
        table[...] = values.reshape(table.shape)
    if not belief[IN_LOGS]:
        fill(belief + PREDICTED + chain.n, chain.padded - chain.n, 0.0)
    if chain.into == NULL and not (
        belief[IN_LOGS] and np.signbit(state_tables(streams, k)["filtered"][:, 0]).all()
    ):
        raise ValueError("it is scaled, and this model runs in logs")
    return 0
