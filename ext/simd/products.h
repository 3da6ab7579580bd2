/* Matrix products of a few rows: in floats, and one sparse row times 8-bit weights. */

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

/* `count` is a multiple of two blocks. */
static TARGET float WIDE(dot)(const float *a, const float *b, int count) {
    vec even = {0}, odd = {0};
    for (long i = 0; i < count; i += 2 * LANES) even += AT(a + i) * AT(b + i), odd += AT(a + i + LANES) * AT(b + i + LANES);
    quad parts[LANES / 4];
    even += odd, memcpy(parts, &even, sizeof parts);
    UNROLL for (int i = 1; i < LANES / 4; i++) parts[0] += parts[i];
    parts[0] += SHUFFLE(parts[0], parts[0], 2, 3, 0, 1);
    return parts[0][0] + parts[0][1];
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
                WIDE(add_pairs)(sums[part][0], (ivec)(both << 8 >> 8), WIDE(broadcast)(values + i));
                WIDE(add_pairs)(sums[part][1], (ivec)(both >> 8), WIDE(broadcast)(values + i));
            }
        }
        UNROLL for (int part = 0; part < 4; part++) {
            vec totals[2] = {WIDE(pair_totals)(sums[part][0]), WIDE(pair_totals)(sums[part][1])};
            UNROLL for (int q = 0; q < LANES / 4; q++) {
                quad even = ((quad *)&totals[0])[q], odd = ((quad *)&totals[1])[q];
                quad *to = (quad *)(out + column + part / 2 * 4 * LANES + 16 * q + part % 2 * 8);
                to[0] = SHUFFLE(even, odd, 0, 4, 1, 5), to[1] = SHUFFLE(even, odd, 2, 6, 3, 7);
            }
        }
    }
}
