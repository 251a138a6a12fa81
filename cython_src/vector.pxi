# The vector type and what is built directly on it: reductions, exp and log.
# Cython takes `vec` for a double, so ordinary arithmetic on it compiles to vector instructions.

cdef extern from "vector.h" nogil:
    ctypedef double vec
    enum: LANES
    vec load(const double* source)
    void store(double* target, vec value)
    void store_ints(int32_t* target, vec value)
    void store_below(int32_t* target, vec a, vec b)
    vec load_ints(const int32_t* source)
    double lane(vec value, int index)
    vec splat(double value)
    vec literal(double value)  # `splat` that takes up no register
    vec splat_lane(vec value, int index)
    vec swap_lanes(vec value, int distance)
    # Runs of `distance` lanes from a and b in turn: the lower or the `upper` run of each pair.
    vec zip_lanes(vec a, vec b, int distance, bint upper)
    vec gather(const double* source, const int32_t* indexes)
    vec multiply_add(vec a, vec b, vec c)
    vec in_register(vec value)  # stops the compiler from loading it again for each use
    vec larger(vec a, vec b)  # b when either is NaN
    vec smaller(vec a, vec b)
    vec if_below(vec a, vec b, vec then, vec otherwise)
    int lanes_below(vec a, vec b)  # one bit a lane
    int lowest_bit(uint64_t mask)
    int count_bits(uint64_t mask)
    vec bits_to_exponent(vec value)
    vec exponent_to_bits(vec value)
    void prefetch(const void* address)
    bint rarely(bint condition)
    unsigned int float_mode()
    void set_float_mode(unsigned int mode)

cdef enum:
    ALL_LANES = (1 << LANES) - 1
    FLUSH_TO_ZERO = 0x8000
    EXP_UNDERFLOW = -709
    # Models of up to this many states keep their recursions in registers.
    SMALL = 8 + (LANES >= 4) * 8
    MIDDLE = SMALL - (LANES == 4) * 4  # a size between 8 and that, if whole vectors make one
    SMALL_FOR_PATHS = 8 + LANES // 8 * 8  # a path takes a second register, for its source


cdef inline unsigned int flush_denormals() noexcept nogil:
    """Denormals cost a hundred cycles each, and the range checks never rely on them."""
    cdef unsigned int previous = float_mode()
    set_float_mode(previous | FLUSH_TO_ZERO)
    return previous


cdef inline vec lane_numbers() noexcept nogil:
    cdef double numbers[8]
    numbers[:] = [0, 1, 2, 3, 4, 5, 6, 7]
    return load(numbers)


cdef inline vec lane_sum(vec value) noexcept nogil:
    """The sum of the lanes, in every lane."""
    if LANES > 4:
        value = value + swap_lanes(value, 4)
    if LANES > 2:
        value = value + swap_lanes(value, 2)
    if LANES > 1:
        value = value + swap_lanes(value, 1)
    return value


cdef inline vec lane_max(vec value) noexcept nogil:
    """The largest lane, in every lane."""
    if LANES > 4:
        value = larger(value, swap_lanes(value, 4))
    if LANES > 2:
        value = larger(value, swap_lanes(value, 2))
    if LANES > 1:
        value = larger(value, swap_lanes(value, 1))
    return value


cdef inline vec spread(const double* row, Py_ssize_t i, bint in_registers) noexcept nogil:
    """row[i] in every lane; by a shuffle where that saves the row a trip through memory."""
    if in_registers:
        return splat_lane(load(row + i // LANES * LANES), i % LANES)
    return splat(row[i])


cdef inline vec column_max(const double* row, Py_ssize_t padded) noexcept nogil:
    """The largest of each lane, among a row's vectors."""
    cdef vec top = load(row)
    cdef Py_ssize_t j
    for j in range(1, padded // LANES):
        top = larger(top, load(row + j * LANES))
    return top


cdef inline vec row_max(const double* row, Py_ssize_t padded) noexcept nogil:
    return lane_max(column_max(row, padded))


cdef inline void zip_maxima(vec* tops, int distance) noexcept nogil:
    cdef int k
    cdef vec a, b
    for k in range(LANES // (2 * distance)):
        a, b = tops[2 * k], tops[2 * k + 1]
        tops[k] = larger(zip_lanes(a, b, distance, False), zip_lanes(a, b, distance, True))


cdef inline vec row_maxima(const double* rows, Py_ssize_t padded) noexcept nogil:
    """In lane k, the largest of row k. Together, the rows take fewer shuffles."""
    cdef vec tops[LANES]
    cdef int k
    for k in range(LANES):
        tops[k] = column_max(rows + k * padded, padded)
    zip_maxima(tops, 1)
    zip_maxima(tops, 2)
    zip_maxima(tops, 4)
    return tops[0]


cdef inline vec finite_or_lowest(vec top) noexcept nogil:
    """A shift that may be subtracted from -inf without giving NaN."""
    return larger(top, splat(-DBL_MAX))


cdef inline vec load_within(const double* source, Py_ssize_t room) noexcept nogil:
    """Load, reading at most `room` values. Rows without padding end inside a vector."""
    cdef double part[LANES]
    cdef int k
    if room >= LANES:
        return load(source)
    for k in range(LANES):
        part[k] = source[k] if k < room else 0.0
    return load(part)


cdef inline void store_within(double* target, vec value, Py_ssize_t room) noexcept nogil:
    """Store at most `room` values. Lanes that spill into the next row are overwritten in turn."""
    cdef int k
    if not rarely(room < LANES):
        store(target, value)
        return
    for k in range(LANES - 1):
        if k < room:
            target[k] = lane(value, k)


cdef inline vec sum_of(const double* values, Py_ssize_t count) noexcept nogil:
    """Lanes that add up to the sum."""
    cdef Py_ssize_t k, whole = count - count % (4 * LANES)
    cdef vec total = splat(0.0)
    for k from 0 <= k < whole by 4 * LANES:
        total += (
            (load(values + k) + load(values + k + LANES))
            + (load(values + k + 2 * LANES) + load(values + k + 3 * LANES))
        )
    for k from whole <= k < count by LANES:
        total += load_within(values + k, count - k)
    return total


cdef inline void copy_rows(
    const double* source, Py_ssize_t count, Py_ssize_t padded, Py_ssize_t n, double* target
) noexcept nogil:
    """Copy `count` padded rows into rows of `n`."""
    cdef Py_ssize_t t, j
    for t in range(count):
        for j from 0 <= j < n by LANES:
            store_within(target + t * n + j, load(source + t * padded + j), (count - t) * n - j)


cdef inline void add_to(double* target, vec amount) noexcept nogil:
    store(target, load(target) + amount)


cdef inline void fill(double* target, Py_ssize_t count, double value) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        target[k] = value


cdef inline void copy(double* target, const double* source, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(padded // LANES):
        store(target + j * LANES, load(source + j * LANES))


cdef inline vec horner(vec x, vec tail, double coefficient) noexcept nogil:
    return multiply_add(x, tail, splat(coefficient))


# exp(x) = power * exp(remainder), with a power of two and a remainder of at most ln 2 / 2.
cdef struct ExpParts:
    vec power
    vec remainder


cdef inline ExpParts split_for_exp(vec x) noexcept nogil:
    # Adding 1.5 * 2**52 rounds to an integer and leaves it, with the bias, in the low bits.
    cdef vec rounder = literal(6755399441055744.0 + 1023.0)
    x = larger(x, literal(EXP_UNDERFLOW))
    cdef vec biased = multiply_add(x, literal(1.4426950408889634), rounder)
    cdef vec k = biased - rounder
    # ln 2 in two parts; the first has enough trailing zeros for an exact product.
    cdef vec r = multiply_add(k, literal(-0.6931471803691238), x)
    return ExpParts(bits_to_exponent(biased), multiply_add(k, literal(-1.9082149292705877e-10), r))


cdef inline vec exp_from_parts(ExpParts parts) noexcept nogil:
    # (exp(r) - 1 - r) / r**2, interpolated at ten Chebyshev points of |r| <= ln 2 / 2. Even and
    # odd powers make two short chains of dependent operations.
    cdef vec r = parts.remainder, square = r * r
    cdef vec even = literal(2.7620075879983367e-07), odd = literal(2.5100375832561234e-08)
    even = multiply_add(square, even, literal(2.4801521322368692e-05))
    odd = multiply_add(square, odd, literal(2.7557268480310024e-06))
    even = multiply_add(square, even, literal(0.0013888888917196719))
    odd = multiply_add(square, odd, literal(0.00019841269863040545))
    even = multiply_add(square, even, literal(0.041666666666624164))
    odd = multiply_add(square, odd, literal(0.008333333333330065))
    even = multiply_add(square, even, literal(0.5000000000000001))
    odd = multiply_add(square, odd, literal(0.16666666666666669))
    cdef vec series = multiply_add(r, odd, even)
    return multiply_add(multiply_add(square, series, r), parts.power, parts.power)


cdef inline vec vector_exp(vec x) noexcept nogil:
    """exp(x) for x < 709, within 2 ulp; zero below 2**-1022."""
    return exp_from_parts(split_for_exp(x))


cdef inline vec nearest_exponent(vec x) noexcept nogil:
    """The k for which x / 2**k lies between sqrt(1/2) and sqrt(2), plus `exponent_bias`."""
    return exponent_to_bits(x * 1.4142135623730951)


cdef inline vec exponent_bias() noexcept nogil:
    return splat(4503599627370496.0 + 1023.0)


cdef inline vec log_from_parts(vec s, vec k) noexcept nogil:
    """log(m 2**k), given s = (m - 1) / (m + 1) for an m between sqrt(1/2) and sqrt(2)."""
    # log m = 2 atanh(s). (2 atanh(s) / s - 2) / s**2 is interpolated at seven Chebyshev points.
    cdef vec square = s * s, fourth = square * square
    cdef vec even = horner(fourth, splat(0.15331721600446224), 0.22222211134795034)
    cdef vec odd = horner(fourth, splat(0.14616449686400795), 0.18182889125265025)
    even = horner(fourth, horner(fourth, even, 0.39999999999899505), 2.0)
    odd = horner(fourth, horner(fourth, odd, 0.28571428625975487), 0.666666666666667)
    return multiply_add(s, multiply_add(square, odd, even), k * 0.6931471805599453)


cdef inline vec split_for_log(vec x, vec* k) noexcept nogil:
    """The s of `log_from_parts`, for 2**-1022 <= x < 2**1022."""
    k[0] = nearest_exponent(x) - exponent_bias()
    cdef vec mantissa = x * bits_to_exponent(exponent_bias() - k[0])
    return (mantissa - 1.0) / (mantissa + 1.0)


cdef inline vec vector_log(vec x) noexcept nogil:
    """log(x) for 0 <= x < 2**1022; -inf below 2**-1022."""
    cdef vec k
    cdef vec s = split_for_log(x, &k)
    return if_below(x, splat(DBL_MIN), splat(-INFINITY), log_from_parts(s, k))
