/* Products in F32: for matrices of floats, for devices without half, and for CPUs. Nothing is rounded on the way in. */

typedef float8 octet;

INLINE octet encode(float8 x, float8 *sums) {
    *sums += x;
    return x;
}

INLINE float element(STAGED const octet *x, uint k) {
    return ((STAGED const float *)x)[k];
}

#if ROWS == 1
/* One row cannot share the cost of unpacking, so codes are masked where they lie in a half of the word, and not
 * shifted. Each of the four places has a sum of its own, which is 16 times too large for each place below it. */
INLINE void multiply_nibbles(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                             floats *out) {
    floats sums[4] = {0, 0, 0, 0};
    for (uint i = 0; i < octets; i++) {
        const words word = load_words(PASS_WEIGHTS, b.codes + i * LINE);
#pragma unroll
        for (uint n = 0; n < 8; n++) {
            const words codes = word >> (n / 4 * 16) & 15U << (n % 4 * 4);
            sums[n % 4] += WIDE(convert_float)(WIDE(as_int)(codes)) * element(x + i, n / 2 + n % 2 * 4);
        }
    }
    const floats sum = sums[0] + sums[1] * 0x1p-4F + (sums[2] + sums[3] * 0x1p-4F) * 0x1p-8F;
    out[0] = sum - (b.zero + 8) * spans->sum;
}
#else
INLINE void multiply_nibbles(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                             floats *out) {
    EACH_ROW (row) out[row] = (-8 - b.zero) * spans[row].sum;
    for (uint i = 0; i < octets; i++, x += ROWS) {
        const words word = load_words(PASS_WEIGHTS, b.codes + i * LINE);
#pragma unroll
        for (uint k = 0; k < 8; k++) {
            const floats codes = nibble_at(word, k);
            EACH_ROW (row) out[row] += codes * element(x + row, k);
        }
    }
}
#endif

INLINE void multiply_bytes(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                           floats *out) {
    floats odd = 0; /* One row has a second sum, so as not to wait on the first. */
    EACH_ROW (row) out[row] = -b.zero * spans[row].sum;
    for (uint i = 0; i < octets; i++, x += ROWS) {
#pragma unroll
        for (uint first = 0; first < 8; first += 4) {
            const words word = load_bytes(PASS_WEIGHTS, b, 2 * i + first / 4);
#pragma unroll
            for (uint k = 0; k < 4; k++) {
                const floats codes = byte_at(word, k);
                if (ROWS == 1 && k % 2) {
                    odd += codes * element(x, first + k);
                } else {
                    EACH_ROW (row) out[row] += codes * element(x + row, first + k);
                }
            }
        }
    }
    if (ROWS == 1) out[0] += odd;
}

/* `bits` is a constant. */
INLINE void multiply_floats(__global const uint4 *weights, uint bits, strip s, uint depth, uint count,
                            STAGED const octet *x, floats *out) {
    floats odd = 0;
    EACH_ROW (row) out[row] = 0;
    for (; count >= 8; count -= 8, depth += 8, x += ROWS) {
#pragma unroll
        for (uint k = 0; k < 8; k++) {
            const floats values = load_floats(weights, bits, s, depth + k);
            if (ROWS == 1 && k % 2) {
                odd += values * element(x, k);
            } else {
                EACH_ROW (row) out[row] += values * element(x + row, k);
            }
        }
    }
    for (uint k = 0; k < count; k++) {
        const floats values = load_floats(weights, bits, s, depth + k);
        EACH_ROW (row) out[row] += values * element(x + row, k);
    }
    if (ROWS == 1) out[0] += odd;
}
