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


cdef Marginal project_vectors(
    Columns columns, const int32_t* gaps, Py_ssize_t missing, const vec* offsets,
    Py_ssize_t offset_step, vec* table,
) noexcept nogil:
    cdef Py_ssize_t a, i, width = columns.width, step = width + missing + 1
    cdef const vec* row = columns.whitening
    for i in range(width):
        for a in range(missing):
            table[a * step + i] = (
                row[gaps[a]] * columns.shrinkages[gaps[a]] if gaps[a] <= i else splat(0.0)
            )
        table[missing * step + i] = dot(row, offsets, offset_step, i + 1)
        row += i + 1
    return project_out(table, width, missing, False)


cdef inline Marginal project_products(
    Columns columns, const int32_t* gaps, Py_ssize_t missing, const vec* offsets,
    Py_ssize_t offset_step, vec* table,
) noexcept nogil:
    cdef Py_ssize_t a, b, step = 2 * missing + 2
    cdef const vec* row
    for a in range(missing):
        row = columns.products + gaps[a] * columns.width
        table[a * step + a] = splat(1.0)
        for b in range(a + 1, missing):
            table[a * step + b] = row[gaps[b]] * columns.shrinkages[gaps[b]]
        table[a * step + missing] = dot(row, offsets, offset_step, columns.width)
    table[missing * step + missing] = splat(0.0)
    return project_out(table, missing + 1, missing, True)


# Where `read_out` puts the gaps' conditional covariance, times `weight`: into a lower triangle.
cdef struct Doubts:
    double* squares
    Py_ssize_t side
    Py_ssize_t padded
    vec weight


cdef inline vec read_out(
    Columns columns, const int32_t* gaps, Py_ssize_t missing, const vec* table, Py_ssize_t length,
    vec* offsets, Py_ssize_t offset_step, const Doubts* doubts,
) noexcept nogil:
    """Put the conditional offsets of a projected table in the gaps. Returns the gaps' credits."""
    cdef Py_ssize_t a, b, c, step = length + missing + 1
    cdef const vec* row
    cdef vec total, shrinkage, credit = splat(0.0)
    for a in range(missing):
        shrinkage = columns.shrinkages[gaps[a]]
        offsets[gaps[a] * offset_step] = table[missing * step + length + a] * shrinkage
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


cdef inline Marginal fill_so_many(
    Columns columns, const int32_t* gaps, Py_ssize_t missing, vec* offsets, Py_ssize_t offset_step,
    const Doubts* doubts, double least_volume, vec* table, vec* large_table,
) noexcept nogil:
    cdef Marginal part = project_products(columns, gaps, missing, offsets, offset_step, table)
    if missing > 1 and rarely(lanes_below(part.volume, splat(least_volume))):
        return fill_by_vectors(columns, gaps, missing, offsets, offset_step, doubts, large_table)
    part.credit = read_out(
        columns, gaps, missing, table, missing + 1, offsets, offset_step, doubts
    )
    return part


cdef Marginal fill_by_vectors(
    Columns columns, const int32_t* gaps, Py_ssize_t missing, vec* offsets, Py_ssize_t offset_step,
    const Doubts* doubts, vec* table,
) noexcept nogil:
    cdef Marginal part = project_vectors(columns, gaps, missing, offsets, offset_step, table)
    part.credit += read_out(
        columns, gaps, missing, table, columns.width, offsets, offset_step, doubts
    )
    return part


cdef inline Marginal fill_gaps(
    Columns columns, const int32_t* gaps, Py_ssize_t missing, vec* offsets, Py_ssize_t offset_step,
    const Doubts* doubts, double least_volume, vec* table,
) noexcept nogil:
    """Replace the zeros in the gaps of a frame's offsets from the mean. Few stay in registers."""
    cdef vec held[4 * 8]
    if missing == 1:
        return fill_so_many(columns, gaps, 1, offsets, offset_step, doubts, least_volume, held, table)
    if missing == 2:
        return fill_so_many(columns, gaps, 2, offsets, offset_step, doubts, least_volume, held, table)
    if missing == 3:
        return fill_so_many(columns, gaps, 3, offsets, offset_step, doubts, least_volume, held, table)
    return fill_so_many(columns, gaps, missing, offsets, offset_step, doubts, least_volume, table, table)
