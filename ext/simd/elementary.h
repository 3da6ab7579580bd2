/* Logarithms and exponentials. */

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
