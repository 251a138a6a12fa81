/* A vector of LANES doubles and its single-instruction operations. No algorithm belongs here. */
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 8
#define BY_LANE(f) ((vec){f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)})
#define NATIVE(op) _mm512_##op##_pd
#define lanes_below(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define LANES 4
#define BY_LANE(f) ((vec){f(0), f(1), f(2), f(3)})
#define NATIVE(op) _mm256_##op##_pd
#define lanes_below(a, b) _mm256_movemask_pd((vec)((a) < (b)))
#elif defined(__GNUC__) && !defined(STREAMHMM_SCALAR)
#define LANES 2
#define BY_LANE(f) ((vec){f(0), f(1)})
#define lanes_below(a, b) (((a)[0] < (b)[0]) | ((a)[1] < (b)[1]) << 1)
#else
#define LANES 1
#define BY_LANE(f) f(0)
#define lanes_below(a, b) ((a) < (b))
#endif

#if LANES > 1
/* Kernels are specialised by inlining one body with constants, so inlining is not optional. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef uint64_t vec_bits __attribute__((vector_size(8 * LANES)));
typedef int32_t vec_ints __attribute__((vector_size(4 * LANES), aligned(4)));
#define LANE(v, k) (v)[k]
#define if_below(a, b, c, d) \
    ((vec)(((vec_bits)((a) < (b)) & (vec_bits)(c)) | (~(vec_bits)((a) < (b)) & (vec_bits)(d))))
#define convert_lanes __builtin_convertvector
#define lowest_bit __builtin_ctz
#else
typedef double vec;
typedef uint64_t vec_bits;
typedef int32_t vec_ints;
#define LANE(v, k) (v)
#define if_below(a, b, c, d) ((a) < (b) ? (c) : (d))
#define convert_lanes(v, type) ((type)(v))
#define lowest_bit(mask) 0
#endif

#ifdef NATIVE
#define multiply_add NATIVE(fmadd)
#define larger NATIVE(max)
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
static CYTHON_INLINE vec larger(vec a, vec b) { return if_below(b, a, a, b); }
#endif

#define SAME(k) x
#define PARTNER(k) LANE(v, ((k) ^ distance) % LANES)
#define INDEXED(k) p[at[k]]
typedef union { vec value; vec_bits bits; } vec_view;
static CYTHON_INLINE vec load(const double *p) { return *(const vec *)p; }
static CYTHON_INLINE void store(double *p, vec v) { *(vec *)p = v; }
static CYTHON_INLINE void store_ints(int32_t *p, vec v) { *(vec_ints *)p = convert_lanes(v, vec_ints); }
static CYTHON_INLINE vec load_ints(const int32_t *p) { return convert_lanes(*(vec_ints *)p, vec); }
static CYTHON_INLINE double lane(vec v, int k) { return LANE(v, k); }
static CYTHON_INLINE vec splat(double x) { return BY_LANE(SAME); }
static CYTHON_INLINE vec swap_lanes(vec v, int distance) { return BY_LANE(PARTNER); }
static CYTHON_INLINE vec gather(const double *p, const int32_t *at) { return BY_LANE(INDEXED); }
static CYTHON_INLINE vec bits_to_exponent(vec v) { vec_view u = {v}; u.bits <<= 52; return u.value; }
static CYTHON_INLINE vec exponent_to_bits(vec v) {
    vec_view u = {v}; u.bits = u.bits >> 52 | 0x4330000000000000; return u.value;
}

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#define float_mode _mm_getcsr
#define set_float_mode _mm_setcsr
#else
#define float_mode() 0u
#define set_float_mode(mode) ((void)(mode))
#endif
