#include "graph/decoder.h"
#include "ops/model/shapes.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_append_attrs *attrs = node->attrs;
    const dnk_value *rows = node->inputs[0];
    dnk_slot slot;
    DNK_TRY(dnk_expect_slot(graph, attrs->slot, rows, "the rows", &slot, err));
    const dnk_type expected = dnk_type_with_width(graph, &rows->type, slot.heads * slot.head_size);
    dnk_dims *dims = graph->dims;
    node->outputs[0]->type = (dnk_type){DNK_F32,
                                        4,
                                        {dnk_dim_constant(dims, 1), dnk_dim_constant(dims, (int64_t)slot.heads),
                                         dnk_dim_add(dims, dnk_decoder_past(graph), rows->type.dims[0]),
                                         dnk_dim_constant(dims, (int64_t)slot.head_size)}};
    return dnk_expect_type(graph, rows, "the rows", &expected, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const dnk_append_attrs *attrs = call->attrs;
    const dnk_tensor *all = call->outputs[0];
    const size_t total = all->dims[2];
    if (call->run_count != 1 || call->runs->position + call->runs->count != total) {
        return dnk_fail(err, DNK_INVALID_MODEL, "it needs one sequence, whose position is 'past'");
    }
    const dnk_cache *cache = &call->runs->caches[attrs->slot];
    void *stored = attrs->values ? cache->values : cache->keys;
    const size_t width = dnk_tensor_width(call->inputs[0]);
    dnk_floats_store(cache->dtype, stored, call->runs->position * width, call->runs->count * width,
                     call->inputs[0]->data);
    for (size_t head = 0; head < all->dims[1]; head++) {
        for (size_t position = 0; position < total; position++) {
            dnk_floats_load(cache->dtype, stored, position * width + head * cache->head_size, cache->head_size,
                            dnk_tensor_row(all, head * total + position));
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_append_attrs, slot, INT), DNK_FIELD(dnk_append_attrs, values, INT), {0}};

const dnk_op dnk_op_cache_append = {.name = "CacheAppend",
                                    .min_inputs = 1,
                                    .max_inputs = 1,
                                    .has_state = true,
                                    .fields = fields,
                                    .attrs_size = sizeof(dnk_append_attrs),
                                    .infer = infer,
                                    .reference = reference};
