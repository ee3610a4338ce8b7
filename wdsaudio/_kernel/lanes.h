// Vectors of 32-bit lanes. This is the only file that knows an instruction set.
//
// The kernel gives each lane a job of its own, such as a FLAC frame or a block to transform. No arithmetic
// mixes lanes, so a result depends neither on its neighbours nor on the number of lanes.
#pragma once

#include <stdint.h>
#include <string.h>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernel needs a little-endian processor."
#endif

#if defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#if defined(__SSE2__) && !defined(__AVX2__)
#define SHIFTS_BY_LANE 0  // They work, but each takes several instructions.
#else
#define SHIFTS_BY_LANE 1
#endif

// For functions that are fast only where their arguments are constants.
#define INLINE static inline __attribute__((always_inline))
#define NOT_INLINE __attribute__((noinline))
#if defined(NOT_UNROLLED)  // Sanitizers would take minutes to compile the unrolled loops.
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define NOT_UNROLL _Pragma("GCC unroll 1")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, least, most) MIN(MAX(value, least), most)

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint64_t Longs __attribute__((vector_size(4 * LANES)));

// Picks from the lanes of two vectors, within each group of four.
#if LANES == 8
#define IN_QUAD(first, a, b, c, d) first + a + (a & 4), first + b + (b & 4), first + c + (c & 4), first + d + (d & 4)
#define IN_EACH_QUAD(a, b, c, d) IN_QUAD(0, a, b, c, d), IN_QUAD(4, a, b, c, d)
#else
#define IN_EACH_QUAD(a, b, c, d) a, b, c, d
#endif
#if defined(__clang__)
#define SHUFFLE(x, y, a, b, c, d) __builtin_shufflevector(x, y, IN_EACH_QUAD(a, b, c, d))
#else
#define SHUFFLE(x, y, a, b, c, d) __builtin_shuffle(x, y, (Words){IN_EACH_QUAD(a, b, c, d)})
#endif

// Not by memcpy, which gcc may split into halves.
typedef Words UnalignedWords __attribute__((aligned(1), may_alias));

INLINE Words load_words(const void *from) { return *(const UnalignedWords *)from; }

INLINE Floats load_floats(const float *from) { return (Floats)load_words(from); }

INLINE Ints load_shorts(const void *from) {
#if defined(__AVX2__)
    return (Ints)_mm256_cvtepi16_epi32(_mm_loadu_si128(from));
#else
    int16_t __attribute__((vector_size(2 * LANES))) shorts;
    memcpy(&shorts, from, sizeof shorts);
    return __builtin_convertvector(shorts, Ints);
#endif
}

INLINE void store_floats(float *to, Floats floats) { *(UnalignedWords *)to = (Words)floats; }

INLINE Floats to_floats(Ints ints) { return __builtin_convertvector(ints, Floats); }

INLINE void transpose_quads(Words rows[4]) {
    Words low_01 = SHUFFLE(rows[0], rows[1], 0, 4, 1, 5), high_01 = SHUFFLE(rows[0], rows[1], 2, 6, 3, 7);
    Words low_23 = SHUFFLE(rows[2], rows[3], 0, 4, 1, 5), high_23 = SHUFFLE(rows[2], rows[3], 2, 6, 3, 7);
    rows[0] = SHUFFLE(low_01, low_23, 0, 1, 4, 5);
    rows[1] = SHUFFLE(low_01, low_23, 2, 3, 6, 7);
    rows[2] = SHUFFLE(high_01, high_23, 0, 1, 4, 5);
    rows[3] = SHUFFLE(high_01, high_23, 2, 3, 6, 7);
}

// Four values from each lane's own array: quad[step][lane] = arrays[lane][at + step].
INLINE void load_quads(const void *const arrays[LANES], size_t at, Words quad[4]) {
    UNROLL for (int lane = 0; lane < 4; lane++) {
#if LANES == 8
        __m128i low = _mm_loadu_si128((const void *)((const uint32_t *)arrays[lane] + at));
        __m128i high = _mm_loadu_si128((const void *)((const uint32_t *)arrays[lane + 4] + at));
        quad[lane] = (Words)_mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1);
#else
        quad[lane] = load_words((const uint32_t *)arrays[lane] + at);
#endif
    }
    transpose_quads(quad);
}

// The reverse of load_quads. It overwrites `quad`.
INLINE void store_quads(void *const arrays[LANES], size_t at, Words quad[4]) {
    transpose_quads(quad);
    UNROLL for (int lane = 0; lane < 4; lane++) {
#if LANES == 8
        _mm_storeu_si128((void *)((uint32_t *)arrays[lane] + at), _mm256_castsi256_si128((__m256i)quad[lane]));
        _mm_storeu_si128((void *)((uint32_t *)arrays[lane + 4] + at), _mm256_extracti128_si256((__m256i)quad[lane], 1));
#else
        memcpy((uint32_t *)arrays[lane] + at, &quad[lane], sizeof(Words));
#endif
    }
}

#if !SHIFTS_BY_LANE
// SSE2 shifts all lanes by one count, so this shifts four times and keeps a lane of each.
#define SHIFT_EACH_LANE(shift, words, counts)                                                                    \
    SHUFFLE(SHUFFLE(SHIFT_ALL(shift, words, counts[0]), SHIFT_ALL(shift, words, counts[1]), 0, 0, 5, 5),         \
            SHUFFLE(SHIFT_ALL(shift, words, counts[2]), SHIFT_ALL(shift, words, counts[3]), 2, 2, 7, 7), 0, 2, 4, 6)
#define SHIFT_ALL(shift, words, count) (Words) shift((__m128i)words, _mm_cvtsi32_si128((int)count))
#endif

// These two shifts take any count, and give 0 from 32 on.
INLINE Words shift_left(Words words, Words counts) {
#if defined(__AVX2__)
    return (Words)_mm256_sllv_epi32((__m256i)words, (__m256i)counts);
#elif defined(__SSE2__)
    return SHIFT_EACH_LANE(_mm_sll_epi32, words, counts);
#else
    return words << (counts & 31) & (Words)(counts < 32);
#endif
}

INLINE Words shift_right(Words words, Words counts) {
#if defined(__AVX2__)
    return (Words)_mm256_srlv_epi32((__m256i)words, (__m256i)counts);
#elif defined(__SSE2__)
    return SHIFT_EACH_LANE(_mm_srl_epi32, words, counts);
#else
    return words >> (counts & 31) & (Words)(counts < 32);
#endif
}

// To the right, by less than 32.
INLINE Words shift_signed(Words words, Words counts) {
#if SHIFTS_BY_LANE
    return (Words)((Ints)words >> (Ints)counts);
#else
    return SHIFT_EACH_LANE(_mm_sra_epi32, words, counts);
#endif
}

INLINE Words larger(Words a, Words b) {
#if defined(__AVX2__)
    return (Words)_mm256_max_epu32((__m256i)a, (__m256i)b);
#elif defined(__aarch64__)
    return (Words)vmaxq_u32((uint32x4_t)a, (uint32x4_t)b);
#else
    return a ^ ((a ^ b) & (Words)(a < b));
#endif
}

// A lane as a pair of signed 16-bit values: the low one moves up, and the low half of `words` takes its place.
INLINE Words push_into_pairs(Words pairs, Words words) {
#if defined(__AVX2__)
    return (Words)_mm256_blend_epi16((__m256i)words, (__m256i)(pairs << 16), 0xAA);
#else
    return pairs << 16 | (words & 0xFFFF);
#endif
}

// The product of the low values plus that of the high ones.
INLINE Words multiply_pairs(Words a, Words b) {
#if defined(__AVX2__)
    return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return (Words)_mm_madd_epi16((__m128i)a, (__m128i)b);
#elif defined(__aarch64__)
    int16x8_t left = (int16x8_t)a, right = (int16x8_t)b;
    return (Words)vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right));
#else
    return (Words)(((Ints)(a << 16) >> 16) * ((Ints)(b << 16) >> 16)) + (Words)(((Ints)a >> 16) * ((Ints)b >> 16));
#endif
}

// A bit for each lane whose top bit is set.
INLINE unsigned top_bits(Words words) {
#if defined(__AVX2__)
    return (unsigned)_mm256_movemask_ps((__m256)words);
#elif defined(__SSE2__)
    return (unsigned)_mm_movemask_ps((__m128)words);
#else
    Words bits = words >> 31 << (Words){0, 1, 2, 3};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

// `yes` in the lanes where all bits of `mask` are set, and `no` in those where none is.
INLINE Words choose(Words mask, Words yes, Words no) {
#if defined(__AVX2__)
    return (Words)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
#else
    return (yes & mask) | (no & ~mask);
#endif
}

// The word that begins `scale` times each lane's index into the bytes. AVX2 has an instruction for this, but many
// processors take several times as long for it as for eight loads.
INLINE Words gather(const void *bytes, Words indexes, size_t scale) {
    uint32_t words[LANES];
#if defined(__AVX2__)
    __asm__("" : "+m"(indexes));  // Loads fetch the indexes faster than extractions would.
#endif
    UNROLL for (int lane = 0; lane < LANES; lane++)
        memcpy(&words[lane], (const uint8_t *)bytes + scale * ((const uint32_t *)&indexes)[lane], 4);
#if defined(__AVX2__)
#define PAIR(at) _mm256_blend_epi32(_mm256_set1_epi32((int)words[at]), _mm256_set1_epi32((int)words[at + 1]), 0xAA)
#define QUAD(at) _mm256_blend_epi32(PAIR(at), PAIR(at + 2), 0xCC)
    return (Words)_mm256_blend_epi32(QUAD(0), QUAD(4), 0xF0);
#undef PAIR
#undef QUAD
#else
    return (Words){words[0], words[1], words[2], words[3]};
#endif
}

// By the lowest four bits of each index.
INLINE Floats look_up(const float table[16], Words indexes) {
#if defined(__AVX2__)
    __m256 low = _mm256_permutevar8x32_ps(load_floats(table), (__m256i)indexes);
    __m256 high = _mm256_permutevar8x32_ps(load_floats(table + 8), (__m256i)indexes);
    return _mm256_blendv_ps(low, high, (__m256)(indexes << 28));
#else
    return (Floats)gather(table, indexes & 15, 4);
#endif
}

INLINE Words swap_bytes(Words words) {
#if defined(__AVX2__)
    Words order = 0x00010203 + 0x04040404 * (Words){0, 1, 2, 3, 0, 1, 2, 3};
    return (Words)_mm256_shuffle_epi8((__m256i)words, (__m256i)order);
#elif defined(__aarch64__)
    return (Words)vrev32q_u8((uint8x16_t)words);
#else
    words = words << 16 | words >> 16;
    return (words & 0x00FF00FF) << 8 | (words >> 8 & 0x00FF00FF);
#endif
}

// For jobs that follow each other in time: each lane gets the value of the one below, and the lowest gets `*carry`,
// which then keeps the highest for the next vector.
INLINE Floats delayed(Floats values, float *carry) {
#if defined(__AVX2__)
    Floats turned = _mm256_permutevar8x32_ps(values, _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6));
    Floats result = _mm256_blend_ps(turned, _mm256_broadcast_ss(carry), 1);
#else
    Floats turned = (Floats)SHUFFLE((Words)values, (Words)values, 3, 0, 1, 2), result = turned;
    result[0] = *carry;
#endif
    *carry = turned[0];
    return result;
}

// The full products of the low 32 bits of each 64.
INLINE Longs multiply_low_halves(Longs a, Longs b) {
#if defined(__AVX2__)
    return (Longs)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return (Longs)_mm_mul_epu32((__m128i)a, (__m128i)b);
#else
    typedef uint32_t Halves __attribute__((vector_size(2 * LANES)));
    return __builtin_convertvector(__builtin_convertvector(a, Halves), Longs) *
           __builtin_convertvector(__builtin_convertvector(b, Halves), Longs);
#endif
}

// Stores to an aligned address past the cache, which spares reading memory that is about to be replaced.
// Call end_streaming before another thread may look.
INLINE void stream_floats(float *to, Floats floats) {
#if defined(__AVX2__)
    // Skylake and Cascade Lake servers, which these features single out, write faster to lines that they fetch ahead.
    if (__builtin_cpu_supports("avx512f") && !__builtin_cpu_supports("avx512vbmi")) {
        __builtin_prefetch((const void *)((uintptr_t)to + 2048), 1);
        store_floats(to, floats);
    } else
        _mm256_stream_ps(to, (__m256)floats);
#elif defined(__SSE2__)
    _mm_stream_ps(to, (__m128)floats);
#else
    store_floats(to, floats);
#endif
}

INLINE void end_streaming(void) {
#if defined(__SSE2__)
    _mm_sfence();
#endif
}

// Stops the compiler from regrouping a sum across this point.
INLINE void keep_order(Words *sum) {
#if defined(__SSE2__)
    __asm__("" : "+x"(*sum));
#else
    (void)sum;
#endif
}
