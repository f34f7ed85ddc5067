#ifndef DNK_PASSES_FUSE_RULES_H
#define DNK_PASSES_FUSE_RULES_H

#include "ops/model.h"
#include "passes/rule.h"

extern const dnk_rule dnk_fuse_gate, dnk_fuse_residual, dnk_fuse_siblings, dnk_fuse_norm, dnk_fuse_rope;

/* A Linear with nothing fused into it yet; it may have a bias. */
static inline bool dnk_is_plain_linear(const dnk_node *node) {
    return node && node->op == &dnk_op_linear && node->input_count <= DNK_LINEAR_BIAS + 1;
}

#endif
