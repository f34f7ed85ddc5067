/* Gather or GatherBlockQuantized of a constant table  ->  Embedding
 *
 * Gather counts a negative index from the end and Embedding refuses it, so the indices must be a decoder's own tokens
 * or positions. */
#include "base/size.h"
#include "ops/infer.h"
#include "passes/raise/rows/rules.h"
#include "tensor/nbits.h"

/* NULL unless the graph is a decoder. */
static dnk_value *decoder_port(const dnk_graph *graph, const char *name) {
    const char *const names[] = {"tokens", "positions", "rows"};
    const size_t count = DNK_COUNT_OF(names);
    for (size_t i = 0; i < count; i++) {
        if (i >= graph->input_count || strcmp(graph->inputs[i].name, names[i]) != 0) return NULL;
    }
    return dnk_port_find(graph->inputs, count, name);
}

/* A Gather's indices, before their Reshapes and the Casts that keep a token or a position. NULL for other nodes. */
static const dnk_value *indices_of(const dnk_node *node) {
    if (!node || (node->op != &dnk_op_gather && node->op != &dnk_op_gather_block_quantized)) return NULL;
    dnk_value *ids = dnk_before_reshapes(dnk_input(node, 1));
    while (dnk_made_by(ids, &dnk_op_cast) && (ids->type.dtype == DNK_I32 || ids->type.dtype == DNK_I64)) {
        ids = dnk_before_reshapes(dnk_input(ids->producer, 0));
    }
    return ids;
}

/* The port itself, or Range(past, past + new). */
static bool are_positions(const dnk_graph *graph, const dnk_value *ids, const dnk_value *port) {
    if (ids == port) return true;
    size_t past = 0;
    if (!dnk_made_by(ids, &dnk_op_range) || ids->type.dims[0] != port->type.dims[0]) return false;
    if (ids->type.dtype != DNK_I32 && ids->type.dtype != DNK_I64) return false;
    const dnk_value *start = dnk_input(ids->producer, 0);
    const dnk_value *delta = dnk_input(ids->producer, 2);
    return start->elements && delta->elements && dnk_dim_is(delta->elements[0], 1) &&
           dnk_symbol_find(graph->dims, dnk_str_of("past"), &past) &&
           start->elements[0] == dnk_symbol_dim(graph->dims, past);
}

static bool coded_table(dnk_graph *graph, const dnk_node *gather, dnk_matrix *out) {
    const dnk_gather_quantized_attrs *attrs = gather->attrs;
    const dnk_value *zeros = dnk_input(gather, 3);
    dnk_tensor data;
    if (!dnk_value_tensor(dnk_input(gather, 0), &data) || attrs->block_size < 1) return false;
    if (dnk_axis_index(attrs->gather_axis, 2) != 0 || dnk_axis_index(attrs->quantize_axis, 2) != 1) return false;
    *out = (dnk_matrix){attrs->storage == DNK_CODES_INT4 ? &dnk_layout_nbits_signed : &dnk_layout_nbits, data.dims[0],
                        dnk_row_width(gather->outputs[0]), .group = (size_t)attrs->block_size};
    const size_t blocks = dnk_divide_up(out->depth, out->group);
    if (zeros && attrs->storage != DNK_CODES_UINT8 && blocks % 2) return false; /* Two rows share a byte. */
    if (!dnk_coded_weights(dnk_input(gather, 0), dnk_input(gather, 2), zeros, (size_t)attrs->bits, out)) return false;
    if (zeros || attrs->storage != DNK_CODES_UINT4) return true;
    const size_t size = out->channels * dnk_nbits_zero_bytes(4, blocks);
    out->zeros = (dnk_bytes){dnk_graph_alloc(graph, size, 1), size};
    return out->zeros.data != NULL;
}

static void replace(dnk_graph *graph, const dnk_node *gather, dnk_value *ids) {
    const dnk_value *table = dnk_input(gather, 0);
    dnk_matrix matrix;
    if (table->type.rank != 2) return;
    if (gather->op == &dnk_op_gather) {
        if (dnk_node_axis(gather) != 0) return;
        table = dnk_plain_weights(table, false, &matrix);
    } else if (!coded_table(graph, gather, &matrix)) {
        return;
    }
    if (!table) return;
    dnk_value *weights = dnk_graph_matrix(graph, table->name, &matrix);
    dnk_replace_with_rows(graph, gather->outputs[0],
                          DNK_APPLY(graph, &dnk_op_embedding, gather->name, NULL, ids, weights));
}

static void apply_tokens(dnk_graph *graph, dnk_node *root) {
    const dnk_value *ids = indices_of(root);
    dnk_value *tokens = ids ? decoder_port(graph, "tokens") : NULL;
    if (tokens && ids == tokens) replace(graph, root, tokens);
}

/* A learned table is added to the tokens' rows, whereas RoPE's tables multiply. */
static void apply_positions(dnk_graph *graph, dnk_node *root) {
    dnk_value *positions = decoder_port(graph, "positions");
    for (size_t side = 0; positions && side < 2; side++) {
        const dnk_node *gather = dnk_before_reshapes(dnk_input(root, side))->producer;
        const dnk_value *ids = indices_of(gather);
        if (ids && are_positions(graph, ids, positions)) {
            graph->cursor = (dnk_node *)gather;
            replace(graph, gather, positions);
        }
    }
}

const dnk_rule dnk_raise_token_table = {NULL, apply_tokens};
const dnk_rule dnk_raise_position_table = {&dnk_op_add, apply_positions};
