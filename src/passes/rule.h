/* Local rewrites: plain C over one matcher. */
#ifndef DNK_PASSES_RULE_H
#define DNK_PASSES_RULE_H

#include "graph/op.h"

typedef struct dnk_rule {
    const dnk_op *root; /* NULL: every op. */
    /* Called with the cursor at `root`. If it matches, it adds nodes and replaces the root's results. */
    void (*apply)(dnk_graph *graph, dnk_node *root);
} dnk_rule;

/* Offers every node to each rule in turn, then tidies the graph. A rule does not see the nodes that it adds. */
dnk_status dnk_rules_apply(dnk_graph *graph, const dnk_rule *const *rules, size_t count, dnk_error *err);

/* The producer of `value` if it is that op and nothing else reads the value. NULL in, NULL out. */
static inline dnk_node *dnk_match(const dnk_value *value, const dnk_op *op) {
    return value && value->uses == 1 ? dnk_made_by(value, op) : NULL;
}

/* Replaces each result of `old` with that of `fresh`, which may be NULL after a failure. */
void dnk_replace_node(dnk_graph *graph, const dnk_node *old, const dnk_node *fresh);

#endif
