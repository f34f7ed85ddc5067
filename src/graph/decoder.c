#include "graph/decoder.h"

#include "graph/op.h"

dnk_decoder dnk_decoder_begin(dnk_graph *graph) {
    dnk_decoder decoder = {.new_symbol = dnk_symbol_count(graph->dims), .past_symbol = SIZE_MAX};
    decoder.wanted_symbol = decoder.new_symbol + 1;
    const dnk_type each_token = {
        DNK_I32, 1, {dnk_dim_symbol(graph->dims, dnk_str_of("new"), (dnk_range){1, DNK_MAX_CONTEXT})}};
    const dnk_type each_row = {
        DNK_I32, 1, {dnk_dim_symbol(graph->dims, dnk_str_of("wanted"), (dnk_range){0, DNK_MAX_CONTEXT})}};
    decoder.tokens = dnk_graph_input(graph, "tokens", &each_token);
    decoder.positions = dnk_graph_input(graph, "positions", &each_token);
    decoder.rows = dnk_graph_input(graph, "rows", &each_row);
    return decoder;
}

const dnk_dim *dnk_decoder_past(dnk_graph *graph) {
    size_t symbol = 0;
    if (dnk_symbol_find(graph->dims, dnk_str_of("past"), &symbol)) return dnk_symbol_dim(graph->dims, symbol);
    return dnk_dim_symbol(graph->dims, dnk_str_of("past"), (dnk_range){0, DNK_MAX_CONTEXT});
}

bool dnk_decoder_is_total(dnk_graph *graph, const dnk_dim *dim) {
    const dnk_value *tokens = dnk_port_find(graph->inputs, graph->input_count, "tokens");
    size_t past = 0;
    if (!tokens || tokens->type.rank != 1 || !dnk_symbol_find(graph->dims, dnk_str_of("past"), &past)) return false;
    return dim == dnk_dim_add(graph->dims, dnk_symbol_dim(graph->dims, past), tokens->type.dims[0]);
}

void dnk_limit_context(dnk_graph *graph, size_t rows) {
    if (graph->context_limit == 0 || graph->context_limit > rows) graph->context_limit = rows;
}

void dnk_decoder_end(dnk_graph *graph, dnk_value *logits) {
    dnk_graph_output(graph, "logits", logits);
}

/* Whether `value` is an I32 vector whose length is a symbol that may be anything from `least` up. */
static bool is_index_port(const dnk_graph *graph, const dnk_value *value, int64_t least, size_t *out_symbol) {
    if (!value || value->type.dtype != DNK_I32 || value->type.rank != 1) return false;
    if (!dnk_dim_is_symbol(value->type.dims[0], out_symbol)) return false;
    const dnk_range range = dnk_symbol_range(graph->dims, *out_symbol);
    return range.low == least && range.high >= DNK_MAX_CONTEXT;
}

static bool list_mentions(const dnk_dim *const *dims, size_t count, size_t symbol) {
    for (size_t i = 0; i < count; i++) {
        if (dnk_dim_mentions(dims[i], symbol)) return true;
    }
    return false;
}

static bool node_mentions(const dnk_node *node, size_t symbol) {
    for (const dnk_field *field = node->op->fields; field && field->name; field++) {
        if (field->kind != DNK_FIELD_DIMS) continue;
        const dnk_dim_list *list = (const void *)((const char *)node->attrs + field->offset);
        if (list_mentions(list->items, list->count, symbol)) return true;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (list_mentions(node->outputs[i]->type.dims, node->outputs[i]->type.rank, symbol)) return true;
    }
    return false;
}

static size_t find_past(const dnk_graph *graph) {
    size_t symbol = 0;
    if (!dnk_symbol_find(graph->dims, dnk_str_of("past"), &symbol)) return SIZE_MAX;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        if (node_mentions(node, symbol)) return symbol;
    }
    return SIZE_MAX;
}

dnk_status dnk_decoder_find(const dnk_graph *graph, dnk_decoder *out, dnk_error *err) {
    *out = (dnk_decoder){.tokens = dnk_port_find(graph->inputs, graph->input_count, "tokens"),
                         .positions = dnk_port_find(graph->inputs, graph->input_count, "positions"),
                         .rows = dnk_port_find(graph->inputs, graph->input_count, "rows"),
                         .logits = dnk_port_find(graph->outputs, graph->output_count, "logits")};
    if (graph->input_count != 3 || !is_index_port(graph, out->tokens, 1, &out->new_symbol) ||
        !is_index_port(graph, out->rows, 0, &out->wanted_symbol) || !out->positions ||
        !dnk_type_equal(&out->positions->type, &out->tokens->type)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the graph's inputs are not a decoder's: tokens, positions and rows");
    }
    const dnk_type *logits = out->logits && out->logits->producer ? &out->logits->type : NULL;
    int64_t vocabulary = 0;
    if (graph->output_count != 1 || !logits || logits->dtype != DNK_F32 || logits->rank != 2 ||
        logits->dims[0] != out->rows->type.dims[0] || !dnk_dim_is_constant(logits->dims[1], &vocabulary) ||
        vocabulary < 1 || vocabulary > DNK_MAX_MATRIX_SIDE) {
        return dnk_fail(err, DNK_INVALID_MODEL,
                        "the graph's output is not a decoder's: logits, F32 [wanted, vocabulary]");
    }
    out->past_symbol = find_past(graph);
    if (out->past_symbol == out->new_symbol || out->past_symbol == out->wanted_symbol) {
        return dnk_fail(err, DNK_INVALID_MODEL, "the symbol 'past' cannot be the length of an input");
    }
    out->vocabulary = (size_t)vocabulary;
    return DNK_OK;
}

void dnk_decoder_bounds(const dnk_graph *graph, const dnk_decoder *decoder, size_t chunk, size_t context,
                        dnk_range *out) {
    for (size_t i = 0; i < dnk_symbol_count(graph->dims); i++) out[i] = dnk_symbol_range(graph->dims, i);
    out[decoder->new_symbol].high = (int64_t)chunk;
    out[decoder->wanted_symbol].high = (int64_t)chunk;
    const size_t past = decoder->past_symbol;
    if (past != SIZE_MAX && out[past].high >= (int64_t)context) out[past].high = (int64_t)context - 1;
}
