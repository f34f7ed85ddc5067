#include <math.h>

#include "ops/movement/indexing.h"

typedef enum reduction { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM } reduction;

static size_t reduction_of(const dnk_scatter_nd_attrs *attrs) {
    return dnk_choice(attrs->reduction, (const char *const[]){"none", "add", "mul", "max", "min", NULL});
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_scatter_nd_attrs *attrs = node->attrs;
    const dnk_type *x = &node->inputs[0]->type;
    const dnk_type *updates = &node->inputs[2]->type;
    if (reduction_of(attrs) == SIZE_MAX) {
        return dnk_fail(err, DNK_UNSUPPORTED, "the reduction '%.40s' is unknown", attrs->reduction);
    }
    size_t length = 0;
    DNK_TRY(dnk_expect_tuples(graph, node->inputs[1], x->rank, &length, err));
    DNK_TRY(dnk_expect_same_dtype(node->inputs[0], node->inputs[2], err));
    dnk_type wanted = node->inputs[1]->type;
    wanted.rank--;
    DNK_TRY(dnk_append_axes(&wanted, x, length, x->rank, err));
    if (updates->rank != wanted.rank) {
        return dnk_fail(err, DNK_INVALID_MODEL, "updates have %zu axes, not %zu", updates->rank, wanted.rank);
    }
    for (size_t axis = 0; axis < wanted.rank; axis++) {
        DNK_TRY(dnk_unify_dims(graph, updates->dims[axis], wanted.dims[axis], "sizes of updates and their places", NULL,
                               err));
    }
    node->outputs[0]->type = *x;
    return DNK_OK;
}

static double combine_reals(reduction how, double a, double b) {
    if (how == ADD) return a + b;
    if (how == MULTIPLY) return a * b;
    return isnan(a) || (how == MAXIMUM ? a > b : a < b) ? a : b;
}

static int64_t combine_ints(reduction how, dnk_dtype dtype, int64_t a, int64_t b) {
    if (how == ADD) return (int64_t)((uint64_t)a + (uint64_t)b);
    if (how == MULTIPLY) return (int64_t)((uint64_t)a * (uint64_t)b);
    const bool greater = dtype == DNK_U64 ? (uint64_t)a > (uint64_t)b : a > b;
    return greater == (how == MAXIMUM) ? a : b;
}

static void combine(reduction how, const dnk_tensor *y, size_t to, const dnk_tensor *updates, size_t from) {
    if (dnk_dtype_is_float(y->dtype)) {
        dnk_store_real(y, to, combine_reals(how, dnk_load_real(y, to), dnk_load_real(updates, from)));
    } else {
        dnk_store_int(y, to, combine_ints(how, y->dtype, dnk_load_int(y, to), dnk_load_int(updates, from)));
    }
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *indices = call->inputs[1];
    const dnk_tensor *updates = call->inputs[2];
    const dnk_tensor *y = call->outputs[0];
    const size_t length = dnk_tensor_width(indices);
    const size_t lead = indices->rank - 1;
    for (size_t axis = 0; axis < updates->rank; axis++) {
        const size_t wanted = axis < lead ? indices->dims[axis] : y->dims[length + axis - lead];
        DNK_TRY(dnk_check_sizes(updates->dims[axis], wanted, "sizes of updates and their places", err));
    }
    dnk_copy_run(y, 0, call->inputs[0], 0, dnk_tensor_count(y));
    const reduction how = (reduction)reduction_of(call->attrs);
    const size_t run = dnk_axes_count(y, length, y->rank);
    const size_t tuples = dnk_tensor_rows(indices);
    for (size_t tuple = 0; tuple < tuples; tuple++) {
        size_t block = 0;
        DNK_TRY(dnk_read_tuple(indices, tuple, y, 0, &block, err));
        if (how == REPLACE) dnk_copy_run(y, block * run, updates, tuple * run, run);
        for (size_t i = 0; how != REPLACE && i < run; i++) combine(how, y, block * run + i, updates, tuple * run + i);
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_scatter_nd_attrs, reduction, STRING), {0}};

const dnk_op dnk_op_scatter_nd = {.name = "ScatterND",
                                  .min_inputs = 3,
                                  .max_inputs = 3,
                                  .fields = fields,
                                  .attrs_size = sizeof(dnk_scatter_nd_attrs),
                                  .infer = infer,
                                  .reference = reference};
