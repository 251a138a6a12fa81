/* A vector of LANES doubles and its single-instruction operations. No algorithm belongs here. */
#include <stdint.h>
#include <string.h>

#ifndef LANES
#ifdef __GNUC__
#define LANES 2
#else
#define LANES 1
#endif
#endif

#if LANES == 8
#define BY_LANE(f) ((vec){f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)})
#define X86(op) _mm512_##op##_pd
#elif LANES == 4
#define BY_LANE(f) ((vec){f(0), f(1), f(2), f(3)})
#define X86(op) _mm256_##op##_pd
#elif LANES == 2
#define BY_LANE(f) ((vec){f(0), f(1)})
#define X86(op) _mm_##op##_pd
#else
#define BY_LANE(f) f(0)
#endif

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#define float_mode _mm_getcsr
#define set_float_mode _mm_setcsr
#else
#define float_mode() 0u
#define set_float_mode(mode) ((void)(mode))
#endif

#if LANES > 1
/* Kernels are specialised by inlining one body with constants, so inlining is not optional. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef uint64_t vec_bits __attribute__((vector_size(8 * LANES)));
typedef int32_t vec_ints __attribute__((vector_size(4 * LANES), aligned(4)));
#define LANE(v, k) (v)[k]
#define convert_lanes __builtin_convertvector
#define lowest_bit __builtin_ctzll
#define count_bits __builtin_popcountll
#define prefetch __builtin_prefetch
#define rarely(condition) __builtin_expect(condition, 0)
#else
typedef double vec;
typedef uint64_t vec_bits;
typedef int32_t vec_ints;
#define LANE(v, k) (v)
#define convert_lanes(v, type) ((type)(v))
static int lowest_bit(uint64_t mask) { return mask & 1 || !mask ? 0 : 1 + lowest_bit(mask >> 1); }
static int count_bits(uint64_t mask) { return mask ? 1 + count_bits(mask & (mask - 1)) : 0; }
#define prefetch(address)
#define rarely(condition) (condition)
#endif

#if LANES == 8
#define lanes_below(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#define if_below(a, b, c, d) _mm512_mask_blend_pd(lanes_below(a, b), d, c)
#elif LANES > 1 && defined(__FMA__)
#define lanes_below(a, b) X86(movemask)(X86(cmp)(a, b, _CMP_LT_OQ))
#define if_below(a, b, c, d) X86(blendv)(d, c, X86(cmp)(a, b, _CMP_LT_OQ))
#elif LANES == 2
#define lanes_below(a, b) (int)((((a) < (b))[0] & 1) | (((a) < (b))[1] & 2))
#define BELOW(a, b) ((vec_bits)((a) < (b)))
#define if_below(a, b, c, d) ((vec)((BELOW(a, b) & (vec_bits)(c)) | (~BELOW(a, b) & (vec_bits)(d))))
#else
#define lanes_below(a, b) ((a) < (b))
#define if_below(a, b, c, d) ((a) < (b) ? (c) : (d))
#endif

#if LANES > 1 && defined(__FMA__)
#define multiply_add X86(fmadd)
static CYTHON_INLINE vec in_register(vec v) { __asm__("" : "+v"(v)); return v; }
#else
#define in_register(v) (v)
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

#if LANES > 1 && defined(__x86_64__)
#define larger X86(max)
#define smaller X86(min)
#else
static CYTHON_INLINE vec larger(vec a, vec b) { return if_below(b, a, a, b); }
static CYTHON_INLINE vec smaller(vec a, vec b) { return if_below(a, b, a, b); }
#endif

#define SAME(k) x
#define PARTNER(k) LANE(v, ((k) ^ distance) % LANES)
#define ZIPPED(k) LANE((k) & distance ? b : a, (((k) & ~distance) | upper * distance) % LANES)
#define INDEXED(k) p[at[k]]
typedef union { vec value; vec_bits bits; } vec_view;
static CYTHON_INLINE vec load(const double *p) { return *(const vec *)p; }
static CYTHON_INLINE void store(double *p, vec v) { *(vec *)p = v; }
static CYTHON_INLINE void store_ints(int32_t *p, vec v) { *(vec_ints *)p = convert_lanes(v, vec_ints); }
static CYTHON_INLINE void store_below(int32_t *p, vec a, vec b) { *(vec_ints *)p = convert_lanes(a < b, vec_ints) & 1; }
static CYTHON_INLINE vec load_ints(const int32_t *p) { return convert_lanes(*(vec_ints *)p, vec); }
static CYTHON_INLINE double lane(vec v, int k) { return LANE(v, k); }
static CYTHON_INLINE vec splat(double x) { return BY_LANE(SAME); }
static CYTHON_INLINE vec zip_lanes(vec a, vec b, int distance, int upper) { return BY_LANE(ZIPPED); }
static CYTHON_INLINE vec gather(const double *p, const int32_t *at) { return BY_LANE(INDEXED); }
static CYTHON_INLINE vec bits_to_exponent(vec v) { vec_view u = {v}; u.bits <<= 52; return u.value; }
static CYTHON_INLINE vec exponent_to_bits(vec v) {
    vec_view u = {v}; u.bits = u.bits >> 52 | 0x4330000000000000; return u.value;
}

#if LANES == 4 && defined(__FMA__)
/* Of sixteen registers none can be spared for a constant, so it is read where it is used. With
   its address taken, the compiler must assume that a store may change it. */
#define literal(c) ({ static __m256d kept = {c, c, c, c}, *at __attribute__((used)) = &kept; (vec)kept; })
/* On AMD, a move of whole halves and one within them are together quicker than one free shuffle. */
#define HALVES(v, choice) in_register(_mm256_permute2f128_pd(v, v, choice))
static CYTHON_INLINE vec swap_lanes(vec v, int distance) {
    if (distance & 2) v = HALVES(v, 0x01);
    return distance & 1 ? (vec)X86(permute)(v, 5) : v;
}
static CYTHON_INLINE vec splat_lane(vec v, int k) {
    v = k & 2 ? HALVES(v, 0x11) : HALVES(v, 0x00); return k & 1 ? X86(permute)(v, 15) : X86(permute)(v, 0);
}
#else
#define literal splat
static CYTHON_INLINE vec swap_lanes(vec v, int distance) { return BY_LANE(PARTNER); }
static CYTHON_INLINE vec splat_lane(vec v, int k) { return splat(lane(v, k)); }
#endif
