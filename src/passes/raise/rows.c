#include "passes/raise/rows.h"

#include "base/size.h"
#include "passes/raise/rows/rules.h"

/* In order: a bias is split with its weights, and a norm of each head takes its view from the split. LayerNorm is
 * found as an RMSNorm, and the second look for biases is for its own. */
static const dnk_rule *const early[] = {
    &dnk_raise_linear,         &dnk_raise_linear_nbits,   &dnk_raise_bias,       &dnk_raise_token_table,
    &dnk_raise_position_table, &dnk_raise_split_in_three, &dnk_raise_rms_norm,   &dnk_raise_rms_norm_without_gain,
    &dnk_raise_layer_norm,     &dnk_raise_bias,           &dnk_raise_activation,
};

static const dnk_rule *const late[] = {&dnk_raise_split, &dnk_raise_gate, &dnk_raise_residual, &dnk_raise_soft_cap,
                                       &dnk_raise_scale};

dnk_status dnk_raise_rows(dnk_graph *graph, dnk_error *err) {
    DNK_TRY(dnk_rules_apply(graph, early, DNK_COUNT_OF(early), err));
    dnk_share_matrices(graph);
    return dnk_pass_reshapes(graph, err);
}

dnk_status dnk_raise_pairwise(dnk_graph *graph, dnk_error *err) {
    DNK_TRY(dnk_rules_apply(graph, late, DNK_COUNT_OF(late), err));
    return dnk_pass_reshapes(graph, err);
}
