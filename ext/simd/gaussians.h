/* Diagonal Gaussians: unpacking and compensating them, their costs, and their statistics. */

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
#if defined(__arm__) /* it has half the registers */
    enum { PAIR = 1 };
#else
    enum { PAIR = COLUMNS > 1 ? 2 : 1 };
#endif
    vec lowest[BATCH];
    UNROLL for (int row = 0; row < BATCH; row++) lowest[row] = (vec){0} + 1e30f;
    for (; count; count--, blocks += (2 + dims) * BLOCK)
        for (const float *first = blocks; first < blocks + BLOCK; first += PAIR * LANES) {
            isum sums[BATCH][PAIR][2] = {{{{0}}}};
            for (long d = 0; d < dims; d++)
                UNROLL for (int row = 0; row < BATCH; row++)
                    UNROLL for (int c = 0; c < PAIR; c++)
                        WIDE(add_pairs)(sums[row][c], INTS_AT(first + (2 + d) * BLOCK + c * LANES),
                                        WIDE(broadcast)(moments->pairs[row][d]));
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
        parts[0] = least_4(parts[0], SHUFFLE(parts[0], parts[0], 2, 3, 0, 1));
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
    int8_t bytes[2][(BLOCK + 1) * MAX_DIMS]; /* a padded copy, so the last vector may overrun */
    memcpy(bytes[0], means, BLOCK * dims), memset(bytes[0] + BLOCK * dims, 0, BLOCK);
    memcpy(bytes[1], deviations, BLOCK * dims), memset(bytes[1] + BLOCK * dims, 0, BLOCK);
    for (int g = 0; g < BLOCK; g++)
        for (int d = 0; d < dims; d += LANES) {
            const float *t = table + classes[g] * 5 * MAX_DIMS + d;
            vec square = WIDE(from_bytes)(bytes[1] + g * dims + d) + 128;
            square *= square;
            AT(by_gaussian[0][g] + d) = WIDE(from_bytes)(bytes[0] + g * dims + d) * AT(t) + AT(t + MAX_DIMS);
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
