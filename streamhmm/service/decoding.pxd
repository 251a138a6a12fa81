cimport cython

from streamhmm.service cimport arrays
from streamhmm.service.history cimport Entry
from streamhmm.service.stream cimport ServedStream
from streamhmm.service.streams cimport Streams


@cython.locals(stream=ServedStream, entry=Entry, small=Py_ssize_t)
cpdef push(Streams streams, request, bytes body)


@cython.locals(entry=Entry, offset=Py_ssize_t, count=Py_ssize_t)
cdef Entry _push(Streams streams, ServedStream stream, request, bytes body)


@cython.locals(
    stream=ServedStream, entry=Entry, names=list, leases=list, offsets=list, counts=list,
    found=list, refused=list, served=list, entries=list, index=Py_ssize_t, count=Py_ssize_t,
    start=Py_ssize_t, stop=Py_ssize_t, row=Py_ssize_t, held=Py_ssize_t, small=Py_ssize_t,
    offset=Py_ssize_t, load=double, most_load=double,
)
cpdef push_many(Streams streams, request, bytes body)


@cython.locals(entry=Entry, stream=ServedStream)
cdef _decoded_many(request_id, list refused, list served, list entries)
