cimport cython

from streamhmm.service.update cimport StreamUpdate


@cython.locals(characters=cython.p_const_char)
cpdef bytes piece(bytes data, Py_ssize_t start, Py_ssize_t stop)


cpdef unpack_frames(encoding, bytes body, frames, n_features)


@cython.locals(update=StreamUpdate, end=Py_ssize_t)
cpdef StreamUpdate unpack_update(header, bytes body)
