#include "passes/identity.h"

#include "base/map.h"
#include "base/size.h"
#include "ops/model.h"
#include "platform/file.h"

/* Training changes nearly every value of a weight, so a few short runs tell. Each may cost a read from storage. */
enum { RUNS = 8, RUN_LENGTH = 32 };

static uint64_t shorten(uint64_t hash) {
    return hash >> 11 | 1;
}

/* Runs are spread evenly, from the first place that one may start to the last. */
static size_t run_start(size_t run, size_t last) {
    return (size_t)((uint64_t)last * run / (RUNS - 1));
}

static uint64_t add_matrix(uint64_t hash, const dnk_matrix *matrix) {
    const uint64_t shape[] = {matrix->channels, matrix->depth};
    hash = dnk_hash(shape, sizeof shape, hash);
    const size_t length = dnk_min(RUN_LENGTH, matrix->depth);
    for (size_t run = 0; run < RUNS && matrix->channels; run++) {
        float values[RUN_LENGTH];
        const size_t channel = run_start(run, matrix->channels - 1);
        dnk_matrix_read(matrix, channel, run_start(run, matrix->depth - length), length, values);
        hash = dnk_hash(values, length * sizeof *values, hash);
    }
    return hash;
}

static uint64_t add_constant(uint64_t hash, const dnk_value *value) {
    dnk_tensor tensor;
    if (!dnk_value_tensor(value, &tensor) || !tensor.data || !dnk_dtype_is_float(tensor.dtype)) return hash;
    const size_t count = dnk_tensor_count(&tensor);
    const dnk_matrix row = {.layout = &dnk_layout_rows,
                            .channels = 1,
                            .depth = count,
                            .data = {tensor.data, count * dnk_dtype_size(tensor.dtype)},
                            .dtype = tensor.dtype};
    return count ? add_matrix(hash, &row) : hash;
}

void dnk_graph_identify(dnk_graph *graph, const dnk_bytes *mappings, size_t mapping_count) {
    if (graph->identity) return;
    uint64_t hash = 0;
    for (size_t i = 0; i < graph->slot_count; i++) {
        const uint64_t shape[] = {graph->slots[i].heads, graph->slots[i].head_size, graph->slots[i].window};
        hash = dnk_hash(shape, sizeof shape, hash);
    }
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            const dnk_value *value = dnk_input(node, i);
            if (!value) continue;
            hash = value->matrix ? add_matrix(hash, value->matrix) : add_constant(hash, value);
            if (value->matrix) dnk_file_evict_around(mappings, mapping_count, value->matrix->data);
        }
    }
    graph->identity = shorten(hash);
}

uint64_t dnk_graph_rotation(const dnk_graph *graph) {
    uint64_t hash = graph->long_tables ? dnk_hash(&graph->long_tables, sizeof graph->long_tables, 0) : 0;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        dnk_tensor frequencies;
        if (node->op != &dnk_op_rope_angles || !dnk_value_tensor(dnk_input(node, 1), &frequencies)) continue;
        const float scale = ((const dnk_rope_angles_attrs *)node->attrs)->scale;
        hash = dnk_hash(&scale, sizeof scale, hash);
        if (frequencies.data) hash = dnk_hash(frequencies.data, frequencies.dims[0] * sizeof(float), hash);
    }
    return shorten(hash);
}
