# Every kernel, in one translation unit so that they inline into each other.

from math import isqrt

import numpy as np

from streamhmm.errors import Error, ImpossibleObservation
from streamhmm.kernels import LARGEST_VALUE
from streamhmm.kernels.arcs import arrange_arcs

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, M_PI, fabs, floor, lgamma, log, signbit, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from streamhmm.kernels.update cimport (
    CERTAIN, FILTERED, PATH, SMOOTHED, SURPRISE, Field, Update, array_for,
)

cnp.import_array()

include "vector.pxi"
include "arrays.pxi"
include "frames.pxi"
include "memory.pxi"
include "products.pxi"
include "chain.pxi"
include "skewed_product.pxi"
include "large_product.pxi"
include "transitions.pxi"
include "belief.pxi"
include "viterbi.pxi"
include "scaled_step.pxi"
include "relative_step.pxi"
include "log_step.pxi"
include "forward.pxi"
include "backward.pxi"
include "sampling.pxi"
include "emissions/scorer.pxi"
include "emissions/categorical.pxi"
include "emissions/gaussian.pxi"
include "emissions/diagonal_gaussian.pxi"
include "emissions/gaps.pxi"
include "emissions/marginals.pxi"
include "emissions/full_gaussian.pxi"
include "emissions/mixture.pxi"
include "emissions/student_t.pxi"
include "emissions/poisson.pxi"
include "emissions/product.pxi"
include "emissions/scores.pxi"
include "engine.pxi"
include "window.pxi"
include "survivors.pxi"
include "lagged_smoothing.pxi"
include "outputs.pxi"
include "streams.pxi"
include "stream_state.pxi"
include "offline.pxi"
include "expectation.pxi"
