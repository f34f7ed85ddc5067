/* The ONNX primitives that compute, each in its newest ONNX form and under its ONNX name. A question mark is on
 * optional inputs. Operands broadcast as in NumPy. Integers wrap around, and an integer divided by zero is zero. */
#ifndef DNK_OPS_MATH_H
#define DNK_OPS_MATH_H

#include "graph/op.h"

/* Every op of this header; NULL ends the list. */
extern const dnk_op *const dnk_math_ops[];

/* ---- Element by element ---- */

/* Op(x) */
extern const dnk_op dnk_op_neg, dnk_op_abs, dnk_op_sign, dnk_op_relu, dnk_op_sqrt, dnk_op_reciprocal, dnk_op_exp,
    dnk_op_log, dnk_op_sin, dnk_op_cos, dnk_op_tanh, dnk_op_erf, dnk_op_sigmoid, dnk_op_softplus, dnk_op_floor,
    dnk_op_ceil, dnk_op_round;

/* Op(x) -> BOOL */
typedef struct dnk_is_inf_attrs {
    int64_t detect_negative;
    int64_t detect_positive;
} dnk_is_inf_attrs;
extern const dnk_op dnk_op_not, dnk_op_is_nan, dnk_op_is_inf;

/* Op(a, b). Integer division rounds toward zero. Pow's exponent may have another type than its base. */
typedef struct dnk_mod_attrs {
    int64_t fmod; /* 1: the result has the sign of a, as in C. 0: that of b, as in Python. */
} dnk_mod_attrs;
extern const dnk_op dnk_op_add, dnk_op_sub, dnk_op_mul, dnk_op_div, dnk_op_pow, dnk_op_mod;

/* Op(a, ...) */
extern const dnk_op dnk_op_min, dnk_op_max, dnk_op_sum;

/* Op(a, b) -> BOOL */
extern const dnk_op dnk_op_equal, dnk_op_less, dnk_op_less_or_equal, dnk_op_greater, dnk_op_greater_or_equal,
    dnk_op_and, dnk_op_or, dnk_op_xor;

/* Where(condition, x, y) and Clip(x, min?, max?) */
extern const dnk_op dnk_op_where, dnk_op_clip;

/* Cast(x), as ops/element.h loads and stores. */
typedef struct dnk_cast_attrs {
    int64_t to; /* A dnk_dtype, not ONNX's number. */
} dnk_cast_attrs;
extern const dnk_op dnk_op_cast;

/* Require(x, condition BOOL) = x. Not an ONNX op: it fails the run with DNK_UNSUPPORTED and `message` unless all of
 * the condition is true. Expansions guard with it what they assume about data. */
typedef struct dnk_require_attrs {
    const char *message;
} dnk_require_attrs;
extern const dnk_op dnk_op_require;

/* ---- Along axes. A negative axis counts from the end. ---- */

/* Op(x, axes? I64), whose axes are known at load. */
typedef struct dnk_reduce_attrs {
    int64_t keepdims; /* 1 by default. */
    int64_t noop_with_empty_axes;
} dnk_reduce_attrs;
extern const dnk_op dnk_op_reduce_mean, dnk_op_reduce_sum, dnk_op_reduce_max, dnk_op_reduce_min, dnk_op_reduce_prod,
    dnk_op_reduce_log_sum_exp;

/* Bit i is set if such a node reduces axis i. Its shape rule has passed. */
unsigned dnk_reduced_axes(dnk_graph *graph, const dnk_node *node);

/* ArgMax(x) -> I64 */
typedef struct dnk_arg_max_attrs {
    int64_t axis;
    int64_t keepdims; /* 1 by default. */
    int64_t select_last_index;
} dnk_arg_max_attrs;
extern const dnk_op dnk_op_arg_max;

/* CumSum(x, axis) */
typedef struct dnk_cum_sum_attrs {
    int64_t exclusive;
    int64_t reverse;
} dnk_cum_sum_attrs;
extern const dnk_op dnk_op_cum_sum;

/* Softmax(x), along one axis. */
typedef struct dnk_softmax_attrs {
    int64_t axis; /* -1 by default. */
} dnk_softmax_attrs;
extern const dnk_op dnk_op_softmax;

/* MatMul(a, b), as numpy.matmul. MatMulInteger(a, b, a_zero_point?, b_zero_point?) -> I32 */
extern const dnk_op dnk_op_mat_mul, dnk_op_mat_mul_integer;

/* ---- Quantization ---- */

/* QuantizeLinear(x, scale, zero_point?) -> the zero point's type, or U8
 * DequantizeLinear(x, scale, zero_point?) -> the scale's type
 * The scale is one number, a vector along `axis` or, with a block size, a tensor of x's rank. */
typedef struct dnk_quantize_attrs {
    int64_t axis; /* 1 by default. */
    int64_t block_size;
} dnk_quantize_attrs;
extern const dnk_op dnk_op_quantize_linear, dnk_op_dequantize_linear;

/* DynamicQuantizeLinear(x F32) -> U8 codes, their scale and their zero point */
extern const dnk_op dnk_op_dynamic_quantize_linear;

/* MatMulNBits = a [..., K] * transpose(scales * (b - zero_points)) + bias, with blocks = ceil(K / block_size).
 *
 *     b             U8 [N, blocks, block_size * bits / 8]    the earlier code is in the lower bits
 *     scales        N * blocks floats
 *     zero_points?  U8, packed like b with each of the N rows rounded up to a byte, or N * blocks floats;
 *                   2^(bits - 1) if absent
 *     g_idx         is refused
 *     bias?         [N] */
enum { DNK_NBITS_A, DNK_NBITS_B, DNK_NBITS_SCALES, DNK_NBITS_ZERO_POINTS, DNK_NBITS_G_IDX, DNK_NBITS_BIAS };
typedef struct dnk_mat_mul_nbits_attrs {
    int64_t K;
    int64_t N;
    int64_t bits; /* 2, 4 (the default) or 8. */
    int64_t block_size;
    int64_t accuracy_level; /* Permits a coarser product; the reference kernel does not use it. */
} dnk_mat_mul_nbits_attrs;
extern const dnk_op dnk_op_mat_mul_nbits;

/* GatherBlockQuantized(data U8, indices, scales, zero_points? U8) -> Gather of scales * (codes - zero_points).
 * The last axis of `data` counts bytes, each of 8 / bits codes. There is no 4-bit dtype, so an ONNX int4 or uint4
 * tensor arrives as its bytes, and `storage` says what it was: `data` with its last axis halved, and `zero_points`
 * in any shape. */
typedef enum dnk_code_storage {
    DNK_CODES_UINT8, /* Each row of zero points is rounded up to a byte. If absent, they are 2^(bits - 1). */
    DNK_CODES_UINT4, /* Zero points are packed without gaps. If absent, they are 0. */
    DNK_CODES_INT4,  /* The same, in two's complement. */
} dnk_code_storage;
typedef struct dnk_gather_quantized_attrs {
    int64_t gather_axis;
    int64_t quantize_axis; /* 1 by default. */
    int64_t block_size;    /* 128 by default. */
    int64_t bits;          /* 4 by default. */
    int64_t storage;
} dnk_gather_quantized_attrs;
extern const dnk_op dnk_op_gather_block_quantized;

#endif
