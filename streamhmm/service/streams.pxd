cimport cython

from streamhmm.service cimport arrays
from streamhmm.service.history cimport Budget, Entry, History
from streamhmm.service.stream cimport ServedStream


@cython.final
cdef class Streams:
    cdef public object run, catalog, settings, checkpoints, versions
    cdef public dict latest, by_epoch
    cdef public set subscriptions
    cdef public list unpublished
    cdef public Py_ssize_t tick, frames, expired, discarded_tick
    cdef public double now
    cdef public object _finished, _decoder_bytes, _last_epoch, _expiry_due
    cdef public History history
    cdef Budget _kept, _uncommitted

    @cython.locals(count=Py_ssize_t, end=Py_ssize_t)
    cpdef commit(self, ServedStream stream, Entry entry)

    @cython.locals(budget=Budget)
    cpdef account(self, ServedStream stream)
