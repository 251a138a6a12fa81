cpdef bytes pack(header, bytes body=*)
cpdef parse(schema, bytes text)
cpdef tuple unpack(schema, bytes message)
