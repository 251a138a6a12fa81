cimport cython

from streamhmm.service.update cimport StreamUpdate


@cython.locals(update=StreamUpdate, end=Py_ssize_t)
cpdef StreamUpdate unpack_update(header, bytes body)
