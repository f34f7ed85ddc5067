#include <inttypes.h>
#include <math.h>

#include "ops/model/formulas.h"
#include "ops/model/shapes.h"

dnk_status dnk_expect_slot(const dnk_graph *graph, int64_t number, const dnk_value *rows, const char *role,
                           dnk_slot *out, dnk_error *err) {
    if (number < 0 || number >= (int64_t)graph->slot_count) {
        return dnk_fail(err, DNK_INVALID_MODEL, "there is no slot %" PRId64, number);
    }
    *out = graph->slots[number];
    if (out->heads < 1 || out->heads > DNK_MAX_HEADS || out->head_size < 1 || out->head_size > DNK_MAX_HEAD_SIZE) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu KV heads of size %zu are outside the limits of %d and %d",
                        out->heads, out->head_size, DNK_MAX_HEADS, DNK_MAX_HEAD_SIZE);
    }
    const dnk_value *tokens = dnk_port_find(graph->inputs, graph->input_count, "tokens");
    if (!tokens || tokens->type.rank != 1 || rows->type.rank != 2 || rows->type.dims[0] != tokens->type.dims[0]) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%s must have one row for each of the decoder's tokens", role);
    }
    return DNK_OK;
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_attention_attrs *attrs = node->attrs;
    const dnk_value *q = node->inputs[DNK_ATTENTION_Q];
    dnk_slot slot;
    size_t width = 0;
    if (!isfinite(attrs->soft_cap) || attrs->soft_cap < 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the soft cap must be positive, or 0 for none");
    }
    DNK_TRY(dnk_expect_slot(graph, attrs->slot, q, "q", &slot, err));
    DNK_TRY(dnk_expect_rows(graph, q, "q", &width, err));
    if (width % (slot.heads * slot.head_size) != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "rows of %zu are not whole groups for %zu KV heads of size %zu", width,
                        slot.heads, slot.head_size);
    }
    const dnk_type kv = dnk_type_with_width(graph, &q->type, slot.heads * slot.head_size);
    DNK_TRY(dnk_expect_type(graph, node->inputs[DNK_ATTENTION_K], "k", &kv, err));
    DNK_TRY(dnk_expect_type(graph, node->inputs[DNK_ATTENTION_V], "v", &kv, err));
    node->outputs[0]->type = q->type;
    if (node->input_count <= DNK_ATTENTION_COS) return DNK_OK;
    return dnk_expect_angles(graph, q, dnk_input(node, DNK_ATTENTION_COS), dnk_input(node, DNK_ATTENTION_SIN),
                             slot.head_size, err);
}

/* One head of a row of q or k, after RoPE if the node has it. */
static void read_head(const dnk_call *call, size_t input, size_t row, size_t first, size_t size, float *out) {
    const dnk_attention_attrs *attrs = call->attrs;
    memcpy(out, dnk_tensor_row(call->inputs[input], row) + first, size * sizeof *out);
    if (call->input_count <= DNK_ATTENTION_COS) return;
    dnk_rotate_head(out, call->inputs[DNK_ATTENTION_COS], call->inputs[DNK_ATTENTION_SIN], row, attrs->interleaved);
}

static void store(const dnk_call *call, const dnk_cache *cache, size_t row, size_t position) {
    const size_t width = dnk_tensor_width(call->inputs[DNK_ATTENTION_K]);
    for (size_t first = 0; first < width; first += cache->head_size) {
        float key[DNK_MAX_HEAD_SIZE];
        read_head(call, DNK_ATTENTION_K, row, first, cache->head_size, key);
        dnk_floats_store(cache->dtype, cache->keys, position * width + first, cache->head_size, key);
    }
    dnk_floats_store(cache->dtype, cache->values, position * width, width,
                     dnk_tensor_row(call->inputs[DNK_ATTENTION_V], row));
}

static double score(const float *query, const dnk_cache *cache, size_t start, const dnk_attention_attrs *attrs) {
    float key[DNK_MAX_HEAD_SIZE];
    dnk_floats_load(cache->dtype, cache->keys, start, cache->head_size, key);
    double sum = 0;
    for (size_t i = 0; i < cache->head_size; i++) sum += (double)query[i] * key[i];
    sum *= attrs->scale;
    return attrs->soft_cap > 0 ? attrs->soft_cap * tanh(sum / attrs->soft_cap) : sum;
}

static void attend(const dnk_call *call, const dnk_cache *cache, size_t row, size_t position, size_t head) {
    const dnk_attention_attrs *attrs = call->attrs;
    const size_t size = cache->head_size;
    const size_t width = dnk_tensor_width(call->inputs[DNK_ATTENTION_K]);
    const size_t column = head / (dnk_tensor_width(call->inputs[DNK_ATTENTION_Q]) / width) * size;
    float query[DNK_MAX_HEAD_SIZE];
    read_head(call, DNK_ATTENTION_Q, row, head * size, size, query);

    const size_t first = cache->window > 0 && position >= cache->window ? position + 1 - cache->window : 0;
    double largest = -INFINITY;
    for (size_t past = first; past <= position; past++) {
        largest = fmax(largest, score(query, cache, past * width + column, attrs));
    }
    double total = 0;
    double sums[DNK_MAX_HEAD_SIZE] = {0};
    for (size_t past = first; past <= position; past++) {
        float value[DNK_MAX_HEAD_SIZE];
        dnk_floats_load(cache->dtype, cache->values, past * width + column, size, value);
        const double weight = exp(score(query, cache, past * width + column, attrs) - largest);
        for (size_t i = 0; i < size; i++) sums[i] += weight * value[i];
        total += weight;
    }
    for (size_t i = 0; i < size; i++) dnk_tensor_row(call->outputs[0], row)[head * size + i] = (float)(sums[i] / total);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_attention_attrs *attrs = call->attrs;
    size_t row = 0;
    for (size_t i = 0; i < call->run_count; i++) {
        const dnk_run *run = &call->runs[i];
        const dnk_cache *cache = &run->caches[attrs->slot];
        const size_t heads = dnk_tensor_width(call->outputs[0]) / cache->head_size;
        for (size_t position = run->position; position < run->position + run->count; position++, row++) {
            store(call, cache, row, position);
            for (size_t head = 0; head < heads; head++) attend(call, cache, row, position, head);
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_attention_attrs, slot, INT),
                                   DNK_FIELD(dnk_attention_attrs, scale, FLOAT),
                                   DNK_FIELD(dnk_attention_attrs, soft_cap, FLOAT),
                                   DNK_FIELD(dnk_attention_attrs, interleaved, INT),
                                   {0}};

const dnk_op dnk_op_attention = {.name = "Attention",
                                 .min_inputs = 3,
                                 .max_inputs = DNK_ATTENTION_SIN + 1,
                                 .has_state = true,
                                 .fields = fields,
                                 .attrs_size = sizeof(dnk_attention_attrs),
                                 .infer = infer,
                                 .reference = reference};
