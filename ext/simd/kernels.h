/* The vector kernels, written once with GCC/Clang vector extensions. This file includes itself once for each
 * width; simd.pyx picks a table at run time. Matrices are row-major float32, and need no alignment. */
#ifndef LANES
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

#define BLOCK 16    /* Gaussians scored together; matrix widths are multiples of it */
#define BATCH 4     /* frames scored together */
#define MAX_DIMS 64 /* features per frame */
#define FFT_SIZE 512

/* A block of Gaussians is a [1 + 2 dims][BLOCK] matrix: costs are [1, x, x^2] times it. The search reads a short
 * block, [2 + dims][BLOCK]: the constants, the scales, and for each dimension the other two weights as 16-bit integers.
 * That is half the memory, and x86 multiplies and adds such a pair at once. */
#define TYPICAL 8.0f /* x^2 is divided by it, so that the two of a pair are about as large */
typedef struct {
    int16_t pairs[BATCH][MAX_DIMS][2];
    float scales[BATCH];
} ShortMoments;

typedef struct {
    const char *name;
    void (*spectrum)(const float *samples, int length, const float *window, const float *twiddles, float *power);
    void (*product)(const float *x, int stride, int rows, const float *matrix, int depth, int width, float *out);
    void (*product_int8)(const int16_t *values, const int *places, int count, const int8_t *matrix, int width, float *out);
    void (*log)(float *values, int count);
    void (*exp)(float *values, int count);
    void (*gaussians)(const float *moments, const float *block, int dims, float *costs);
    void (*shorten)(const float *block, int dims, float *shortened);
    void (*best_gaussian)(const ShortMoments *moments, const float *blocks, int count, int dims, float *best);
    void (*widen)(const float *moments, const float *uncertainty, const float *block, int dims, float *costs);
    void (*fold)(const int8_t *means, const int8_t *deviations, const float *weight_costs, const uint8_t *classes,
                 const float *table, int dims, float *block);
    void (*accumulate)(const float *moments, const float *posteriors, int dims, float *sums);
} Kernels;

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define PASTE(name, lanes) name##_##lanes
#define EXPAND(name, lanes) PASTE(name, lanes)
#define WIDE(name) EXPAND(name, LANES)
#define AT(pointer) (*(vec *)(pointer))
#define vec WIDE(floats)
#define ivec WIDE(ints)
#define svec WIDE(shorts)
#define INTS_AT(pointer) (*(ivec *)(pointer))

/* to[column][row] = from[row][column], for BLOCK rows and a multiple of four columns. */
INLINE void transpose(const float *from, int stride, int columns, float *to) {
    for (int column = 0; column < columns; column += 4)
        UNROLL for (int row = 0; row < BLOCK; row += 4) {
            const float *p = from + row * stride + column;
            quad a = *(quad *)p, b = *(quad *)(p + stride), c = *(quad *)(p + 2 * stride), d = *(quad *)(p + 3 * stride);
            quad low_ab = __builtin_shufflevector(a, b, 0, 4, 1, 5), high_ab = __builtin_shufflevector(a, b, 2, 6, 3, 7);
            quad low_cd = __builtin_shufflevector(c, d, 0, 4, 1, 5), high_cd = __builtin_shufflevector(c, d, 2, 6, 3, 7);
            quad *q = (quad *)(to + column * BLOCK + row);
            q[0] = __builtin_shufflevector(low_ab, low_cd, 0, 1, 4, 5);
            q[4] = __builtin_shufflevector(low_ab, low_cd, 2, 3, 6, 7);
            q[8] = __builtin_shufflevector(high_ab, high_cd, 0, 1, 4, 5);
            q[12] = __builtin_shufflevector(high_ab, high_cd, 2, 3, 6, 7);
        }
}

#define LANES 4
#define TARGET
#if defined(__x86_64__)
#define NAME "sse"
INLINE quad bytes_to_quad(const int8_t *p) {
    __m128i v = _mm_loadu_si32(p);
    v = _mm_unpacklo_epi8(v, v);
    return _mm_cvtepi32_ps(_mm_srai_epi32(_mm_unpacklo_epi16(v, v), 24));
}
#define FROM_BYTES bytes_to_quad
#define X86(name, a, b) _mm_##name((__m128i)(a), (__m128i)(b))
#elif defined(__aarch64__)
#define NAME "neon"
#define FROM_BYTES(p) vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vld1_s8(p)))))
#else
#define NAME "portable"
#define FROM_BYTES(p) (quad){(p)[0], (p)[1], (p)[2], (p)[3]}
#endif
#include "kernels.h"

#if defined(__x86_64__)
#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#define NAME "avx2"
#define FROM_BYTES(p) _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)(p))))
#define X86(name, a, b) _mm256_##name((__m256i)(a), (__m256i)(b))
#include "kernels.h"
#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx2,fma")))
#define NAME "avx512"
#define FROM_BYTES(p) _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)(p))))
#define X86(name, a, b) _mm512_##name((__m512i)(a), (__m512i)(b))
#include "kernels.h"
#endif

/* The widest kernels that this CPU runs, of at most `lanes` lanes. */
static inline const Kernels *widest_kernels(int lanes) {
#if defined(__x86_64__)
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (lanes >= 16 && avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq"))
        return &kernels_16;
    if (lanes >= 8 && avx2) return &kernels_8;
#endif
    return &kernels_4;
}

#else /* the kernels at one width */
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int16_t svec __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
#define COLUMNS (BLOCK / LANES)

INLINE TARGET vec WIDE(least)(vec a, vec b) {
    ivec less = a < b;
    return (vec)((less & (ivec)a) | (~less & (ivec)b));
}

INLINE TARGET ivec WIDE(pair_at)(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return (ivec){0} + both;
}

#if defined(__aarch64__)
#define isum int32x4_t /* with a cast in the loop, GCC copies every sum twice */
#else
#define isum ivec
#endif

/* Each lane holds two 16-bit integers, and sums both their products. NEON keeps the two apart until the end. */
INLINE TARGET void WIDE(add_pairs)(isum sums[2], ivec a, ivec b) {
#if defined(__aarch64__)
    sums[0] = vmlal_s16(sums[0], vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    sums[1] = vmlal_high_s16(sums[1], (int16x8_t)a, (int16x8_t)b);
#elif defined(X86)
    sums[0] += (ivec)X86(madd_epi16, a, b);
#else
    sums[0] += (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

/* Pairs up the 16-bit integers of a and b: in each 16 bytes, the first four, or with `later` the others. */
INLINE TARGET svec WIDE(zip)(svec a, svec b, int later) {
#if defined(X86)
    return (svec)(later ? X86(unpackhi_epi16, a, b) : X86(unpacklo_epi16, a, b));
#else
    return later ? __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15)
                 : __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
#endif
}

INLINE TARGET vec WIDE(pair_totals)(const isum sums[2]) {
#if defined(__aarch64__)
    return (vec)vcvtq_f32_s32(vpaddq_s32(sums[0], sums[1]));
#else
    return __builtin_convertvector(sums[0], vec);
#endif
}

/* For positive normal x: split off the exponent, then the atanh series on [sqrt(1/2), sqrt(2)). */
INLINE TARGET vec WIDE(log_of)(vec x) {
    ivec exponent = ((ivec)x - 0x3f3504f3) >> 23;
    vec m = (vec)((ivec)x - exponent * (1 << 23)), s = (m - 1) / (m + 1), t = s * s;
    return __builtin_convertvector(exponent, vec) * 0.69314718f + s * (2 + t * (0.6666667f + t * (0.4f + t * 0.2957f)));
}

static TARGET void WIDE(log)(float *values, int count) {
    for (int i = 0; i < count; i += LANES) AT(values + i) = WIDE(log_of)(AT(values + i));
}

/* Arguments are clipped to +-60, so results are never denormal or infinite. */
static TARGET void WIDE(exp)(float *values, int count) {
    for (int i = 0; i < count; i += LANES) {
        vec limit = (vec){0} + 60, x = -WIDE(least)(-WIDE(least)(AT(values + i), limit), limit);
        ivec power = __builtin_convertvector(x * 1.44269504f + 127.5f, ivec);
        vec r = x - __builtin_convertvector(power - 127, vec) * 0.69314718f;
        AT(values + i) = (vec)(power << 23) * (1 + r * (1 + r * (0.5f + r * (0.166666f + r * (0.0419f + r * 0.00837f)))));
    }
}

/* In place, a 16-point FFT down each column of two 16 x 16 matrices. */
INLINE TARGET void WIDE(fft16)(float *real, float *imaginary) {
    static const float cosine[8] = {1, .92387953f, .70710678f, .38268343f, 0, -.38268343f, -.70710678f, -.92387953f};
    static const int reversed[16] = {0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15};
    for (int column = 0; column < 16; column += LANES) {
        vec re[16], im[16];
        UNROLL for (int i = 0; i < 16; i++)
            re[i] = AT(real + 16 * reversed[i] + column), im[i] = AT(imaginary + 16 * reversed[i] + column);
        UNROLL for (int stage = 0; stage < 4; stage++)
            UNROLL for (int pair = 0; pair < 8; pair++) {
                int half = 1 << stage, j = pair % half, a = 2 * pair - j, b = a + half, k = j * 8 / half;
                float c = cosine[k], s = cosine[k < 4 ? 4 - k : k - 4];
                vec r = re[b] * c + im[b] * s, i = im[b] * c - re[b] * s;
                if (k == 0) r = re[b], i = im[b];
                if (k == 4) r = im[b], i = -re[b];
                re[b] = re[a] - r, im[b] = im[a] - i, re[a] += r, im[a] += i;
            }
        UNROLL for (int i = 0; i < 16; i++) AT(real + 16 * i + column) = re[i], AT(imaginary + 16 * i + column) = im[i];
    }
}

/* Power of bins 0..255 after DC removal, pre-emphasis and the window. samples[-1] must repeat samples[0], `length`
 * is a multiple of 16, and `twiddles` is four rows of 256: cos, sin of 2 pi row column / 256; cos, sin of pi k / 256. */
static TARGET void WIDE(spectrum)(const float *restrict samples, int length, const float *restrict window,
                                  const float *restrict twiddles, float *restrict power) {
    float a[2][256] __attribute__((aligned(64))), b[2][272] __attribute__((aligned(64))), mean = 0;
    vec sum = {0};
    for (int i = 0; i < length; i += LANES) sum += AT(samples + i);
    UNROLL for (int i = 0; i < LANES; i++) mean += sum[i];
    mean *= 0.03f / length;
    memset(b, 0, sizeof b);
    for (int i = 0; i < length; i += LANES)
        AT(&a[0][0] + i) = (AT(samples + i) - 0.97f * AT(samples + i - 1) - mean) * AT(window + i);
    const float *shaped = (const float *)a;
    for (long i = 0; i < length / 2; i++) b[0][i] = shaped[2 * i], b[1][i] = shaped[2 * i + 1];
    WIDE(fft16)(b[0], b[1]);
    for (int i = 0; i < 256; i += LANES) {
        vec re = AT(b[0] + i), im = AT(b[1] + i), c = AT(twiddles + i), s = AT(twiddles + 256 + i);
        AT(a[0] + i) = re * c + im * s, AT(a[1] + i) = im * c - re * s;
    }
    transpose(a[0], 16, 16, b[0]), transpose(a[1], 16, 16, b[1]);
    WIDE(fft16)(b[0], b[1]);
    b[0][256] = b[0][0], b[1][256] = b[1][0];
    for (long k = 0; k < 256; k++) { /* untangle the even and the odd samples' spectra */
        float odd_re = b[1][k] + b[1][256 - k], odd_im = b[0][256 - k] - b[0][k], c = twiddles[512 + k], s = twiddles[768 + k];
        float re = b[0][k] + b[0][256 - k] + odd_re * c + odd_im * s, im = b[1][k] - b[1][256 - k] + odd_im * c - odd_re * s;
        power[k] = 0.25f * (re * re + im * im);
    }
}

/* sums[row] += x[row] times BLOCK columns of the matrix. Each shape keeps enough independent sums to hide latency. */
INLINE TARGET void WIDE(tile)(const float *x, int stride, const float *matrix, int depth, int width,
                              vec sums[BATCH][COLUMNS]) {
    int k = 0;
#if defined(__aarch64__) /* one load serves four multiply-adds by lane, into 16 of the 32 registers */
    for (; k + 4 <= depth; k += 4) {
        vec xs[BATCH];
        UNROLL for (int row = 0; row < BATCH; row++) xs[row] = AT(x + row * stride + k);
        UNROLL for (int j = 0; j < 4; j++)
            UNROLL for (int c = 0; c < COLUMNS; c++) {
                vec m = AT(matrix + (k + j) * width + c * LANES);
                UNROLL for (int row = 0; row < BATCH; row++) sums[row][c] += m * xs[row][j];
            }
    }
#elif LANES == 16
    vec odd[BATCH] = {{0}};
    for (; k + 2 <= depth; k += 2)
        UNROLL for (int row = 0; row < BATCH; row++) {
            sums[row][0] += AT(matrix + k * width) * x[row * stride + k];
            odd[row] += AT(matrix + (k + 1) * width) * x[row * stride + k + 1];
        }
    UNROLL for (int row = 0; row < BATCH; row++) sums[row][0] += odd[row];
#endif
    enum { PAIR = COLUMNS > 1 ? 2 : 1 };
    UNROLL for (int first = 0; first < COLUMNS; first += PAIR)
        for (long j = k; j < depth; j++)
            UNROLL for (int row = 0; row < BATCH; row++)
                UNROLL for (int c = first; c < first + PAIR; c++)
                    sums[row][c] += AT(matrix + j * width + c * LANES) * x[row * stride + j];
}

/* out[rows][width] = x[rows][depth] times matrix[depth][width]; rows of x lie `stride` apart. */
static TARGET void WIDE(product)(const float *x, int stride, int rows, const float *matrix, int depth, int width,
                                 float *out) {
    for (; rows >= BATCH; rows -= BATCH, x += BATCH * stride, out += BATCH * width)
        for (int column = 0; column < width; column += BLOCK) {
            vec sums[BATCH][COLUMNS] = {{{0}}};
            WIDE(tile)(x, stride, matrix + column, depth, width, sums);
            UNROLL for (int row = 0; row < BATCH; row++)
                UNROLL for (int c = 0; c < COLUMNS; c++) AT(out + row * width + column + c * LANES) = sums[row][c];
        }
    enum { WAYS = LANES == 4 ? 2 : 4 };
    for (; rows; rows--, x += stride, out += width)
        for (int column = 0; column < width; column += BLOCK) {
            vec sums[WAYS][COLUMNS] = {{{0}}};
            long k = 0;
            for (; k + WAYS <= depth; k += WAYS)
                UNROLL for (int way = 0; way < WAYS; way++)
                    UNROLL for (int c = 0; c < COLUMNS; c++)
                        sums[way][c] += AT(matrix + (k + way) * width + column + c * LANES) * x[k + way];
            for (; k < depth; k++)
                UNROLL for (int c = 0; c < COLUMNS; c++) sums[0][c] += AT(matrix + k * width + column + c * LANES) * x[k];
            UNROLL for (int c = 0; c < COLUMNS; c++) {
                UNROLL for (int way = 1; way < WAYS; way++) sums[0][c] += sums[way][c];
                AT(out + column + c * LANES) = sums[0][c];
            }
        }
}

/* out[width] = the sum of values[i] times matrix[places[i]], for an even count and a width that is a multiple
 * of 128. The rows go in pairs, and each 16 bits of a row hold two columns. */
static TARGET void WIDE(product_int8)(const int16_t *values, const int *places, int count, const int8_t *matrix, int width,
                                      float *out) {
    for (int column = 0; column < width; column += 8 * LANES) {
        isum sums[4][2][2] = {{{{0}}}};
        for (long i = 0; i < count; i += 2) {
            const svec *a = (const svec *)(matrix + (long)places[i] * width + column);
            const svec *b = (const svec *)(matrix + (long)places[i + 1] * width + column);
            UNROLL for (int part = 0; part < 4; part++) {
                svec both = WIDE(zip)(a[part / 2], b[part / 2], part % 2);
                WIDE(add_pairs)(sums[part][0], (ivec)(both << 8 >> 8), WIDE(pair_at)(values + i));
                WIDE(add_pairs)(sums[part][1], (ivec)(both >> 8), WIDE(pair_at)(values + i));
            }
        }
        UNROLL for (int part = 0; part < 4; part++) {
            vec totals[2] = {WIDE(pair_totals)(sums[part][0]), WIDE(pair_totals)(sums[part][1])};
            UNROLL for (int q = 0; q < LANES / 4; q++) {
                quad even = ((quad *)&totals[0])[q], odd = ((quad *)&totals[1])[q];
                quad *to = (quad *)(out + column + part / 2 * 4 * LANES + 16 * q + part % 2 * 8);
                to[0] = __builtin_shufflevector(even, odd, 0, 4, 1, 5), to[1] = __builtin_shufflevector(even, odd, 2, 6, 3, 7);
            }
        }
    }
}

/* costs[BATCH][BLOCK] of one block; moments[BATCH][2 MAX_DIMS] holds x, then x^2 straight after it. */
static TARGET void WIDE(gaussians)(const float *moments, const float *block, int dims, float *costs) {
    vec sums[BATCH][COLUMNS];
    UNROLL for (int row = 0; row < BATCH; row++)
        UNROLL for (int c = 0; c < COLUMNS; c++) sums[row][c] = AT(block + c * LANES);
    WIDE(tile)(moments, 2 * MAX_DIMS, block + BLOCK, 2 * dims, BLOCK, sums);
    memcpy(costs, sums, sizeof sums);
}

/* The sizes of a Gaussian's integers add up to less than 2^15, so no sum of products can overflow. */
static TARGET void WIDE(shorten)(const float *restrict block, int dims, float *restrict shortened) {
    const float *linear = block + BLOCK, *square = linear + dims * BLOCK;
    for (int c = 0; c < BLOCK; c += LANES) {
        vec sizes[2] = {{0}};
        for (int d = 0; d < dims; d++)
            sizes[0] += (vec)(INTS_AT(linear + d * BLOCK + c) & 0x7fffffff), sizes[1] += AT(square + d * BLOCK + c);
        vec gain = 32600 / (sizes[0] + TYPICAL * sizes[1]);
        AT(shortened + c) = AT(block + c), AT(shortened + BLOCK + c) = 1 / gain;
        for (int d = 0; d < dims; d++) { /* adding 1.5 * 2^23 leaves a rounded integer in the low bits */
            ivec low = (ivec)(AT(linear + d * BLOCK + c) * gain + 12582912.0f) & 0xffff;
            ivec high = (ivec)(AT(square + d * BLOCK + c) * (TYPICAL * gain) + 12582912.0f) & 0xffff;
            INTS_AT(shortened + (2 + d) * BLOCK + c) = low | high << 16;
        }
    }
}

/* best[BATCH]: the least cost in `count` short blocks. */
static TARGET void WIDE(best_gaussian)(const ShortMoments *moments, const float *blocks, int count, int dims, float *best) {
    enum { PAIR = COLUMNS > 1 ? 2 : 1 };
    vec lowest[BATCH];
    UNROLL for (int row = 0; row < BATCH; row++) lowest[row] = (vec){0} + 1e30f;
    for (; count; count--, blocks += (2 + dims) * BLOCK)
        for (const float *first = blocks; first < blocks + BLOCK; first += PAIR * LANES) {
            isum sums[BATCH][PAIR][2] = {{{{0}}}};
            for (long d = 0; d < dims; d++)
                UNROLL for (int row = 0; row < BATCH; row++)
                    UNROLL for (int c = 0; c < PAIR; c++)
                        WIDE(add_pairs)(sums[row][c], INTS_AT(first + (2 + d) * BLOCK + c * LANES),
                                        WIDE(pair_at)(moments->pairs[row][d]));
            UNROLL for (int row = 0; row < BATCH; row++)
                UNROLL for (int c = 0; c < PAIR; c++) {
                    vec sum = WIDE(pair_totals)(sums[row][c]) * moments->scales[row];
                    lowest[row] = WIDE(least)(lowest[row], AT(first + c * LANES) + AT(first + BLOCK + c * LANES) * sum);
                }
        }
    UNROLL for (int row = 0; row < BATCH; row++) {
        quad parts[LANES / 4];
        memcpy(parts, &lowest[row], sizeof parts);
        UNROLL for (int i = 1; i < LANES / 4; i++) parts[0] = least_4(parts[0], parts[i]);
        parts[0] = least_4(parts[0], __builtin_shufflevector(parts[0], parts[0], 2, 3, 0, 1));
        best[row] = parts[0][0] < parts[0][1] ? parts[0][0] : parts[0][1];
    }
}

/* Corrects costs[BATCH][BLOCK] for uncertainty[BATCH][MAX_DIMS] added to every variance. */
static TARGET void WIDE(widen)(const float *moments, const float *uncertainty, const float *block, int dims, float *costs) {
    for (int row = 0; row < BATCH; row++)
        for (int c = 0; c < BLOCK; c += LANES) {
            vec change = {0}, growth = change + 1;
            for (int d = 0; d < dims; d++) {
                vec precision = 2 * AT(block + (1 + dims + d) * BLOCK + c), ratio = 1 + precision * uncertainty[row * MAX_DIMS + d];
                vec slope = precision * moments[row * 2 * MAX_DIMS + d] + AT(block + (1 + d) * BLOCK + c);
                change -= slope * slope * uncertainty[row * MAX_DIMS + d] / ratio, growth *= ratio;
                if (d % 8 == 7 || d == dims - 1) change += WIDE(log_of)(growth), growth = (vec){0} + 1;
            }
            AT(costs + row * BLOCK + c) += 0.5f * change;
        }
}

/* Unpacks BLOCK Gaussians of [BLOCK][dims] bytes into a block. A class has five rows of MAX_DIMS in `table`:
 * with s = (byte + 128)^2, mean = byte t0 + t1 and variance = max(s t2 + t3, s t4): dequantised and compensated. */
static TARGET void WIDE(fold)(const int8_t *restrict means, const int8_t *restrict deviations, const float *weight_costs,
                              const uint8_t *classes, const float *restrict table, int dims, float *restrict block) {
    float by_gaussian[2][BLOCK][MAX_DIMS] __attribute__((aligned(64))), by_dim[2][MAX_DIMS][BLOCK] __attribute__((aligned(64)));
    int8_t bytes[2][(BLOCK + 1) * MAX_DIMS]; /* a copy with room after it, so the last vector may overrun */
    memcpy(bytes[0], means, BLOCK * dims), memset(bytes[0] + BLOCK * dims, 0, BLOCK);
    memcpy(bytes[1], deviations, BLOCK * dims), memset(bytes[1] + BLOCK * dims, 0, BLOCK);
    for (int g = 0; g < BLOCK; g++)
        for (int d = 0; d < dims; d += LANES) {
            const float *t = table + classes[g] * 5 * MAX_DIMS + d;
            vec square = (vec)FROM_BYTES(bytes[1] + g * dims + d) + 128;
            square *= square;
            AT(by_gaussian[0][g] + d) = (vec)FROM_BYTES(bytes[0] + g * dims + d) * AT(t) + AT(t + MAX_DIMS);
            AT(by_gaussian[1][g] + d) =
                -WIDE(least)(-(square * AT(t + 2 * MAX_DIMS) + AT(t + 3 * MAX_DIMS)), -square * AT(t + 4 * MAX_DIMS));
        }
    transpose(by_gaussian[0][0], MAX_DIMS, dims, by_dim[0][0]), transpose(by_gaussian[1][0], MAX_DIMS, dims, by_dim[1][0]);
    for (int c = 0; c < BLOCK; c += LANES) {
        vec constant = AT(weight_costs + c) + 0.91893853f * dims, volume = (vec){0} + 1;
        for (int d = 0; d < dims; d++) {
            vec mean = AT(by_dim[0][d] + c), variance = AT(by_dim[1][d] + c), half_precision = 0.5f / variance;
            AT(block + (1 + d) * BLOCK + c) = -2 * half_precision * mean;
            AT(block + (1 + dims + d) * BLOCK + c) = half_precision;
            constant += half_precision * mean * mean, volume *= variance;
            if (d % 8 == 7 || d == dims - 1) constant += 0.5f * WIDE(log_of)(volume), volume = (vec){0} + 1;
        }
        AT(block + c) = constant;
    }
}

/* sums[1 + 2 dims][BLOCK] += [1, x, x^2] weighted by posteriors[BATCH][BLOCK]. */
static TARGET void WIDE(accumulate)(const float *moments, const float *posteriors, int dims, float *sums) {
    for (int c = 0; c < BLOCK; c += LANES) {
        vec g[BATCH];
        UNROLL for (int row = 0; row < BATCH; row++) g[row] = AT(posteriors + row * BLOCK + c), AT(sums + c) += g[row];
        for (int k = 0; k < 2 * dims; k++) {
            vec sum = AT(sums + (1 + k) * BLOCK + c);
            UNROLL for (int row = 0; row < BATCH; row++) sum += g[row] * moments[row * 2 * MAX_DIMS + k];
            AT(sums + (1 + k) * BLOCK + c) = sum;
        }
    }
}

static const Kernels WIDE(kernels) = {
    NAME, WIDE(spectrum), WIDE(product), WIDE(product_int8), WIDE(log), WIDE(exp), WIDE(gaussians), WIDE(shorten),
    WIDE(best_gaussian), WIDE(widen), WIDE(fold), WIDE(accumulate)};
#undef X86
#undef COLUMNS
#undef FROM_BYTES
#undef NAME
#undef TARGET
#undef LANES
#endif
