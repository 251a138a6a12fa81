cimport cython

from streamhmm.service.producer cimport Producer
from streamhmm.service.update cimport StreamUpdate


@cython.locals(producer=Producer, producers=list)
cpdef tuple paired(links, streams, chunks)


@cython.locals(producer=Producer)
cdef list _offsets(list producers)


@cython.locals(producer=Producer, groups=dict, members=list, index=Py_ssize_t)
cdef dict _by_shape(list producers)


@cython.locals(producer=Producer, producers=list)
cdef tuple _request(tuple batch)


@cython.locals(
    producer=Producer, update=StreamUpdate, producers=list, counts=list, k=Py_ssize_t,
    at=Py_ssize_t, count=int, rows=int, states=int, smooth=bint, eager=bint,
    released=list, path_offsets=list, versions=list, previous_states=list,
)
cdef _unpack(tuple batch, request, bytes body, answer, bytes arrays, dict updates)
