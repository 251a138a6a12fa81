# A random walk through the chain.

def walk(
    const int64_t[::1] row_starts, const int64_t[::1] targets, const double[::1] cumulative,
    const double[::1] uniforms, int64_t state,
):
    """States after `state`, one for each uniform draw, until a negative target ends the walk.

    The rows are compressed, and `cumulative` runs up to 1 within each.
    """
    cdef cnp.ndarray result = empty(uniforms.shape[0], cnp.NPY_INT64)
    cdef int64_t[::1] states = result
    cdef Py_ssize_t low, high, middle, t = 0
    with nogil:
        while t < uniforms.shape[0]:
            low, high = row_starts[state], row_starts[state + 1] - 1
            while low < high:
                middle = (low + high) // 2
                if uniforms[t] < cumulative[middle]:
                    high = middle
                else:
                    low = middle + 1
            state = targets[low]
            if state < 0:
                break
            states[t] = state
            t += 1
    return result[:t]
