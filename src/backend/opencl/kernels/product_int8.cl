/* Products by the device's int8 dot instruction. A span of activations is rounded to 127 steps of its largest
 * magnitude, as on the CPU. WIDTH is 4, and ROWS is even. */
#define PEAK 127.0F

typedef uint2 octet;

#if defined(DNK_ARM_DOT) && defined(cl_arm_integer_dot_product_accumulate_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
INLINE int add_dot(uint a, uint b, int sum) {
    return arm_dot_acc(as_char4(a), as_char4(b), sum);
}
#else
INLINE int add_dot(uint a, uint b, int sum) {
    return sum + dnk_dot4(as_char4(a), as_char4(b));
}
#endif

INLINE octet encode(float8 x, float8 *sums) {
    return as_uint2(convert_char8(round_and_add(x, sums)));
}

INLINE int4 add_dots(uint4 w, uint x, int4 sums) {
    return (int4)(add_dot(w.x, x, sums.x), add_dot(w.y, x, sums.y), add_dot(w.z, x, sums.z), add_dot(w.w, x, sums.w));
}

/* Eight depths of four channels, as bytes. */
INLINE void add_octet(uint4 low, uint4 high, STAGED const octet *x, int4 *sums) {
#pragma unroll
    for (uint row = 0; row < ROWS; row += 2) {
        const uint4 two = ((STAGED const uint4 *)x)[row / 2];
        sums[row] = add_dots(high, two.y, add_dots(low, two.x, sums[row]));
        sums[row + 1] = add_dots(high, two.w, add_dots(low, two.z, sums[row + 1]));
    }
}

INLINE void multiply_nibbles(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                             floats *out) {
    int4 sums[ROWS];
    EACH_ROW (row) sums[row] = 0;
    for (uint i = 0; i < octets; i++, x += ROWS) {
        const uint4 word = load_words(PASS_WEIGHTS, b.codes + i * LINE);
        add_octet(word & 0x0F0F0F0FU, word >> 4 & 0x0F0F0F0FU, x, sums);
    }
    EACH_ROW (row) out[row] = convert_float4(sums[row]) - (b.zero + 8) * spans[row].sum;
}

INLINE void multiply_bytes(WEIGHTS, block b, uint octets, STAGED const octet *x, STAGED const span *spans,
                           floats *out) {
    int4 sums[ROWS];
    EACH_ROW (row) sums[row] = 0;
    for (uint i = 0; i < octets; i++, x += ROWS) {
        add_octet(load_bytes(PASS_WEIGHTS, b, 2 * i), load_bytes(PASS_WEIGHTS, b, 2 * i + 1), x, sums);
    }
    EACH_ROW (row) out[row] = convert_float4(sums[row]) - b.zero * spans[row].sum;
}
