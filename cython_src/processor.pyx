# Which builds this processor can run. Compiled only where the x86-64 builds are.

cdef extern from *:
    bint HAS_AVX2 '(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))'
    bint HAS_AVX512F '__builtin_cpu_supports("avx512f")'
    bint HAS_AVX512DQ '__builtin_cpu_supports("avx512dq")'
    bint HAS_AVX512VL '__builtin_cpu_supports("avx512vl")'


def vector_builds():
    """Their names, fastest first."""
    return ["avx512"] * (HAS_AVX512F and HAS_AVX512DQ and HAS_AVX512VL) + ["avx2"] * HAS_AVX2
