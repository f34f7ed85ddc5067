#include "base/size.h"
#include "graph/verify.h"
#include "passes/fuse/rules.h"
#include "passes/passes.h"

/* In order: a norm can fold only once the linear ops that share it are one. */
static const dnk_rule *const fusions[] = {&dnk_fuse_gate, &dnk_fuse_residual, &dnk_fuse_siblings, &dnk_fuse_norm,
                                          &dnk_fuse_rope};

dnk_status dnk_pass_fuse(dnk_graph *graph, dnk_error *err) {
    return dnk_rules_apply(graph, fusions, DNK_COUNT_OF(fusions), err);
}

dnk_status dnk_pass_optimize(dnk_graph *graph, dnk_error *err) {
    DNK_TRY(dnk_graph_status(graph, err));
    dnk_graph_tidy(graph);
    DNK_TRY(dnk_pass_hoist_rows(graph, err));
    DNK_TRY(dnk_pass_fuse(graph, err));
    return dnk_graph_verify(graph, err);
}
