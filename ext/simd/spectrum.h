/* The power spectrum of a frame, by a real FFT of 512 points. */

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
