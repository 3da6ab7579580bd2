/* Vector types of LANES lanes, and the small operations that differ between instruction sets. */
#ifndef AT
#define vec WIDE(floats)
#define ivec WIDE(ints)
#define svec WIDE(shorts)
#define isum WIDE(int_sums)
#define AT(pointer) (*(vec *)(pointer))
#define INTS_AT(pointer) (*(ivec *)(pointer))
#define COLUMNS (BLOCK / LANES)
#if defined(__clang__)
#define PICK(indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else /* GCC has that only from version 12 */
#define PICK(indices, a, b, ...) __builtin_shuffle(a, b, (indices){__VA_ARGS__})
#endif
#define SHUFFLE(...) PICK(ints_4, __VA_ARGS__) /* of two quads */
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
#endif

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int16_t svec __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
#if defined(__ARM_NEON)
typedef int32x4_t isum; /* with a cast in the loop, GCC copies every sum twice */
#else
typedef int32_t isum __attribute__((vector_size(4 * LANES)));
#endif

INLINE TARGET vec WIDE(least)(vec a, vec b) {
    ivec less = a < b;
    return (vec)((less & (ivec)a) | (~less & (ivec)b));
}

/* The four bytes at `place`, in every lane. */
INLINE TARGET ivec WIDE(broadcast)(const void *place) {
    int32_t bytes;
    memcpy(&bytes, place, sizeof bytes);
    return (ivec){0} + bytes;
}

/* LANES bytes as floats. It may read eight. */
INLINE TARGET vec WIDE(from_bytes)(const int8_t *p) {
#if LANES == 16
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)p)));
#elif LANES == 8
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)p)));
#elif defined(X86)
    __m128i bytes = _mm_loadl_epi64((const __m128i *)p), twice = _mm_unpacklo_epi8(bytes, bytes);
    return _mm_cvtepi32_ps(_mm_srai_epi32(_mm_unpacklo_epi16(twice, twice), 24));
#elif defined(__ARM_NEON)
    return (vec)vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vld1_s8(p)))));
#else
    return (vec){p[0], p[1], p[2], p[3]};
#endif
}

/* Each lane holds two 16-bit integers, and sums both their products. NEON keeps the two apart until the end. */
INLINE TARGET void WIDE(add_pairs)(isum sums[2], ivec a, ivec b) {
#if defined(__aarch64__)
    sums[0] = vmlal_s16(sums[0], vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    sums[1] = vmlal_high_s16(sums[1], (int16x8_t)a, (int16x8_t)b);
#elif defined(__ARM_NEON)
    sums[0] = vmlal_s16(sums[0], vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    sums[1] = vmlal_s16(sums[1], vget_high_s16((int16x8_t)a), vget_high_s16((int16x8_t)b));
#elif defined(X86)
    sums[0] += (isum)X86(madd_epi16, a, b);
#else
    sums[0] += (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

INLINE TARGET ivec WIDE(pair_sums)(const isum sums[2]) {
#if defined(__aarch64__)
    return (ivec)vpaddq_s32(sums[0], sums[1]);
#elif defined(__ARM_NEON)
    int32x4x2_t halves = vuzpq_s32(sums[0], sums[1]);
    return (ivec)(halves.val[0] + halves.val[1]);
#else
    return sums[0];
#endif
}

INLINE TARGET vec WIDE(pair_totals)(const isum sums[2]) { return __builtin_convertvector(WIDE(pair_sums)(sums), vec); }

/* Pairs up the 16-bit integers of a and b: in each 16 bytes, the first four, or with `later` the others. */
INLINE TARGET svec WIDE(zip)(svec a, svec b, int later) {
#if defined(X86)
    return (svec)(later ? X86(unpackhi_epi16, a, b) : X86(unpacklo_epi16, a, b));
#else
    return later ? PICK(svec, a, b, 4, 12, 5, 13, 6, 14, 7, 15) : PICK(svec, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
#endif
}

#if LANES == 4
/* to[column][row] = from[row][column], for BLOCK rows and a multiple of four columns. */
INLINE void transpose(const float *from, int stride, int columns, float *to) {
    for (int column = 0; column < columns; column += 4)
        UNROLL for (int row = 0; row < BLOCK; row += 4) {
            const float *p = from + row * stride + column;
            quad a = *(quad *)p, b = *(quad *)(p + stride), c = *(quad *)(p + 2 * stride), d = *(quad *)(p + 3 * stride);
            quad low_ab = SHUFFLE(a, b, 0, 4, 1, 5), high_ab = SHUFFLE(a, b, 2, 6, 3, 7);
            quad low_cd = SHUFFLE(c, d, 0, 4, 1, 5), high_cd = SHUFFLE(c, d, 2, 6, 3, 7);
            quad *q = (quad *)(to + column * BLOCK + row);
            q[0] = SHUFFLE(low_ab, low_cd, 0, 1, 4, 5);
            q[4] = SHUFFLE(low_ab, low_cd, 2, 3, 6, 7);
            q[8] = SHUFFLE(high_ab, high_cd, 0, 1, 4, 5);
            q[12] = SHUFFLE(high_ab, high_cd, 2, 3, 6, 7);
        }
}
#endif
