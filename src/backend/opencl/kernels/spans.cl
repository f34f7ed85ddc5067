/* Matmuls take rows of activations in spans: runs of up to 64 depths that lie within one group of every matrix of the
 * node. A span is staged as octets of eight depths. This file comes before one product_*.cl, which supplies:
 *
 *     octet, encode      How activations are held. With PEAK, a span is scaled until that is its largest magnitude.
 *     multiply_nibbles   out[row] = the sum of x * (code - zero) over a span, for x as [octets][ROWS]
 *     multiply_bytes     The same, for 8-bit codes
 *
 * ROWS  Rows that a work-item multiplies at once. With one, they are staged in local memory. */

#if ROWS == 1
#define STAGED __local
#else
#define STAGED __global
#endif

#define EACH_ROW(row) _Pragma("unroll") for (uint row = 0; row < ROWS; row++)

typedef struct __attribute__((aligned(16))) {
    float scale;   /* What a staged value is to be multiplied by. */
    float sum;     /* Of the staged values. */
    float squares; /* Of the activations before their gain. */
    float unused;
} span;

INLINE float sum_of_eight(float8 x) {
    const float4 four = x.lo + x.hi;
    return four.x + four.y + (four.z + four.w);
}

/* Floats near 1.5 * 2^23 are 1 apart, so an addition does the rounding. */
INLINE int8 round_and_add(float8 x, float8 *sums) {
    const int8 whole = as_int8(as_uint8(x + 0x1.8p23F) - 0x4B400000U);
    *sums += convert_float8(whole);
    return whole;
}
