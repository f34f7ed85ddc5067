/* What expansions are written with. As with the graph's own builders, failures stick: after one, every value is NULL,
 * and each function here accepts that. */
#ifndef DNK_IMPORT_ONNX_EXPAND_BUILD_H
#define DNK_IMPORT_ONNX_EXPAND_BUILD_H

#include "import/onnx/expand/expand.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "passes/fold.h"

/* One for each row of the table. */
dnk_status dnk_expand_attention(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_batch_norm(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_bias_gelu(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_dequantize_linear(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_embed_layer_norm(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_fast_gelu(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_gelu(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_gemm(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_group_query_attention(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_layer_norm(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_log(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_log_softmax(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_microsoft_rotary(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_multi_head_attention(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_projected_attention(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_quantize_linear(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_quick_gelu(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_reduce_l1(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_reduce_l2(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_reduce_log_sum(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_reduce_sum_square(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_rms_norm(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_rotary(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_scatter_nd(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_skip_layer_norm(dnk_composite *node, dnk_error *err);
dnk_status dnk_expand_skip_rms_norm(dnk_composite *node, dnk_error *err);

/* ---- The node ---- */

/* Each marks the attribute as read, unless it is of another kind. */
int64_t dnk_attribute_int(dnk_composite *node, const char *name, int64_t absent);
float dnk_attribute_real(dnk_composite *node, const char *name, float absent);
dnk_str dnk_attribute_text(dnk_composite *node, const char *name, const char *absent);
dnk_ints dnk_attribute_ints(dnk_composite *node, const char *name);

/* An ONNX element type. Leaves `*dtype` as it is if the attribute is absent or 0. */
dnk_status dnk_attribute_dtype(dnk_composite *node, const char *name, dnk_dtype *dtype, dnk_error *err);

/* Refuses any other value than `only`. */
dnk_status dnk_attribute_fixed(dnk_composite *node, const char *name, int64_t only, dnk_error *err);

static inline dnk_value *dnk_operand(const dnk_composite *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}

/* Both let an absent input pass. */
dnk_status dnk_operand_rank(const dnk_composite *node, size_t index, size_t least, size_t most, dnk_error *err);
dnk_status dnk_operand_refuse(const dnk_composite *node, size_t index, const char *name, dnk_error *err);

static inline bool dnk_result_wanted(const dnk_composite *node, size_t index) {
    return index < node->output_count && node->wanted[index];
}

static inline void dnk_result_set(const dnk_composite *node, size_t index, dnk_value *value) {
    if (dnk_result_wanted(node, index)) node->outputs[index] = value;
}

/* ---- New nodes, under the node's name ---- */

/* An op with default attributes; its inputs follow. */
#define DNK_EMIT(node, op, ...) DNK_FOLD((node)->graph, &dnk_op_##op, (node)->name, NULL, __VA_ARGS__)

/* The sizes of the result follow. */
#define DNK_EMIT_RESHAPE(node, value, ...) \
    dnk_reshape_to((node)->graph, (value), sizeof((const dnk_dim *[]){__VA_ARGS__}) / sizeof(dnk_dim *), \
                   (const dnk_dim *[]){__VA_ARGS__})

static inline const dnk_dim *dnk_fixed(const dnk_composite *node, int64_t size) {
    return dnk_dim_constant(node->graph->dims, size);
}

/* op(x, number), with the number in the type of x. */
dnk_value *dnk_emit_with(const dnk_composite *node, const dnk_op *op, dnk_value *x, double number);

/* These return x itself where there is nothing to do, and `addend` may be absent. */
dnk_value *dnk_emit_cast(const dnk_composite *node, dnk_value *x, dnk_dtype dtype);
dnk_value *dnk_emit_widen(const dnk_composite *node, dnk_value *x); /* 16-bit floats become F32. */
dnk_value *dnk_emit_scale(const dnk_composite *node, dnk_value *x, double factor);
dnk_value *dnk_emit_plus(const dnk_composite *node, dnk_value *x, dnk_value *addend);

/* x, in a run in which all of `condition` holds; other runs fail with the message. */
dnk_value *dnk_emit_require(const dnk_composite *node, dnk_value *x, dnk_value *condition, const char *message);

dnk_value *dnk_emit_concat(const dnk_composite *node, int64_t axis, dnk_value *first, dnk_value *second);

/* x[start : start + count] along one axis. */
dnk_value *dnk_emit_part(const dnk_composite *node, dnk_value *x, int64_t axis, const dnk_dim *start,
                         const dnk_dim *count);

/* The axes in [first, end), for a reduction. */
dnk_value *dnk_emit_axes(const dnk_composite *node, size_t first, size_t end);

/* I64 [count]: start, start + 1, ... */
dnk_value *dnk_emit_range(const dnk_composite *node, const dnk_dim *start, const dnk_dim *count);

/* RMS normalisation over the last axis, times `gain`. */
dnk_value *dnk_emit_rms_norm(const dnk_composite *node, dnk_value *x, dnk_value *gain, float epsilon);

#endif
