#include "export/windows/emit.h"

enum { NAMED_NODES = 3 };

static const char *name_of(const dnk_node *node) {
    return node->name[0] ? node->name : node->op->name;
}

/* ---- For the ops ---- */

dnk_stored *dnk_windows_store(dnk_windows *windows, const dnk_value *matrix) {
    dnk_store *store = &windows->store;
    dnk_value_plan *plan = &windows->values[matrix->id];
    if (plan->stored) return plan->stored;
    plan->stored = dnk_arena_alloc(&windows->graph->arena, 1, sizeof *plan->stored);
    if (!plan->stored) return NULL;
    *plan->stored = (dnk_stored){.name = matrix->name, .packing = matrix->packing};
    if (matrix->matrix) plan->stored->source = *matrix->matrix;
    *(store->last ? &store->last->next : &store->first) = plan->stored;
    return store->last = plan->stored;
}

dnk_status dnk_windows_add_table(dnk_windows *windows, const dnk_value *result, dnk_stored *stored, bool by_position,
                                 dnk_error *err) {
    if (!stored) return dnk_fail_memory(err);
    dnk_row_table *table = windows->tables;
    const dnk_row_table *end = table + windows->table_count;
    while (table < end && (table->stored != stored || table->by_position != by_position)) table++;
    if (table == windows->tables + DNK_WINDOWS_MAX_LOOKUPS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the model is over the limit of %d tables", DNK_WINDOWS_MAX_LOOKUPS);
    }
    const size_t needed =
        by_position ? windows->options->contexts[windows->options->context_count - 1] : windows->decoder.vocabulary;
    if (stored->source.channels < needed) {
        return dnk_fail(err, DNK_UNSUPPORTED, "its table has %zu rows, but %zu are needed", stored->source.channels,
                        needed);
    }
    windows->table_count += table == end;
    *table = (dnk_row_table){.stored = stored, .by_position = by_position};
    stored->by_token |= !by_position;
    windows->values[result->id].table = table;
    return DNK_OK;
}

/* ---- The whole graph ---- */

static dnk_status refuse_unknown(const dnk_graph *graph, dnk_error *err) {
    dnk_buffer names = {0};
    size_t count = 0;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        if (dnk_emitter_find(node->op)) continue;
        if (count < NAMED_NODES) {
            dnk_buffer_printf(&names, "%s'%.80s' (%s)", count ? ", " : "", name_of(node), node->op->name);
        }
        count++;
    }
    if (count) {
        dnk_error_set(err, "%zu unraised %s cannot go into a static graph: %s%s", count, count == 1 ? "node" : "nodes",
                      dnk_buffer_str(&names).data,
                      count > NAMED_NODES ? " and others; 'dunnock inspect' lists them" : "");
    }
    dnk_buffer_free(&names);
    return count ? DNK_UNSUPPORTED : DNK_OK;
}

static bool has_token_rows(const dnk_decoder *decoder, const dnk_type *type) {
    return type->rank == 2 &&
           (type->dims[0] == decoder->tokens->type.dims[0] || type->dims[0] == decoder->rows->type.dims[0]);
}

static dnk_status plan_node(dnk_windows *windows, const dnk_node *node, dnk_error *err) {
    const dnk_emitter *emitter = dnk_emitter_find(node->op);
    for (size_t i = 0; i < node->output_count; i++) {
        if (has_token_rows(&windows->decoder, &node->outputs[i]->type)) continue;
        return dnk_fail(err, DNK_UNSUPPORTED, "a static graph needs its result to be a row for each token");
    }
    for (size_t i = 0; emitter->emit && i < node->input_count; i++) {
        if (!node->inputs[i] || !node->inputs[i]->matrix) continue;
        dnk_stored *stored = dnk_windows_store(windows, node->inputs[i]);
        if (!stored) return dnk_fail_memory(err);
        stored->multiplied = true;
    }
    return emitter->plan ? emitter->plan(windows, node, err) : DNK_OK;
}

dnk_status dnk_windows_plan(dnk_windows *windows, dnk_error *err) {
    dnk_graph *graph = windows->graph;
    DNK_TRY(dnk_decoder_find(graph, &windows->decoder, err));
    DNK_TRY(refuse_unknown(graph, err));
    windows->values = dnk_arena_alloc(&graph->arena, graph->value_count, sizeof *windows->values);
    windows->layers = dnk_arena_alloc(&graph->arena, graph->slot_count, sizeof *windows->layers);
    if (!windows->values || !windows->layers) return dnk_fail_memory(err);
    for (const dnk_node *node = graph->first; node; node = node->next) {
        const dnk_status status = plan_node(windows, node, err);
        DNK_TRY(dnk_annotate(err, status, "node '%.200s'", name_of(node)));
    }
    if (graph->slot_count == 0) return dnk_fail(err, DNK_UNSUPPORTED, "the model has no attention");
    for (size_t slot = 0; slot < graph->slot_count; slot++) {
        if (!windows->layers[slot].attention) {
            return dnk_fail(err, DNK_UNSUPPORTED, "no attention reads the cache of layer %zu", slot);
        }
    }
    return DNK_OK;
}

dnk_status dnk_export_windows_check(dnk_graph *graph, const dnk_windows_options *options, dnk_error *err) {
    static const dnk_windows_options smallest = {.window = 1, .contexts = {1}, .context_count = 1};
    dnk_windows windows = {.graph = graph, .options = options ? options : &smallest};
    windows.layout = windows.options->layout;
    DNK_TRY(dnk_windows_plan(&windows, err));
    return windows.layout && windows.layout->check ? windows.layout->check(&windows, err) : DNK_OK;
}
