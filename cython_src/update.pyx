# What a push returns. A module of its own, so that every build of the kernels returns one type.

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.ref cimport Py_XDECREF, Py_XINCREF, PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy

cnp.import_array()

include "arrays.pxi"
include "recycling.pxi"


cdef inline cnp.ndarray read_field(const char** cursor, Field field, int rows, int columns):
    cdef Py_ssize_t[2] shape = [rows, columns]
    cdef cnp.ndarray array = <cnp.ndarray>array_for(field, 1 + (columns >= 0), shape)
    memcpy(cnp.PyArray_DATA(array), cursor[0], bytes_of(array))
    cursor[0] += bytes_of(array)
    return array


cdef inline void write_array(char** cursor, cnp.ndarray array) noexcept:
    """`array` is contiguous, or None for nothing."""
    if array is not None:
        memcpy(cursor[0], cnp.PyArray_DATA(array), bytes_of(array))
        cursor[0] += bytes_of(array)


@cython.no_gc
cdef class Update:
    """The answer to one chunk.

    `offset`, `filtered`: the index of the chunk's first frame, and P(state | frames so far).
    `surprise`: -log P(frame | earlier frames). `log_likelihood`: of the whole stream so far.
    `path_offset`, `path`: the first frame whose state this call released, and those states.
    `smoothed_offset`, `smoothed`: with `smooth=True`, P(state at t | frames to t + lag).
    `certain`: with `eager=True`, whether all surviving paths agreed on each released state.
    """

    def __init__(
        self, offset, filtered, surprise, log_likelihood, path_offset, path, smoothed_offset=None,
        smoothed=None, certain=None,
    ):
        self.offset, self.filtered, self.surprise = offset, filtered, surprise
        self.log_likelihood, self.path_offset, self.path = log_likelihood, path_offset, path
        self.smoothed_offset, self.smoothed, self.certain = smoothed_offset, smoothed, certain

    def __dealloc__(self):
        recycle(FILTERED, <PyObject*>self.filtered)
        recycle(SURPRISE, <PyObject*>self.surprise)
        recycle(PATH, <PyObject*>self.path)
        recycle(SMOOTHED, <PyObject*>self.smoothed)
        recycle(CERTAIN, <PyObject*>self.certain)

    def __repr__(self):
        return (
            f"{type(self).__name__}(offset={self.offset}, filtered={np.shape(self.filtered)}, "
            f"log_likelihood={self.log_likelihood}, path_offset={self.path_offset}, "
            f"path={self.path})"
        )

    cpdef bint changes_state(self, int64_t previous) except -1:
        """Whether any released state differs from `previous`."""
        cdef cnp.ndarray path = contiguous(self.path, cnp.NPY_INT64)
        cdef const int64_t* states = <const int64_t*>cnp.PyArray_DATA(path)
        cdef Py_ssize_t t
        for t in range(size_of(path)):
            if states[t] != previous:
                return True
        return False

    cpdef bytes packed(self):
        """The log-likelihood and the arrays as raw bytes, in the order of fields."""
        cdef double likelihood = self.log_likelihood
        cdef cnp.ndarray filtered = contiguous(self.filtered, cnp.NPY_DOUBLE)
        cdef cnp.ndarray surprise = contiguous(self.surprise, cnp.NPY_DOUBLE)
        cdef cnp.ndarray path = contiguous(self.path, cnp.NPY_INT64)
        cdef cnp.ndarray smoothed = None, certain = None
        if self.smoothed is not None:
            smoothed = contiguous(self.smoothed, cnp.NPY_DOUBLE)
        if self.certain is not None:
            certain = contiguous(self.certain, cnp.NPY_BOOL)
        cdef bytes result = PyBytes_FromStringAndSize(
            NULL,
            sizeof(double) + bytes_of(filtered) + bytes_of(surprise) + bytes_of(path)
            + bytes_of(smoothed) + bytes_of(certain),
        )
        cdef char* cursor = result
        memcpy(cursor, &likelihood, sizeof(double))
        cursor += sizeof(double)
        write_array(&cursor, filtered)
        write_array(&cursor, surprise)
        write_array(&cursor, path)
        write_array(&cursor, smoothed)
        write_array(&cursor, certain)
        return result

    cpdef Py_ssize_t unpack(
        self, bytes data, Py_ssize_t at, int states, int frames, int released, int smoothed,
        bint certain,
    ) except -1:
        """Read what `packed` wrote, from `at` on; returns where it ends. `smoothed` may be -1."""
        cdef double size = (
            8.0 * (1.0 + frames * (states + 1.0) + released + <double>max(smoothed, 0) * states)
            + released * certain
        )
        if min(at, states, frames, released) < 0 or at + size > len(data):
            raise ValueError("the data is too short for this update")
        cdef const char* cursor = <const char*>data + at
        cdef double likelihood
        memcpy(&likelihood, cursor, sizeof(double))
        cursor += sizeof(double)
        self.log_likelihood = likelihood
        self.filtered = read_field(&cursor, FILTERED, frames, states)
        self.surprise = read_field(&cursor, SURPRISE, frames, -1)
        self.path = read_field(&cursor, PATH, released, -1)
        if smoothed >= 0:
            self.smoothed = read_field(&cursor, SMOOTHED, smoothed, states)
        if certain:
            self.certain = read_field(&cursor, CERTAIN, released, -1)
        return cursor - <const char*>data
