#include "api/tooling_memory.h"

#include "base/size.h"
#include "graph/op.h"
#include "graph/plan.h"
#include "passes/passes.h"

dnk_status dnk_memory_report(const dnk_fit *fit, json_t *report, dnk_error *err) {
    const dnk_needs *needs = &fit->needs;
    const uint64_t rest = needs->working + needs->tokenizer;            /* Scripts count on three parts that add up. */
    json_t *figures = json_pack("{sI sI sI sI sI sI so sb sb ss? s[]}", //
                                "memory_bytes", (json_int_t)dnk_needs_peak(needs),           //
                                "weight_bytes", (json_int_t)needs->weights,                  //
                                "cache_bytes", (json_int_t)needs->cache,                     //
                                "activation_bytes", (json_int_t)rest,                        //
                                "tokenizer_bytes", (json_int_t)needs->tokenizer,             //
                                "cache_bytes_per_token", (json_int_t)needs->cache_per_token, //
                                "available_bytes",
                                fit->available > INT64_MAX ? json_null() : json_integer((json_int_t)fit->available), //
                                "fits", fit->fits,                                                                   //
                                "lower_bound", needs->device.lower_bound,                                            //
                                "memory_note", dnk_fit_note(fit)[0] ? dnk_fit_note(fit) : NULL,                      //
                                "unknown_symbols");
    return json_object_update_new(report, figures) != 0 ? dnk_fail_memory(err) : DNK_OK;
}

/* ---- Plain graphs ---- */

static dnk_status add_bytes(const dnk_graph *graph, const dnk_port *ports, size_t count, const dnk_range *bounds,
                            size_t *total, dnk_error *err) {
    for (size_t i = 0; i < count; i++) {
        size_t bytes = 0;
        DNK_TRY(dnk_value_max_bytes(graph, ports[i].value, bounds, &bytes, err));
        if (!dnk_size_add(*total, bytes, total) || *total > PTRDIFF_MAX / 2) {
            return dnk_fail(err, DNK_LIMIT_EXCEEDED, "'%.100s' can be too large to address", ports[i].name);
        }
    }
    return DNK_OK;
}

static dnk_status measure_arena(const dnk_graph *graph, const dnk_range *bounds, size_t *out, dnk_error *err) {
    dnk_plan plan;
    DNK_TRY(dnk_plan_create(graph, bounds, &plan, err));
    *out = plan.bytes;
    dnk_plan_free(&plan);
    return add_bytes(graph, graph->inputs, graph->input_count, bounds, out, err);
}

typedef struct search {
    const dnk_graph *graph;
    bool *settled; /* By symbol: it is listed already, or a node measures it. */
    dnk_memory_needs *needs;
} search;

static bool list_symbol(size_t symbol, dnk_range range, void *context) {
    (void)range;
    const search *s = context;
    if (!s->settled[symbol]) s->needs->unknown[s->needs->unknown_count++] = dnk_symbol_name(s->graph->dims, symbol);
    s->settled[symbol] = true;
    return false;
}

/* A size that only its integer type bounds counts as unbounded. */
static void list_unbounded(search *s, const dnk_type *type) {
    for (size_t axis = 0; axis < type->rank; axis++) {
        if (dnk_dim_range(type->dims[axis]).high >= INT32_MAX) dnk_dim_any_symbol(type->dims[axis], list_symbol, s);
    }
}

static void find_unknown(search *s) {
    for (size_t i = 0; i < s->graph->input_count; i++) list_unbounded(s, &s->graph->inputs[i].value->type);
    for (const dnk_node *node = s->graph->first; node; node = node->next) {
        size_t measured = 0;
        if (node->op->measure && dnk_dim_is_symbol(((const dnk_dim_list *)node->attrs)->items[0], &measured)) {
            s->settled[measured] = true;
        }
        for (size_t i = 0; i < node->output_count; i++) list_unbounded(s, &node->outputs[i]->type);
    }
}

dnk_status dnk_memory_of_plain(dnk_graph *graph, dnk_memory_needs *out, dnk_error *err) {
    const size_t symbols = dnk_symbol_count(graph->dims);
    dnk_weights_summary weights;
    DNK_TRY(dnk_weights_summarize(graph, &weights, err));
    *out =
        (dnk_memory_needs){.weights = weights.bytes, .unknown = dnk_graph_alloc(graph, symbols, sizeof *out->unknown)};
    search s = {graph, dnk_graph_alloc(graph, symbols, sizeof *s.settled), out};
    dnk_range *bounds = dnk_graph_alloc(graph, symbols, sizeof *bounds);
    if (!out->unknown || !s.settled || !bounds) return dnk_fail_memory(err);
    find_unknown(&s);
    if (out->unknown_count > 0) return DNK_OK;
    for (size_t i = 0; i < symbols; i++) bounds[i] = dnk_symbol_range(graph->dims, i);
    size_t bytes = 0;
    DNK_TRY(measure_arena(graph, bounds, &bytes, err));
    DNK_TRY(add_bytes(graph, graph->outputs, graph->output_count, bounds, &bytes, err));
    out->activations = bytes;
    return DNK_OK;
}
