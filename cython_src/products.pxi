# Dense products, small enough that a BLAS call would cost more than the work.

cdef inline void row_times_panels(
    const double* row, const double* panels, Py_ssize_t height, double* out, int across, int chains
) noexcept nogil:
    """`across` vectors of row @ matrix, each summed in `chains` parts to hide FMA latency."""
    cdef vec sums[8]
    cdef Py_ssize_t i, group, whole = height // chains
    cdef int v, c
    for c in range(chains):
        for v in range(across):
            sums[c * across + v] = splat(row[c]) * load(panels + (v * height + c) * LANES)
    for group in range(1, whole):
        for c in range(chains):
            i = group * chains + c
            for v in range(across):
                sums[c * across + v] = multiply_add(
                    splat(row[i]), load(panels + (v * height + i) * LANES), sums[c * across + v]
                )
    for i in range(whole * chains, height):
        for v in range(across):
            sums[v] = multiply_add(splat(row[i]), load(panels + (v * height + i) * LANES), sums[v])
    for v in range(across):
        if chains == 4:
            sums[v] = (sums[v] + sums[across + v]) + (sums[2 * across + v] + sums[3 * across + v])
        elif chains == 2:
            sums[v] = sums[v] + sums[across + v]
        store(out + v * LANES, sums[v])


cdef void row_times_cached_matrix(
    const double* row, const double* panels, Py_ssize_t height, double* out
) noexcept nogil:
    """For a matrix that fits L1."""
    cdef Py_ssize_t j = 0, padded = round_up(height, LANES)
    while j + 4 * LANES <= padded:
        row_times_panels(row, panels + j * height, height, out + j, 4, 2)
        j += 4 * LANES
    if j + 2 * LANES <= padded:
        row_times_panels(row, panels + j * height, height, out + j, 2, 4)
        j += 2 * LANES
    if j < padded:
        row_times_panels(row, panels + j * height, height, out + j, 1, 4)


cdef inline void small_row_times_matrix(
    const double* row, const double* panels, int height, int sources, double* out
) noexcept nogil:
    """out = row[:sources] @ matrix, for sizes known at compile time. `out` is not `row`."""
    cdef int j
    for j from 0 <= j < height by LANES:
        row_times_panels(row, panels + j * height, sources, out + j, 1, 2 if height >= 4 else 1)


# Element (row, column) lies at data[row * row_step + column * column_step]. In a product's right
# and output operands, a column is a whole vector.
cdef struct Matrix:
    double* data
    Py_ssize_t row_step
    Py_ssize_t column_step


cdef inline Matrix matrix(
    const double* data, Py_ssize_t row_step, Py_ssize_t column_step
) noexcept nogil:
    cdef Matrix result
    result.data = <double*>data
    result.row_step = row_step
    result.column_step = column_step
    return result


cdef inline double* element(Matrix table, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return table.data + row * table.row_step + column * table.column_step


cdef inline Py_ssize_t multiply_tiles(
    Matrix left, Matrix right, Matrix out, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t inner,
    Py_ssize_t column, bint add, int down, int across,
) noexcept nogil:
    """Whole tiles of `down` rows by `across` vectors, from `row` on. Returns the next row."""
    cdef vec sums[12]
    cdef vec factors[2]
    cdef Py_ssize_t k
    cdef int r, v
    while row + down <= rows:
        for r in range(down):
            for v in range(across):
                sums[r * across + v] = splat(0.0)
        for k in range(inner):
            for v in range(across):
                factors[v] = in_register(load(element(right, k, column + v)))
            for r in range(down):
                for v in range(across):
                    sums[r * across + v] = multiply_add(
                        splat(element(left, row + r, k)[0]), factors[v], sums[r * across + v]
                    )
        for r in range(down):
            for v in range(across):
                if add:
                    sums[r * across + v] += load(element(out, row + r, column + v))
                store(element(out, row + r, column + v), sums[r * across + v])
        row += down
    return row


cdef inline void multiply(
    Matrix left, Matrix right, Matrix out, Py_ssize_t rows, Py_ssize_t inner, Py_ssize_t vectors,
    bint add,
) noexcept nogil:
    """out (+)= left @ right. Every tile sums in one order, so a row's bits ignore `rows`."""
    cdef Py_ssize_t row, pair, last = vectors - 1
    for pair in range(vectors // 2):
        row = multiply_tiles(left, right, out, 0, rows, inner, 2 * pair, add, 6, 2)
        row = multiply_tiles(left, right, out, row, rows, inner, 2 * pair, add, 4, 2)
        row = multiply_tiles(left, right, out, row, rows, inner, 2 * pair, add, 2, 2)
        multiply_tiles(left, right, out, row, rows, inner, 2 * pair, add, 1, 2)
    if vectors % 2:
        row = multiply_tiles(left, right, out, 0, rows, inner, last, add, 8, 1)
        row = multiply_tiles(left, right, out, row, rows, inner, last, add, 4, 1)
        row = multiply_tiles(left, right, out, row, rows, inner, last, add, 2, 1)
        multiply_tiles(left, right, out, row, rows, inner, last, add, 1, 1)


cdef inline vec dot(
    const vec* first, const vec* second, Py_ssize_t second_step, Py_ssize_t size
) noexcept nogil:
    cdef vec even = splat(0.0), odd = even
    cdef Py_ssize_t i
    if size % 2:
        odd = first[size - 1] * second[(size - 1) * second_step]
    for i in range(0, size - 1, 2):
        even = multiply_add(first[i], second[i * second_step], even)
        odd = multiply_add(first[i + 1], second[(i + 1) * second_step], odd)
    return even + odd


cdef void add_outer_products(
    const vec* left, const vec* right, Py_ssize_t frames, Py_ssize_t side, double* out,
    Py_ssize_t step,
) noexcept nogil:
    """The lower triangle of the sum of left[t] x right[t], in tiles of 4 by 2."""
    cdef vec sums[8]
    cdef vec factor
    cdef Py_ssize_t row, column, t
    cdef int k
    for row in range(0, side, 4):
        for column in range(0, row + 4, 2):
            for k in range(8):
                sums[k] = splat(0.0)
            for t in range(frames):
                for k in range(4):
                    factor = in_register(left[t * side + row + k])
                    sums[2 * k] = multiply_add(factor, right[t * side + column], sums[2 * k])
                    sums[2 * k + 1] = multiply_add(
                        factor, right[t * side + column + 1], sums[2 * k + 1]
                    )
            for k in range(8):
                add_to(out + ((row + k // 2) * side + column + k % 2) * step, sums[k])
