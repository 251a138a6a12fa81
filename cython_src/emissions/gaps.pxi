# Which features a block of frames is missing.

# Frames go from the fewest gaps to the most, so that loops over their gaps are predicted. The k-th
# is frame order[k], and misses columns[starts[k]:starts[k + 1]].
cdef struct Gaps:
    int32_t* order
    int32_t* starts
    int32_t* columns
    uint64_t* masks  # while they are listed: a bit for each value, in whole words a frame


cdef inline Py_ssize_t mask_words(Py_ssize_t width) noexcept nogil:
    return (width + 63) >> 6


cdef inline Py_ssize_t gaps_size(Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """In doubles. While the frames are sorted, `columns` holds width + 2 + count counters."""
    return round_up(count * mask_words(width) + count + (count + 2) * width // 2 + 2, 8)


cdef inline Gaps gaps_in(double* scratch, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    cdef int32_t* order = <int32_t*>(scratch + count * mask_words(width))
    return Gaps(order, order + count, order + 2 * count + 1, <uint64_t*>scratch)


cdef inline uint64_t gap_bits(const double* values, Py_ssize_t count) noexcept nogil:
    """Which of the first 64 values are missing, given that none is infinite."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t d, first
    for d from 0 <= d < min(count, 64) by LANES:
        first = max(min(d, min(count, 64) - LANES), 0)  # the last vector overlaps the one before
        bits |= <uint64_t>(
            lanes_below(load_within(values + first, count), splat(INFINITY)) ^ ALL_LANES
        ) << first
    return bits


cdef void list_gaps(const double* x, Py_ssize_t count, Py_ssize_t width, Gaps gaps) noexcept nogil:
    if LANES <= width <= 64:
        list_by_words(x, count, width, gaps, 1)
    else:
        list_by_words(x, count, width, gaps, mask_words(width))


cdef inline void list_by_words(
    const double* x, Py_ssize_t count, Py_ssize_t width, Gaps gaps, Py_ssize_t words
) noexcept nogil:
    cdef int32_t* missing = gaps.starts
    cdef int32_t* places = gaps.columns
    cdef int32_t* ranks = places + width + 2  # among the frames with as many gaps
    cdef Py_ssize_t t, d, found
    cdef uint64_t bits
    memset(places, 0, (width + 2) * sizeof(int32_t))
    for t in range(count):
        found = 0
        for d in range(words):
            bits = gaps.masks[t * words + d] = gap_bits(x + t * width + 64 * d, width - 64 * d)
            found += count_bits(bits)
        missing[t], ranks[t] = found, places[found + 1]
        places[found + 1] += 1
    for d in range(width):
        places[d + 1] += places[d]
    for t in range(count):
        gaps.order[places[missing[t]] + ranks[t]] = t
    found = gaps.starts[0] = 0
    for t in range(count):
        for d in range(words):
            bits = gaps.masks[gaps.order[t] * words + d]
            while bits:
                gaps.columns[found] = 64 * d + lowest_bit(bits)
                found += 1
                bits &= bits - 1
        gaps.starts[t + 1] = found
