cimport cython

from streamhmm.kernels.update cimport Update
from streamhmm.service cimport protocol
from streamhmm.service.history cimport Entry

cdef Py_ssize_t _OVERHEAD_BYTES


@cython.final
cdef class ServedStream:
    # What every push reads comes first, to share cache lines.
    cdef public object decoder, lease, shape, info, durable, history
    cdef object _push, _undo
    cdef public list replies
    cdef public bytes last_row
    cdef public Py_ssize_t offset, quiet_from, last_state, released, kept_bytes, tick
    cdef public Py_ssize_t next_offset, message_frames, row_bytes
    cdef public double active_at
    cdef public bint follow, uncommitted, expired
    cdef public object name, epoch, follows, first, checked, push_frames, memory

    cpdef Entry decode(self, rows, Py_ssize_t start, Py_ssize_t count, checksum)

    @cython.locals(entry=Entry)
    cdef Entry _entry(self, Update update, Py_ssize_t count, checksum)

    @cython.locals(oldest=Entry)
    cpdef keep(self, Entry entry, Py_ssize_t awaited)

    cpdef bytes message(self, Entry entry, request_id=*)
