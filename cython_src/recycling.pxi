# The arrays of dropped updates, kept for the next ones. Making and freeing them would be a third
# of the time that a push of one frame takes.

cdef extern from "numpy/ndarraytypes.h":
    ctypedef struct PyArrayObject_fields:
        void* descr
        PyObject* weakreflist

cdef enum:
    MOST_SPARES = 4096
    HEADER_BYTES = 256  # counted for each array, besides its values

# Successive updates tend to be alike, so the last array of a field is the one to try.
cdef struct Shelf:
    int kind
    void* plain_type  # NumPy's own dtype of that kind, which is never freed
    Py_ssize_t count
    PyObject* arrays[MOST_SPARES]

cdef Shelf shelves[FIELDS]
cdef Py_ssize_t spare_room = MOST_SPARES * HEADER_BYTES  # bytes, for all shelves together


cdef void set_up_shelves():
    cdef int field, kind
    for field in range(FIELDS):
        kind = cnp.NPY_INT64 if field == PATH else cnp.NPY_DOUBLE
        kind = shelves[field].kind = cnp.NPY_BOOL if field == CERTAIN else kind
        plain_type = cnp.PyArray_DescrFromType(kind)
        shelves[field].plain_type = <void*>plain_type


set_up_shelves()


cdef inline void recycle(Field field, PyObject* held) noexcept:
    """Keep what a dying update `held`, if nothing else can see it and it is still like new.

    Its user may have frozen it, changed its type, or put any other object in its place.
    """
    global spare_room
    cdef PyArrayObject_fields* inside = <PyArrayObject_fields*>held
    if not (
        held.ob_refcnt == 1 and cnp.PyArray_CheckExact(<object>held) and inside.weakreflist == NULL
        and cnp.PyArray_CHKFLAGS(<cnp.ndarray>held, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_OWNDATA)
        and inside.descr == shelves[<int>field].plain_type
    ):
        return
    cdef Py_ssize_t size = HEADER_BYTES + bytes_of(<cnp.ndarray>held)
    if size <= spare_room:
        Py_XINCREF(held)
        shelves[<int>field].arrays[shelves[<int>field].count] = held
        shelves[<int>field].count += 1
        spare_room -= size


cdef object array_for(Field field, int axes, const Py_ssize_t* shape):
    """An uninitialised array for this field of an update."""
    global spare_room
    cdef Shelf* shelf = &shelves[<int>field]
    cdef cnp.ndarray array
    cdef int axis, alike = 0
    if shelf.count:
        shelf.count -= 1
        array = <cnp.ndarray>shelf.arrays[shelf.count]
        Py_XDECREF(<PyObject*>array)
        spare_room += HEADER_BYTES + bytes_of(array)
        for axis in range(axes if cnp.PyArray_NDIM(array) == axes else 0):
            alike += cnp.PyArray_DIM(array, axis) == shape[axis]
        if alike == axes:
            return array
    return cnp.PyArray_SimpleNew(axes, <cnp.npy_intp*>shape, shelf.kind)
