# Which builds this processor can run. Compiled only where the x86-64 builds are.

cdef extern from *:
    bint HAS_AVX2 '(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))'
    bint HAS_AVX512F '__builtin_cpu_supports("avx512f")'
    bint HAS_AVX512DQ '__builtin_cpu_supports("avx512dq")'
    bint HAS_AVX512VL '__builtin_cpu_supports("avx512vl")'


def vector_builds():
    """Their names, widest first."""
    names = ["avx2", "avx2_narrow"] if HAS_AVX2 else []
    if names and HAS_AVX512F and HAS_AVX512DQ and HAS_AVX512VL:
        names.insert(0, "avx512")
    return names
