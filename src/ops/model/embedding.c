#include <inttypes.h>

#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    (void)graph;
    dnk_type type = node->inputs[0]->type;
    if ((type.dtype != DNK_I32 && type.dtype != DNK_I64) || type.rank == DNK_MAX_RANK) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the ids must be I32 or I64, of a rank under %d", DNK_MAX_RANK);
    }
    type.dtype = DNK_F32;
    type.dims[type.rank++] = node->inputs[1]->type.dims[1];
    node->outputs[0]->type = type;
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_tensor *ids = call->inputs[0];
    const dnk_matrix *table = call->inputs[1]->matrix;
    const size_t count = dnk_tensor_count(ids);
    for (size_t row = 0; row < count; row++) {
        const int64_t id =
            ids->dtype == DNK_I32 ? ((const int32_t *)ids->data)[row] : ((const int64_t *)ids->data)[row];
        if (id < 0 || id >= (int64_t)table->channels) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "id %" PRId64 " is outside a table of %zu", id, table->channels);
        }
        dnk_matrix_read(table, (size_t)id, 0, table->depth, dnk_tensor_row(call->outputs[0], row));
    }
    return DNK_OK;
}

const dnk_op dnk_op_embedding = {.name = "Embedding",
                                 .min_inputs = 2,
                                 .max_inputs = 2,
                                 .matrix_inputs = 1U << 1,
                                 .infer = infer,
                                 .reference = reference};
