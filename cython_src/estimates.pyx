# The arithmetic of the M-step and of its variance floors. On a small model, a NumPy call for each
# operation would cost as much as the E-step of thousands of frames.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int64_t

from streamhmm.kernels import LARGEST_VALUE

cnp.import_array()

include "arrays.pxi"

# Less expected evidence than this is none: the parameters it would set are kept instead.
cdef double LEAST_EVIDENCE = 1e-100
STARVED = LEAST_EVIDENCE


cdef inline double quotient(double numerator, double count, double otherwise) noexcept nogil:
    # A compiler may divide before it chooses, and NumPy would report that division's overflow.
    if count > LEAST_EVIDENCE:
        return numerator / max(count, LEAST_EVIDENCE)
    return otherwise


@cython.ufunc
cdef double ratio(double numerator, double count, double otherwise) noexcept nogil:
    return quotient(numerator, count, otherwise)


@cython.ufunc
cdef (double, double, double) recentred(
    double total, double count, double anchor, double mean, double may_move
) noexcept nogil:
    """From a sum about `anchor`: the mean to use, and the data's from the anchor and from it."""
    cdef double shift = quotient(total, count, 0.0)
    if may_move and count > LEAST_EVIDENCE:
        mean = anchor + shift
    return mean, shift, shift - (mean - anchor)


@cython.ufunc
cdef double scatter(double squares, double count, double shift, double gap) noexcept nogil:
    """Squares about the anchor, moved to the data's mean and on to the mean in use."""
    return squares + count * (gap * gap - shift * shift)


@cython.ufunc
cdef double variance(double spread, double count, double floor, double present) noexcept nogil:
    """A floor never excludes the present value, or a step could lower the likelihood."""
    return max(quotient(spread, count, present), min(floor, present))


def normalised(counts, previous, double pseudocount, rows=None):
    """Counts as probabilities, along the last axis or among the entries with equal `rows`, which
    are adjacent. Zeros stay zero, and a row with no evidence is kept.
    """
    cdef cnp.ndarray seen = contiguous(counts, cnp.NPY_DOUBLE)
    cdef cnp.ndarray result = cnp.PyArray_NewCopy(
        contiguous(previous, cnp.NPY_DOUBLE), cnp.NPY_CORDER
    )
    cdef cnp.ndarray groups = seen if rows is None else contiguous(rows, cnp.NPY_INT64)
    if not (cnp.PyArray_SAMESHAPE(seen, result) and cnp.PyArray_SAMESHAPE(seen, groups)):
        raise ValueError("the arrays differ in shape")
    cdef const double* count = doubles(seen)
    cdef const int64_t* row = <const int64_t*>cnp.PyArray_DATA(groups)
    cdef double* share = doubles(result)
    cdef Py_ssize_t start, stop = 0, size = cnp.PyArray_SIZE(seen)
    while stop < size:
        start = stop
        stop += cnp.PyArray_DIM(seen, seen.ndim - 1) if rows is None else 1
        while rows is not None and stop < size and row[stop] == row[start]:
            stop += 1
        normalise(count + start, share + start, stop - start, pseudocount)
    return result


cdef void normalise(
    const double* counts, double* shares, Py_ssize_t size, double pseudocount
) noexcept nogil:
    cdef double evidence = 0.0
    cdef Py_ssize_t k, options = 0
    for k in range(size):
        if shares[k] > 0:
            evidence += counts[k]
            options += 1
    for k in range(size if evidence > LEAST_EVIDENCE else 0):
        if shares[k] > 0:
            shares[k] = (counts[k] + pseudocount) / (evidence + pseudocount * options)


def small_steps(list windows):
    """(windows, D): the lowest decile of the steps between successive values that differ.

    It is NaN if none do. Values past the limit are passed over, for the first E-step to name.
    """
    cdef cnp.npy_intp[2] shape = [len(windows), windows[0].shape[1]]
    cdef cnp.ndarray window, result = cnp.PyArray_SimpleNew(2, shape, cnp.NPY_DOUBLE)
    cdef cnp.ndarray least = empty(max(map(len, windows)) // 10 + 1, cnp.NPY_DOUBLE)
    cdef Py_ssize_t k, d, width = shape[1]
    cdef double limit = LARGEST_VALUE
    for k in range(shape[0]):
        window = contiguous(windows[k], cnp.NPY_DOUBLE)
        for d in range(width):
            doubles(result)[k * width + d] = small_step(
                doubles(window) + d, size_of(window) // width, width, limit, doubles(least)
            )
    return result


cdef double small_step(
    const double* column, Py_ssize_t frames, Py_ssize_t width, double limit, double* least
) noexcept nogil:
    cdef Py_ssize_t t, k, kept = frames // 10 + 1, count = 0
    cdef double before, after, step
    for k in range(kept):
        least[k] = INFINITY
    for t in range(1, frames):
        before, after = column[(t - 1) * width], column[t * width]
        if fabs(before) < limit and fabs(after) < limit and before != after:
            step = fabs(after - before)
            count += 1
            for k in range(kept):
                least[k], step = min(least[k], step), max(least[k], step)
    return least[count // 10] if count else NAN
