# Integrates missing features out of a full Gaussian, by least squares. Projecting the whitening
# matrix's columns for them out of the whitened frame leaves the marginal's quadratic form, and
# gives their conditional mean and covariance on the way.
#
# The same steps can be taken on the inner products of those vectors, which is much shorter. That
# cancels digits where a feature nearly follows from the others, so it is done only where none does.

# How far the other features may shrink one's variance, for inner products to be used.
cdef double MOST_INFLATION = 10.0

# A frame scores the constant + score - log(volume) / 2. That log waits for a loop of its own.
cdef struct Marginal:
    vec score
    vec volume


cdef inline Py_ssize_t table_size(Py_ssize_t width) noexcept nogil:
    return (width + 1) * (2 * width + 2) * LANES


cdef inline Marginal project_out(
    vec* table, Py_ssize_t length, Py_ssize_t missing, bint by_products, bint solve
) noexcept nogil:
    """Gram-Schmidt on rows of length + missing + 1 vectors.

    Rows begin as a column for each gap and then the frame, or as their products with later rows.
    Row a < missing becomes an orthogonal direction, its coefficients on the missing features, and
    1 / its squared length. The last becomes the residual, and the gaps' conditional offsets.
    Coefficients and offsets are found only to `solve` for the gaps.
    """
    cdef Py_ssize_t a, b, i, step = length + missing + 1
    cdef vec* row
    cdef vec* other
    cdef vec value, inverse, volume = splat(1.0), score = splat(0.5 * missing * log(M_PI))
    for a in range(missing + 1 if solve else 0):
        for i in range(missing):
            table[a * step + length + i] = splat(i == a)
    for a in range(missing):
        row = table + a * step
        value = row[a] if by_products else dot(row, row, 1, length)
        inverse = splat(1.0) / value
        row[step - 1] = inverse
        # One log serves all the gaps, unless their product might leave the range.
        if rarely(lanes_below(splat(1e30), larger(value, inverse)) or a >= 8):
            score -= 0.5 * vector_log(value)
        else:
            volume *= value
        for b in range(a + 1, missing + 1):
            other = table + b * step
            value = -(row[b] if by_products else dot(row, other, 1, length)) * inverse
            for i in range(b if by_products else 0, length + (a + 1 if solve else 0)):
                other[i] = multiply_add(value, row[i], other[i])
    row = table + missing * step
    value = row[missing] if by_products else dot(row, row, 1, length)
    return Marginal(score - value, volume)


cdef inline Marginal project_vectors(
    const vec* columns, Py_ssize_t width, const int32_t* gaps, Py_ssize_t missing,
    const vec* whitened, vec* table, bint solve,
) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(missing + 1):
        copy(
            <double*>(table + a * (width + missing + 1)),
            <const double*>(columns + gaps[a] * width if a < missing else whitened), width * LANES,
        )
    return project_out(table, width, missing, False, solve)


cdef inline Marginal project_products(
    const vec* products, Py_ssize_t width, const int32_t* gaps, Py_ssize_t missing,
    const vec* offsets, Py_ssize_t offset_step, vec square, vec* table, bint solve,
) noexcept nogil:
    """`products` is W'W, and `square` is |W offsets|^2."""
    cdef Py_ssize_t a, b, step = 2 * missing + 2
    cdef const vec* row
    for a in range(missing):
        row = products + gaps[a] * width
        for b in range(a, missing):
            table[a * step + b] = row[gaps[b]]
        table[a * step + missing] = dot(row, offsets, offset_step, width)
    table[missing * step + missing] = square
    return project_out(table, missing + 1, missing, True, solve)
