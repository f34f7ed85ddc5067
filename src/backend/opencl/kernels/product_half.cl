/* Products in half, two depths at a time. A span of activations is scaled into [-1, 1], so its sum of at most 64 terms
 * stays under 64 * 255, and it goes into an F32 sum from there. WIDTH is 4.
 *
 * CONVERT_CODES  Codes become halves by integer conversion, for comparison. */
#define PEAK 1.0F

/* Depths (0, 2), (4, 6), (1, 3) and (5, 7): the pairs whose codes lie 16 bits apart. */
typedef uint4 octet;

INLINE octet encode(float8 x, float8 *sums) {
#ifdef ANY_CODES
    *sums += convert_float8(convert_half8(x));
#endif
    return as_uint4(convert_half8(x.s02461357));
}

/* The pair of activations, once for each channel. */
INLINE half8 spread(uint pair) {
    return as_half8((uint4)(pair));
}

INLINE half8 twice(float4 values) {
    return convert_half8(values.s00112233);
}

INLINE float4 add_pairs(half8 sums) {
    return convert_float4(sums.even + sums.odd);
}

#ifdef CONVERT_CODES
#define NIBBLE_BASE 0.0F
#define NIBBLE_STEP 1.0F
INLINE half8 nibble_pairs(uint4 word, uint shift) {
    return convert_half8(as_ushort8(word >> shift & 0x000F000FU));
}
#else
/* E0M4: a code in the top four fraction bits of the half 2 makes 2 + code / 8. */
#define NIBBLE_BASE 2.0F
#define NIBBLE_STEP 0.125F
INLINE half8 nibble_pairs(uint4 word, uint shift) {
    const uint4 moved = shift < 6 ? word << (6 - shift) : word >> (shift - 6);
    return as_half8((moved & 0x03C003C0U) | 0x40004000U);
}
#endif

/* The zero point is taken off each weight, which is exact. Taken off the sum, it would cancel most of its digits. */
INLINE void multiply_nibbles(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                             floats *out) {
    const half8 zero = twice(NIBBLE_BASE + (b.zero + 8) * NIBBLE_STEP);
    half8 sums[ROWS];
    EACH_ROW (row) sums[row] = 0;
    for (uint i = 0; i < octets; i++, x += ROWS) {
        const uint4 word = load_words(PASS_WEIGHTS, b.codes + i * LINE);
        half8 w[4];
#pragma unroll
        for (uint pair = 0; pair < 4; pair++) w[pair] = nibble_pairs(word, 4 * pair) - zero;
        EACH_ROW (row) {
            const octet a = x[row];
            sums[row] = sums[row] + w[0] * spread(a.x) + w[1] * spread(a.y) + w[2] * spread(a.z) + w[3] * spread(a.w);
        }
    }
    EACH_ROW (row) out[row] = add_pairs(sums[row]) * (1 / NIBBLE_STEP);
}

/* Likewise, a byte with 128 added makes 1152 + code in the low fraction bits of the half 1024. */
INLINE half8 byte_pairs(uint4 word) {
    return as_half8((word & 0x00FF00FFU) ^ 0x64806480U);
}

INLINE void multiply_bytes(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                           floats *out) {
    const half8 zero = twice(1152 + b.zero);
    half8 sums[ROWS];
    EACH_ROW (row) sums[row] = 0;
    for (uint i = 0; i < octets; i++, x += ROWS) {
        const uint4 low = load_bytes(PASS_WEIGHTS, b, 2 * i);
        const uint4 high = load_bytes(PASS_WEIGHTS, b, 2 * i + 1);
        const half8 w[4] = {byte_pairs(low) - zero, byte_pairs(high) - zero, byte_pairs(low >> 8) - zero,
                            byte_pairs(high >> 8) - zero};
        EACH_ROW (row) {
            const octet a = x[row];
            sums[row] = sums[row] + w[0] * spread(a.x) + w[1] * spread(a.y) + w[2] * spread(a.z) + w[3] * spread(a.w);
        }
    }
    EACH_ROW (row) out[row] = add_pairs(sums[row]);
}
