# A row that is held in registers, times a small matrix.
#
# The row's lanes swap places to meet each target, which takes fewer and quicker shuffles than
# spreading each source over all lanes. The matrix is skewed to match.

cdef inline void skew(double* panels, int height) noexcept nogil:
    """In lane k of each panel, row i changes places with row i ^ k."""
    cdef int i, stage, distance
    cdef vec partners, first, second, numbers = lane_numbers()
    cdef double* low
    cdef double* high
    for stage in range(3):
        distance = 1 << stage
        if distance < min(height, LANES):
            partners = swap_lanes(numbers, distance)
            for i in range(height * round_up(height, LANES) // LANES):
                if i & distance:
                    low, high = panels + (i - distance) * LANES, panels + i * LANES
                    first, second = load(low), load(high)
                    store(low, if_below(partners, numbers, second, first))
                    store(high, if_below(partners, numbers, first, second))


cdef inline void add_swapped(
    const double* row, const double* panels, int height, int distance, vec* sums, int chains
) noexcept nogil:
    """Add the arcs whose source and target are this far apart within their vectors."""
    cdef int k, u, v, c, vectors = round_up(height, LANES) // LANES
    cdef vec sources, arcs
    for u in range(vectors if distance < min(height, LANES) else 0):
        k, sources = distance * vectors + u, swap_lanes(load(row + u * LANES), distance)
        for v in range(vectors):
            c = v * chains + k % chains
            arcs = load(panels + (v * height + u * LANES + distance) * LANES)
            sums[c] = sources * arcs if k < chains else multiply_add(sources, arcs, sums[c])


cdef inline void row_times_skewed(
    const double* row, const double* panels, int height, double* out
) noexcept nogil:
    """out = row @ matrix, for a `height` known at compile time."""
    # Narrower vectors are more in number, which makes enough chains to hide the latency.
    cdef int c, v, chains = 4 if height >= LANES == 8 else 2 if height >= 4 else 1
    cdef vec sums[2 * SMALL]
    # A shuffle needs a constant distance, and GCC would not unroll a loop of this size.
    add_swapped(row, panels, height, 0, sums, chains)
    add_swapped(row, panels, height, 1, sums, chains)
    add_swapped(row, panels, height, 2, sums, chains)
    add_swapped(row, panels, height, 3, sums, chains)
    add_swapped(row, panels, height, 4, sums, chains)
    add_swapped(row, panels, height, 5, sums, chains)
    add_swapped(row, panels, height, 6, sums, chains)
    add_swapped(row, panels, height, 7, sums, chains)
    for v in range(round_up(height, LANES) // LANES):
        c = v * chains
        if chains == 4:
            sums[c], sums[c + 1] = sums[c] + sums[c + 1], sums[c + 2] + sums[c + 3]
        store(out + v * LANES, sums[c] + sums[c + 1] if chains > 1 else sums[c])
