# Integrates missing features out of a full Gaussian, by least squares. Projecting the whitening
# matrix's columns for them out of the whitened frame gives their conditional mean and covariance.
# With that mean in its gaps, the frame whitens to the marginal's quadratic form, and an error in
# the mean counts only by its square.
#
# The same steps can be taken on the inner products of those vectors, which is much shorter. That
# cancels digits where one missing feature nearly follows from others that are missing too.

# How far the other features may shrink one's variance, for inner products to be trusted.
cdef double MOST_INFLATION = 10.0

# The tables of one vector of states. Columns of W are scaled to length 1.
cdef struct Columns:
    Py_ssize_t width
    const vec* whitening  # W
    const vec* products  # of each scaled column with each column of W
    const vec* shrinkages  # 1 / the length of each column
    const vec* credits  # what a feature that is missing alone adds to the score
    double least_volume  # that the gaps' columns must span, for their products to be used

# One frame, whose offsets from the mean are `step` apart, and zero in its gaps.
cdef struct Incomplete:
    vec* offsets
    Py_ssize_t step
    const int32_t* gaps

# The gaps' conditional covariance, times `weight`, is added to the lower triangle of `squares`.
cdef struct Doubts:
    double* squares
    Py_ssize_t side
    Py_ssize_t padded
    vec weight

# Gaps add credit - log(volume) / 2 to a frame's score. That log waits for a loop of its own.
cdef struct Marginal:
    vec credit
    vec volume


cdef inline Py_ssize_t table_size(Py_ssize_t width) noexcept nogil:
    return (width + 1) * (2 * width + 2) * LANES


cdef inline Marginal project_out(
    vec* table, Py_ssize_t length, Py_ssize_t missing, bint by_products
) noexcept nogil:
    """Gram-Schmidt on rows of length + missing + 1 vectors.

    Rows begin as a column for each gap and then the frame, or as their products with later rows.
    Row a < missing becomes an orthogonal direction, its coefficients on the missing features, and
    1 / its squared length. The last gets the coefficients of the gaps' conditional offsets.
    """
    cdef Py_ssize_t a, b, i, step = length + missing + 1
    cdef vec* row
    cdef vec* other
    cdef vec value, inverse = splat(1.0), volume = inverse, credit = splat(0.0)
    for a in range(missing):
        row = table + a * step
        if a:
            value = row[a] if by_products else dot(row, row, 1, length)
            inverse = splat(1.0) / value
            # Once digits have cancelled, no later value may hide it.
            volume = smaller(volume * value, volume)
            if not by_products and lanes_below(volume, splat(1e-200)):
                credit, volume = credit - 0.5 * vector_log(volume), splat(1.0)
        row[length + a], row[step - 1] = splat(1.0), inverse
        for b in range(a + 1, missing + 1):
            other = table + b * step
            value = -(row[b] if by_products else dot(row, other, 1, length)) * inverse
            for i in range(b if by_products else 0, length + a):
                other[i] = multiply_add(value, row[i], other[i])
            other[length + a] = value
    return Marginal(credit, volume)


cdef inline vec read_out(
    Columns columns, Incomplete frame, Py_ssize_t missing, const vec* table, Py_ssize_t length,
    const Doubts* doubts,
) noexcept nogil:
    """Put the conditional offsets of a projected table in the gaps. Returns the gaps' credits."""
    cdef Py_ssize_t a, b, c, step = length + missing + 1
    cdef const int32_t* gaps = frame.gaps
    cdef const vec* row
    cdef vec total, shrinkage, credit = splat(0.0)
    for a in range(missing):
        shrinkage = columns.shrinkages[gaps[a]]
        frame.offsets[gaps[a] * frame.step] = table[missing * step + length + a] * shrinkage
        credit = credit + columns.credits[gaps[a]] if a else columns.credits[gaps[a]]
        for b in range(0 if doubts == NULL else a + 1):
            total = splat(0.0)
            for c in range(a, missing):
                row = table + c * step
                total = multiply_add(row[length + a] * row[step - 1], row[length + b], total)
            add_to(
                doubts.squares + (gaps[a] * doubts.side + gaps[b]) * doubts.padded,
                0.5 * doubts.weight * total * shrinkage * columns.shrinkages[gaps[b]],
            )
    return credit


cdef Marginal fill_by_vectors(
    Columns columns, Incomplete frame, Py_ssize_t missing, const Doubts* doubts, vec* table
) noexcept nogil:
    cdef Py_ssize_t a, i, gap, width = columns.width, step = width + missing + 1
    cdef const vec* row = columns.whitening
    for i in range(width):
        for a in range(missing):
            gap = frame.gaps[a]
            table[a * step + i] = row[gap] * columns.shrinkages[gap] if gap <= i else splat(0.0)
        table[missing * step + i] = dot(row, frame.offsets, frame.step, i + 1)
        row += i + 1
    cdef Marginal part = project_out(table, width, missing, False)
    part.credit += read_out(columns, frame, missing, table, width, doubts)
    return part


cdef inline Py_ssize_t multiply_columns(
    Columns columns, Incomplete frame, Py_ssize_t a, Py_ssize_t missing, vec* table, int together
) noexcept nogil:
    """The rows of products from the a-th on, so many at a time. Returns the next row."""
    cdef Py_ssize_t b, step = 2 * missing + 2
    cdef const vec* rows[4]
    cdef vec sums[4]
    cdef vec offset
    cdef int r
    while a + together <= missing:
        for r in range(together):
            rows[r] = columns.products + frame.gaps[a + r] * columns.width
            sums[r] = rows[r][0] * frame.offsets[0]
        for b in range(1, columns.width):
            offset = in_register(frame.offsets[b * frame.step])
            for r in range(together):
                sums[r] = multiply_add(rows[r][b], offset, sums[r])
        for r in range(together):
            table[a * step + a], table[a * step + missing] = splat(1.0), sums[r]
            for b in range(a + 1, missing):
                table[a * step + b] = rows[r][frame.gaps[b]] * columns.shrinkages[frame.gaps[b]]
            a += 1
    return a


cdef inline Marginal fill_by_products(
    Columns columns, Incomplete frame, Py_ssize_t missing, int together, const Doubts* doubts,
    vec* table, vec* whole_table,
) noexcept nogil:
    cdef Py_ssize_t step = 2 * missing + 2
    cdef Py_ssize_t done = multiply_columns(columns, frame, 0, missing, table, together)
    multiply_columns(columns, frame, done, missing, table, 1)
    table[missing * step + missing] = splat(0.0)
    cdef Marginal part = project_out(table, missing + 1, missing, True)
    if missing > 1 and rarely(lanes_below(part.volume, splat(columns.least_volume))):
        return fill_by_vectors(columns, frame, missing, doubts, whole_table)
    return Marginal(read_out(columns, frame, missing, table, missing + 1, doubts), part.volume)


cdef inline Marginal fill_gaps(
    Columns columns, Incomplete frame, Py_ssize_t missing, const Doubts* doubts, vec* table
) noexcept nogil:
    """Give the gaps their conditional means. The table for a few gaps stays in registers."""
    cdef vec held[4 * 8]
    if missing == 1:
        return fill_by_products(columns, frame, 1, 1, doubts, held, table)
    if missing == 2:
        return fill_by_products(columns, frame, 2, 2, doubts, held, table)
    if missing == 3:
        return fill_by_products(columns, frame, 3, 3, doubts, held, table)
    return fill_by_products(columns, frame, missing, 4, doubts, table, table)
