# Frames to and from the bytes of a message. After a wait on a socket every cache is cold, and
# NumPy's own ways then cost more than decoding a frame.

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

cnp.import_array()

include "arrays.pxi"
include "frames.pxi"


def plain_bytes(chunk, Py_ssize_t width):
    """The bytes of contiguous float64 frames of this width; None for anything else."""
    cdef Frames frames
    if not (
        cnp.PyArray_CheckExact(chunk) and view_frames(chunk, width, &frames)
        and frames.kind == cnp.NPY_DOUBLE and cnp.PyArray_IS_C_CONTIGUOUS(chunk)
    ):
        return None
    return frames.data[:cnp.PyArray_NBYTES(chunk)]


def frames_in(bytes body not None, int frames, int width, bint are_floats):
    if min(frames, width) < 0 or len(body) != 8.0 * frames * width:
        raise ValueError("the body does not have this shape")
    cdef cnp.npy_intp[2] shape = [frames, width]
    cdef int kind = cnp.NPY_DOUBLE if are_floats else cnp.NPY_INT64
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(2, shape, kind)
    memcpy(cnp.PyArray_DATA(array), <const char*>body, len(body))
    return array
