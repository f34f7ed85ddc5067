/* The rules that raise row ops, and the views and constants that they share. */
#ifndef DNK_PASSES_RAISE_ROWS_RULES_H
#define DNK_PASSES_RAISE_ROWS_RULES_H

#include "ops/math.h"
#include "ops/model.h"
#include "ops/movement.h"
#include "passes/fold.h"
#include "passes/rule.h"

extern const dnk_rule dnk_raise_linear, dnk_raise_linear_nbits, dnk_raise_bias, dnk_raise_token_table,
    dnk_raise_position_table, dnk_raise_split_in_three, dnk_raise_split, dnk_raise_rms_norm,
    dnk_raise_rms_norm_without_gain, dnk_raise_layer_norm, dnk_raise_activation, dnk_raise_gate, dnk_raise_residual,
    dnk_raise_soft_cap, dnk_raise_scale;

/* Makes one value of matrices that read the same bytes, and of an embedding and a head that are equal. */
void dnk_share_matrices(dnk_graph *graph);

/* ---- Rows ---- */

/* The last axis of an F32 value, or 0 if a model-level op cannot take the value. */
size_t dnk_row_width(const dnk_value *value);

/* The value as [rows, width]. The width is its own, or else that of what it is a Reshape of. */
dnk_value *dnk_row_view(dnk_graph *graph, dnk_value *value, size_t width);

/* Replaces `old` with `rows`, in the shape of `old`. `rows` may be NULL after a failure. */
void dnk_replace_with_rows(dnk_graph *graph, dnk_value *old, dnk_value *rows);

/* What the value is a Reshape of, or else the value. */
dnk_value *dnk_before_reshapes(dnk_value *value);

/* dnk_match, through Reshapes that nothing else reads. */
dnk_node *dnk_match_reshaped(const dnk_value *value, const dnk_op *op);

/* ---- Constants ---- */

/* Whether the value is an F32 constant [1, ..., 1, width]. */
bool dnk_is_row_constant(const dnk_value *value, size_t width);

/* Elements [first, first + count) of an F32 constant, as a vector over the same data. NULL in, NULL out. */
dnk_value *dnk_vector_view(dnk_graph *graph, const dnk_value *constant, size_t first, size_t count);

/* Sees an F32 value [1, ..., 1, rows, columns] as a float constant behind Casts, Reshapes and Transposes. Its rows
 * are the matrix's channels or, if `transposed`, its columns are. Returns the constant, or NULL. */
const dnk_value *dnk_plain_weights(const dnk_value *value, bool transposed, dnk_matrix *out);

/* Completes a matrix of tensor/nbits.h that has its layout, sides and group. `zeros` may be NULL. False unless the
 * three are constants that some format holds exactly. */
bool dnk_coded_weights(const dnk_value *codes, const dnk_value *scales, const dnk_value *zeros, size_t bits,
                       dnk_matrix *matrix);

#endif
