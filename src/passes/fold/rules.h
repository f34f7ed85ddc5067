/* The parts of folding. Each takes a drafted node. */
#ifndef DNK_PASSES_FOLD_RULES_H
#define DNK_PASSES_FOLD_RULES_H

#include "passes/fold.h"

/* ---- Running a kernel at load (fold.c) ---- */

/* A tensor for each input and then each result, with the data of constants. The shapes are fixed. Free it. */
dnk_tensor *dnk_fold_tensors(dnk_graph *graph, const dnk_node *node);

/* The kernel's failure becomes the graph's. */
bool dnk_fold_run(dnk_graph *graph, const dnk_node *node, const dnk_tensor *tensors);

/* ---- Ops that change nothing, or only the shape (shortcuts.c) ---- */

/* What stands for the node's one result, or NULL. */
dnk_value *dnk_fold_shortcut(dnk_graph *graph, const dnk_node *node);

/* `value` as `type`, which provably has as many elements (reshapes.c). */
dnk_value *dnk_fold_view(dnk_graph *graph, const char *name, dnk_value *value, const dnk_type *type);

/* ---- Symbolic values (values.c) ---- */

/* Fills `outputs` and returns true if every element of every result is known as an expression. */
bool dnk_fold_values(dnk_graph *graph, const dnk_node *node, dnk_value **outputs);

/* One element of a result from one of each operand; b is NULL for an op with one. NULL where the rule cannot be sure
 * that the kernel would agree. */
typedef const dnk_dim *dnk_scalar_rule(dnk_dims *dims, const dnk_node *node, const dnk_dim *a, const dnk_dim *b);

typedef struct dnk_value_rule {
    const dnk_op *op;
    /* Writes the elements of all the results, one after another; NULL for one that it does not know. */
    bool (*apply)(dnk_graph *graph, const dnk_node *node, const struct dnk_value_rule *rule, const dnk_dim **out);
    dnk_scalar_rule *scalar;
} dnk_value_rule;

/* scalars.c. Comparisons and logic give 0 or 1. */
dnk_scalar_rule dnk_scalar_add, dnk_scalar_sub, dnk_scalar_mul, dnk_scalar_div, dnk_scalar_mod, dnk_scalar_neg,
    dnk_scalar_abs, dnk_scalar_min, dnk_scalar_max, dnk_scalar_cast, dnk_scalar_equal, dnk_scalar_less,
    dnk_scalar_less_or_equal, dnk_scalar_greater, dnk_scalar_greater_or_equal, dnk_scalar_not, dnk_scalar_xor;
const dnk_dim *dnk_scalar_where(dnk_dims *dims, const dnk_dim *condition, const dnk_dim *a, const dnk_dim *b);

#endif
