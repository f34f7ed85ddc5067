/* Embedding: a launch for each shard of the table, which fills the rows whose ids it holds. */
#include "backend/opencl/matmul.h"

#include "backend/opencl/weights.h"
#include "base/size.h"

enum { ITEMS = 64 };

static dnk_status build(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    const dnk_value *ids = dnk_input(node, 0);
    const dnk_matrix *table = dnk_input(node, 1)->matrix;
    const dnk_cl_function function = {"embedding.cl", NULL, "embedding"};
    if (ids->type.dtype != DNK_I32 || ids->type.rank != 1) {
        return dnk_fail(err, DNK_UNSUPPORTED, "its ids are not one I32 for each row");
    }
    dnk_cl_shape shape;
    const dnk_cl_weights *weights = NULL;
    size_t limit = 0;
    DNK_TRY(dnk_cl_shape_of(builder, ids, &shape, err));
    DNK_TRY(dnk_cl_weights_get(builder, table, &weights, err));
    DNK_TRY(dnk_cl_kernel_limit(builder->context, function, &limit, err));
    const size_t items = dnk_min(ITEMS, limit);

    for (size_t first = 0; first < table->channels; first += weights->shard_channels) {
        const dnk_cl_matrix matrix = dnk_cl_weights_from(weights, first);
        cl_mem description = NULL;
        DNK_TRY(dnk_cl_description_create(builder, &matrix, sizeof matrix, &description, err));
        const dnk_cl_launch launch = {
            .function = function,
            DNK_CL_ARGS(dnk_cl_memory(description), dnk_cl_memory(dnk_cl_shard_at(weights, first)->buffer),
                        dnk_cl_uint(table->channels), dnk_cl_uint(table->depth), dnk_cl_value(ids),
                        dnk_cl_value(node->outputs[0])),
            .rows = shape.rows,
            .local = {items},
            .grid = {{dnk_divide_up(table->depth, items)}, items},
            .row_axis = 1,
            .tile_rows = 1,
        };
        DNK_TRY(dnk_cl_add_launch(builder, &launch, err));
    }
    return DNK_OK;
}

const dnk_cl_routine dnk_cl_embedding = {&dnk_op_embedding, build};
