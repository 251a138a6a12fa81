# The recent rows of a stream, kept contiguous so that the offline kernels can read them.

cdef struct Window:
    char* data
    Py_ssize_t row_bytes  # 0 for a window that is not in use
    Py_ssize_t capacity
    Py_ssize_t first  # the frame in row 0


cdef inline char* row_of(const Window* window, Py_ssize_t frame) noexcept nogil:
    return window.data + (frame - window.first) * window.row_bytes


cdef int enlarge(Window* window, Py_ssize_t capacity) except -1:
    cdef void* data
    if window.row_bytes:
        data = PyMem_Realloc(window.data, capacity * window.row_bytes)
        if data == NULL:
            raise MemoryError()
        window.data, window.capacity = <char*>data, capacity
    return 0


cdef inline void move_bytes(char* target, const char* source, Py_ssize_t size) noexcept nogil:
    """Downwards, in pieces: from 2 KiB on, glibc uses an instruction that AMD runs slowly."""
    cdef Py_ssize_t k
    for k from 0 <= k < size by 2048:
        memmove(target + k, source + k, min(size - k, 2048))


cdef inline char* append_rows(
    Window* window, Py_ssize_t oldest, Py_ssize_t seen, const void* rows, Py_ssize_t count
) noexcept nogil:
    """Add `count` rows and return their place. Those before `oldest` make way if they must.

    The capacity is twice the rows kept, so each row is moved once on average.
    """
    if seen + count - window.first > window.capacity:
        move_bytes(window.data, row_of(window, oldest), (seen - oldest) * window.row_bytes)
        window.first = oldest
    move_bytes(row_of(window, seen), <const char*>rows, count * window.row_bytes)
    return row_of(window, seen)
