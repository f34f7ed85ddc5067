/* Products for a CPU's vector unit, which multiplies pairs of 16-bit integers at twice its rate for floats and needs
 * no conversion of the codes. A span of activations is rounded to 15 bits of its largest magnitude. WIDTH is 16. */
#define PEAK 32766.0F /* A multiple of 127, so whatever int8 holds exactly, this does too. */

/* Depths (0, 2), (4, 6), (1, 3) and (5, 7): the pairs whose codes lie 16 bits apart. */
typedef uint4 octet;

INLINE octet encode(float8 x, float8 *sums) {
    return as_uint4(convert_short8(round_and_add(x, sums).s02461357));
}

/* Intel's compiler finds the instruction in the plain form. PoCL's does not, but lets a kernel name it. */
INLINE int8 dot_pairs(short16 codes, uint pair) {
    const short16 x = as_short16((uint8)(pair));
#if defined(__AVX2__) && defined(__clang__)
    return __builtin_ia32_pmaddwd256(codes, x);
#else
    const int16 products = convert_int16(codes) * convert_int16(x);
    return products.even + products.odd;
#endif
}

INLINE void add_pairs(short16 low, short16 high, STAGED const octet *x, uint pair, int8 *sums) {
    EACH_ROW (row) {
        const uint both = ((STAGED const uint *)(x + row))[pair];
        sums[2 * row] += dot_pairs(low, both);
        sums[2 * row + 1] += dot_pairs(high, both);
    }
}

INLINE short16 nibble_pairs(uint8 word, uint shift) {
    return as_short16(word >> shift & 0x000F000FU);
}

#if ROWS == 1
/* One row cannot share the cost of unpacking, so the high codes of bytes are masked where they lie, and have a sum of
 * their own that is 16 times too large. */
INLINE void add_word(uint8 word, STAGED const uint *x, int8 *sums) {
    sums[0] += dot_pairs(nibble_pairs(word, 0), x[0]) + dot_pairs(nibble_pairs(word, 8), x[2]);
    sums[1] += dot_pairs(as_short16(word & 0x00F000F0U), x[1]) + dot_pairs(as_short16(word >> 8 & 0x00F000F0U), x[3]);
}

INLINE void multiply_nibbles(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                             floats *out) {
    int8 low[2] = {0, 0};
    int8 high[2] = {0, 0};
    for (place i = 0; i < octets; i++) {
        const words word = load_words(PASS_WEIGHTS, b.codes + i * LINE);
        add_word(word.lo, (STAGED const uint *)(x + i), low);
        add_word(word.hi, (STAGED const uint *)(x + i), high);
    }
    const int16 sums = (int16)(low[0] + (low[1] >> 4), high[0] + (high[1] >> 4));
    out[0] = convert_float16(sums) - (b.zero + 8) * spans->sum;
}
#else
INLINE void multiply_nibbles(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                             floats *out) {
    int8 sums[2 * ROWS];
    EACH_ROW (row) sums[2 * row] = sums[2 * row + 1] = 0;
    for (place i = 0; i < octets; i++, x += ROWS) {
        const words word = load_words(PASS_WEIGHTS, b.codes + i * LINE);
#pragma unroll
        for (uint pair = 0; pair < 4; pair++) {
            add_pairs(nibble_pairs(word.lo, 4 * pair), nibble_pairs(word.hi, 4 * pair), x, pair, sums);
        }
    }
    EACH_ROW (row)
        out[row] = convert_float16((int16)(sums[2 * row], sums[2 * row + 1])) - (b.zero + 8) * spans[row].sum;
}
#endif

INLINE short16 byte_pairs(uint8 word, uint shift) {
    return as_short16(word) << (short)(8 - shift) >> (short)8;
}

INLINE void multiply_bytes(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                           floats *out) {
    int8 sums[2 * ROWS];
    EACH_ROW (row) sums[2 * row] = sums[2 * row + 1] = 0;
    for (place i = 0; i < octets; i++, x += ROWS) {
#pragma unroll
        for (uint line = 0; line < 2; line++) {
            const words word = load_bytes(PASS_WEIGHTS, b, 2 * i + line);
            add_pairs(byte_pairs(word.lo, 0), byte_pairs(word.hi, 0), x, line, sums);
            add_pairs(byte_pairs(word.lo, 8), byte_pairs(word.hi, 8), x, line + 2, sums);
        }
    }
    EACH_ROW (row) out[row] = convert_float16((int16)(sums[2 * row], sums[2 * row + 1])) - b.zero * spans[row].sum;
}
