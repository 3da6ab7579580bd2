/* A dense layer over many rows, on 8-bit integers. Each row of x is rounded to q = x / step, and
 *     out[row][j] = step[row] scales[j] sum_k q[row][k] weights[k][j] + biases[j].
 * The sums are exact, and the same on every instruction set. DOT says whether to use dot-product instructions. */
#define DENSE(name) WIDE(EXPAND(name, DOT))
#ifndef TILE_ROWS
#define TILE_ROWS 32 /* quantised at a time, so that they and a block of weights stay in the first cache */

INLINE int32_t larger_size(int32_t bits, float value) { /* sizes compare as their bits do, which vectorises */
    int32_t size;
    memcpy(&size, &value, sizeof size);
    size &= 0x7fffffff;
    return size > bits ? size : bits;
}

/* Fills q[depth], gives the sum of it, and returns the step. AVX2 adds two neighbouring products in 16 bits, with
 * saturation, so the step also holds each pair's sum within 128: 255 * 128 < 2^15. That costs about half a bit. */
INLINE float quantise(const float *restrict x, int inputs, int depth, int8_t *restrict q, int32_t *total) {
    int32_t bits = larger_size(larger_size(0, 1e-20f), x[inputs - 1]), sum = 0;
    for (long i = 0; i < inputs / 2; i++)
        bits = larger_size(larger_size(larger_size(bits, x[2 * i]), x[2 * i + 1]), x[2 * i] + x[2 * i + 1]);
    float largest;
    memcpy(&largest, &bits, sizeof largest);
    float gain = 127 * 65536 / largest;
    for (long i = 0; i < inputs; i++) { /* rounded in fixed point, where a fused multiply-add can change nothing */
        int32_t rounded = ((int32_t)(x[i] * gain) + 32768) >> 16;
        q[i] = rounded, sum += rounded;
    }
    for (long i = inputs; i < depth; i++) q[i] = 0;
    *total = sum;
    return largest / 127;
}
#endif

/* ROWS rows of SPAN vectors are summed at once: as many as the registers hold. Plain NEON takes two for each sum. */
#if defined(__ARM_NEON) && !DOT
#define ROWS 2
#else
#define ROWS 4
#endif
#if LANES == 16 || defined(__aarch64__)
#define SPAN 4
#else
#define SPAN 2
#endif

/* Each lane of sums gains the dot product of its four weights with q[0..3], and on NEON of the next four with q[4..7]. */
INLINE TARGET void DENSE(add_quads)(isum sums[2], const uint8_t *weights, const int8_t *q) {
#if defined(__ARM_NEON)
    int8x16_t first = vld1q_s8((const int8_t *)weights), second = vld1q_s8((const int8_t *)weights + 4 * BLOCK);
#if DOT /* in assembly, as Clang before 16 hides the intrinsic from a build for plain ARMv8 */
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums[0]) : "w"(first), "w"(vld1_s8(q)));
    __asm__("sdot %0.4s, %1.16b, %2.4b[1]" : "+w"(sums[0]) : "w"(second), "w"(vld1_s8(q)));
#else
    int8x16_t a = (int8x16_t)WIDE(broadcast)(q), b = (int8x16_t)WIDE(broadcast)(q + 4);
    int16x8_t low = vmlal_s8(vmull_s8(vget_low_s8(first), vget_low_s8(a)), vget_low_s8(second), vget_low_s8(b));
#if defined(__aarch64__)
    int16x8_t high = vmlal_high_s8(vmull_high_s8(first, a), second, b);
#else
    int16x8_t high = vmlal_s8(vmull_s8(vget_high_s8(first), vget_low_s8(a)), vget_high_s8(second), vget_low_s8(b));
#endif
    sums[0] = vpadalq_s16(sums[0], low), sums[1] = vpadalq_s16(sums[1], high);
#endif
#elif DOT && LANES == 16 /* in assembly, as GCC copies every sum around the intrinsic */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums[0]) : "v"(INTS_AT(weights)), "v"(WIDE(broadcast)(q)));
#elif DOT || LANES > 4
    WIDE(add_pairs)(sums, (ivec)X86(maddubs_epi16, INTS_AT(weights), WIDE(broadcast)(q)), (ivec){0} + 0x10001);
#else
    svec x = (svec)WIDE(broadcast)(q);
    WIDE(add_pairs)(sums, INTS_AT(weights) & 0xff00ff, (ivec)(x << 8 >> 8));
    WIDE(add_pairs)(sums, INTS_AT(weights) >> 8 & 0xff00ff, (ivec)(x >> 8));
#endif
}

/* The outputs of up to TILE_ROWS quantised rows, in `span` vectors from `column` on. */
INLINE TARGET void DENSE(strip)(const DenseLayer *layer, const int8_t *q, const float *steps, const int32_t *totals, int rows,
                                long column, int span, float *out, long stride, int relu, int add) {
    long depth = layer->depth;
    const uint8_t *weights = layer->weights + column / BLOCK * BLOCK * depth + column % BLOCK * 4;
    const float *scales = layer->scales + column, *biases = layer->biases + column;
    for (int first = 0; first < rows; first += ROWS, q += ROWS * depth) {
        isum sums[ROWS][SPAN][2] = {{{{0}}}};
        for (long k = 0; k < depth; k += WEIGHT_OFFSET ? 4 : 8)
            UNROLL for (int row = 0; row < ROWS; row++)
                UNROLL for (int c = 0; c < span; c++)
                    DENSE(add_quads)(sums[row][c], weights + (c / COLUMNS * depth + k) * BLOCK + c % COLUMNS * 4 * LANES,
                                     q + row * depth + k);
        UNROLL for (int row = 0; row < ROWS; row++)
            UNROLL for (int c = 0; c < span; c++) {
                if (first + row >= rows) continue;
                float *to = out + (first + row) * stride + column + c * LANES;
                ivec sum = (DOT ? (ivec)sums[row][c][0] : WIDE(pair_sums)(sums[row][c])) - WEIGHT_OFFSET * totals[first + row];
                vec y = __builtin_convertvector(sum, vec) * steps[first + row] * AT(scales + c * LANES) + AT(biases + c * LANES);
                if (relu) y = (vec)((ivec)y & ~((ivec)y >> 31));
                if (add) y += AT(to);
                AT(to) = y;
            }
    }
}

/* out[rows][width] is set to the layer's outputs, or with `add` gains them; `relu` rectifies them first. */
static TARGET void DENSE(dense)(const DenseLayer *layer, const float *x, int x_stride, int rows, float *out, int out_stride,
                                int relu, int add) {
    int8_t q[TILE_ROWS * MAX_INPUTS] __attribute__((aligned(64)));
    float steps[TILE_ROWS];
    int32_t totals[TILE_ROWS];
    for (long first = 0, depth = layer->depth; first < rows; first += TILE_ROWS) {
        int count = rows - first < TILE_ROWS ? rows - first : TILE_ROWS, column = 0;
        for (int row = 0; row < count; row++)
            steps[row] = quantise(x + (first + row) * x_stride, layer->inputs, depth, q + row * depth, totals + row);
        memset(q + count * depth, 0, (-count & (ROWS - 1)) * depth);
        for (; column + SPAN * LANES <= layer->width; column += SPAN * LANES)
            DENSE(strip)(layer, q, steps, totals, count, column, SPAN, out + first * out_stride, out_stride, relu, add);
        for (; SPAN > COLUMNS && column < layer->width; column += LANES)
            DENSE(strip)(layer, q, steps, totals, count, column, 1, out + first * out_stride, out_stride, relu, add);
    }
}
#undef DOT
#undef ROWS
#undef SPAN
