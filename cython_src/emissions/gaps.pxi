# Integrates missing features out of a full Gaussian, by least squares. Projecting the whitening
# matrix's columns for them out of the whitened frame leaves the marginal's quadratic form, and
# gives their conditional mean and covariance on the way. No submatrix is factorised.

# Scratch space for a tile of up to four frames.
cdef struct Tile:
    vec* offsets  # from the mean
    vec* whitened
    Py_ssize_t* gaps  # one frame's missing features
    vec* table  # what `project_out` leaves


cdef inline Tile tile_in(double* scratch, Py_ssize_t width) noexcept nogil:
    cdef vec* first = <vec*>scratch
    return Tile(first, first + 4 * width, <Py_ssize_t*>(first + 8 * width), first + 9 * width)


cdef inline Py_ssize_t tile_size(Py_ssize_t width) noexcept nogil:
    return (9 * width + (width + 1) * (2 * width + 1)) * LANES


cdef inline Py_ssize_t count_missing(const double* frame, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t d, missing = 0
    for d in range(width):
        missing += frame[d] != frame[d]
    return missing


cdef inline Py_ssize_t list_gaps(
    const double* frame, Py_ssize_t width, Py_ssize_t* columns
) noexcept nogil:
    cdef Py_ssize_t d, missing = 0
    for d in range(width):
        columns[missing] = d
        missing += frame[d] != frame[d]
    return missing


cdef void sort_by_gaps(
    const double* x, Py_ssize_t count, Py_ssize_t width, int32_t* order
) noexcept nogil:
    """Frames with equally many gaps then follow each other, and their branches are predicted."""
    cdef int32_t* missing = order + count
    cdef int32_t* starts = missing + count
    cdef Py_ssize_t t
    memset(starts, 0, (width + 2) * sizeof(int32_t))
    for t in range(count):
        missing[t] = count_missing(x + t * width, width)
        starts[missing[t] + 1] += 1
    for t in range(width):
        starts[t + 1] += starts[t]
    for t in range(count):
        order[starts[missing[t]]] = t
        starts[missing[t]] += 1


cdef inline vec project_out(
    const vec* columns, Py_ssize_t width, Py_ssize_t missing, const vec* whitened,
    const Tile* space, bint solve,
) noexcept nogil:
    """A frame's score less the constant, by Gram-Schmidt on rows of width + missing + 1 vectors.

    Row a < missing: an orthogonal direction, its coefficients on the missing features, and
    1 / its squared length. The last row: the residual, and the gaps' conditional offsets.
    Coefficients and offsets are found only to `solve` for the gaps.
    """
    cdef Py_ssize_t a, b, i, step = width + missing + 1
    cdef vec* table = space.table
    cdef vec* residual = table + missing * step
    cdef const vec* row
    cdef const vec* source
    cdef vec value, inverse, volume = splat(1.0), score = splat(0.0)
    for a in range(missing + 1 if solve else 0):
        for i in range(missing):
            table[a * step + width + i] = splat(i == a)
    for a in range(missing):
        # The first pass reads each row where it lies, and leaves what is left of it in the table.
        row = columns + space.gaps[0] * width
        if a:
            row = table + a * step
        value = dot(row, row, width)
        inverse = splat(1.0) / value
        table[a * step + step - 1] = inverse
        # One log serves all the gaps, unless their product might leave the range.
        if lanes_below(splat(1e30), larger(value, inverse)) or a >= 8:
            score -= 0.5 * vector_log(value)
        else:
            volume *= value
        for b in range(a + 1, missing + 1):
            source = columns + space.gaps[b] * width if b < missing else whitened
            if a:
                source = table + b * step
            value = -dot(row, source, width) * inverse
            for i in range(width):
                table[b * step + i] = multiply_add(value, row[i], source[i])
            for i in range(width, width + a + 1 if solve else 0):
                table[b * step + i] = multiply_add(value, table[a * step + i], table[b * step + i])
    score += 0.5 * (missing * log(M_PI) - vector_log(volume))
    return score - dot(residual, residual, width)


cdef vec marginalise(
    const vec* columns, Py_ssize_t width, Py_ssize_t missing, const vec* whitened, const Tile* space
) noexcept nogil:
    if missing == 1:
        return project_out(columns, width, 1, whitened, space, False)
    if missing == 2:
        return project_out(columns, width, 2, whitened, space, False)
    return project_out(columns, width, missing, whitened, space, False)
