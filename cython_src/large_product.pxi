# A row times a matrix too large for L1, where reading the matrix is what takes the time.
#
# A recursion's next row is this product times some factors, so it is known strip by strip as the
# product is. Going up through the strips, the triangle above the diagonal therefore serves both
# this product and the next; that one goes down, and shares the other triangle with the one after.
# Each step then reads half of the matrix. The triangles are summed apart, so no bit depends on the
# direction or on what was shared.

cdef enum:
    LARGE = 64  # states beyond which this is the quicker way

cdef struct Ahead:
    const double* factors  # the next row over this product, or NULL if there is none to begin
    double* row  # two padded rows: the next row, then its sums over one triangle
    bint begun  # by the previous product, for this one


cdef inline void sum_sources(
    const double* row, const double* next_row, const double* panels, Py_ssize_t height,
    Py_ssize_t first, Py_ssize_t stop, vec* sums, int across, bint both,
) noexcept nogil:
    """Sources first..stop into `across` vectors; with `both`, `next_row`'s sums follow those."""
    cdef Py_ssize_t i
    cdef vec arcs
    cdef int v
    for v in range((1 + both) * across):
        sums[v] = splat(0.0)
    for i in range(first, stop):
        for v in range(across):
            arcs = in_register(load(panels + (v * height + i) * LANES))
            sums[v] = multiply_add(splat(row[i]), arcs, sums[v])
            if both:
                sums[across + v] = multiply_add(splat(next_row[i]), arcs, sums[across + v])


cdef inline void row_times_strip(
    const double* row, const double* panels, Py_ssize_t height, double* out, bint down, Ahead ahead,
    Py_ssize_t j, int across,
) noexcept nogil:
    cdef Py_ssize_t end = min(j + across * LANES, height)
    cdef Py_ssize_t near = end * down, near_stop = height if down else j
    cdef Py_ssize_t far = end * (not down), far_stop = j if down else height
    cdef double* carried = ahead.row + round_up(height, LANES) + j
    cdef vec sums[8]
    cdef vec value
    cdef int v
    panels += j * height
    if not ahead.begun:
        sum_sources(row, NULL, panels, height, far, far_stop, sums, across, False)
        for v in range(across):
            store(carried + v * LANES, sums[v])
    sum_sources(row, NULL, panels, height, j, end, sums, across, False)
    for v in range(across):
        store(out + j + v * LANES, sums[v])
    if ahead.factors == NULL:
        sum_sources(row, NULL, panels, height, near, near_stop, sums, across, False)
    else:
        sum_sources(row, ahead.row, panels, height, near, near_stop, sums, across, True)
    for v in range(across):
        value = load(out + j + v * LANES) + (sums[v] + load(carried + v * LANES))
        store(out + j + v * LANES, value)
        if ahead.factors != NULL:
            store(ahead.row + j + v * LANES, value * load(ahead.factors + j + v * LANES))
            store(carried + v * LANES, sums[across + v])


cdef void row_times_large_matrix(
    const double* row, const double* panels, Py_ssize_t height, double* out, Py_ssize_t turn,
    Ahead* ahead,
) noexcept nogil:
    cdef Py_ssize_t k, j, vectors, last = (height - 1) // STRIP * STRIP
    cdef bint down = turn % 2
    for k from 0 <= k <= last by STRIP:
        j = last - k if down else k
        vectors = round_up(height - j, LANES) // LANES
        if vectors >= 4:
            row_times_strip(row, panels, height, out, down, ahead[0], j, 4)
        elif vectors == 3:
            row_times_strip(row, panels, height, out, down, ahead[0], j, 3)
        elif vectors == 2:
            row_times_strip(row, panels, height, out, down, ahead[0], j, 2)
        else:
            row_times_strip(row, panels, height, out, down, ahead[0], j, 1)
    ahead.begun = ahead.factors != NULL


cdef inline void row_times_matrix(
    const double* row, const double* panels, Py_ssize_t height, double* out, Py_ssize_t turn,
    Ahead* ahead,
) noexcept nogil:
    """out = row @ matrix. `turn` changes by one from each call to the next."""
    if height > LARGE:
        row_times_large_matrix(row, panels, height, out, turn, ahead)
    else:
        row_times_cached_matrix(row, panels, height, out)
