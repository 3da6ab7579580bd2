/* The table of vector kernels, and the choice of one for this CPU. The kernels are written once, with GCC/Clang
 * vector extensions, and width.h compiles them at each width. Matrices are row-major float32, and need no alignment. */
#ifndef RTASR_KERNELS_H
#define RTASR_KERNELS_H
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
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

/* A dense layer's weights are bytes, [width / BLOCK][depth / 4][BLOCK][4], with WEIGHT_OFFSET added to each. */
#define MAX_INPUTS 1024
#define DEPTH_STEP 8
#if defined(__ARM_NEON)
#define WEIGHT_OFFSET 0
#else
#define WEIGHT_OFFSET 128 /* x86 multiplies unsigned bytes by signed ones */
#endif
typedef struct {
    int inputs, depth, width; /* the last two are padded, to DEPTH_STEP and to BLOCK */
    const uint8_t *weights;
    const float *scales, *biases;
} DenseLayer;

typedef struct {
    const char *name;
    void (*spectrum)(const float *samples, int length, const float *window, const float *twiddles, float *power);
    void (*product)(const float *x, int stride, int rows, const float *matrix, int depth, int width, float *out);
    float (*dot)(const float *a, const float *b, int count);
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
    void (*dense)(const DenseLayer *layer, const float *x, int x_stride, int rows, float *out, int out_stride, int relu,
                  int add);
} Kernels;

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define PASTE(name, suffix) name##_##suffix
#define EXPAND(name, suffix) PASTE(name, suffix)
#define WIDE(name) EXPAND(name, LANES)

/* Each width gives its LANES, NAME and TARGET, and DOT_TARGET if only some of its CPUs can multiply bytes and add them. */
#define LANES 4
#define TARGET
#if defined(__x86_64__)
#define NAME "sse"
#define X86(name, a, b) _mm_##name((__m128i)(a), (__m128i)(b))
#elif defined(__ARM_NEON)
#define NAME "neon"
#else
#define NAME "portable"
#endif
#if defined(__x86_64__)
#define DOT_TARGET __attribute__((target("ssse3")))
#elif defined(__aarch64__) && defined(__clang__)
#define DOT_TARGET __attribute__((target("dotprod")))
#elif defined(__aarch64__)
#define DOT_TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#include "width.h"

#if defined(__x86_64__)
#define LANES 8
#define NAME "avx2"
#define TARGET __attribute__((target("avx2,fma")))
#define X86(name, a, b) _mm256_##name((__m256i)(a), (__m256i)(b))
#include "width.h"

#define LANES 16
#define NAME "avx512"
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx2,fma")))
#define DOT_TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx512vnni,avx2,fma")))
#define X86(name, a, b) _mm512_##name((__m512i)(a), (__m512i)(b))
#include "width.h"
#endif

/* The widest kernels that this CPU runs, of at most `lanes` lanes, and with dot products only if `dot`. */
static inline const Kernels *widest_kernels(int lanes, int dot) {
#if defined(__x86_64__)
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (lanes >= 16 && avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq"))
        return dot && __builtin_cpu_supports("avx512vnni") ? &dot_kernels_16 : &kernels_16;
    if (lanes >= 8 && avx2) return &kernels_8;
    if (dot && __builtin_cpu_supports("ssse3")) return &dot_kernels_4;
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
    if (dot) return &dot_kernels_4;
#elif defined(__aarch64__) && defined(HWCAP_ASIMDDP)
    if (dot && getauxval(AT_HWCAP) & HWCAP_ASIMDDP) return &dot_kernels_4;
#endif
    return &kernels_4;
}
#endif
