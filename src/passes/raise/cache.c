/* present = Concat(past, new rows)  ->  CacheAppend(new rows), on a slot */
#include "ops/infer.h"
#include "ops/movement.h"
#include "passes/raise/heads.h"

enum { HEADS_AXIS = 1, TIME_AXIS, SIZE_AXIS, RANK };

/* The new rows, if the node is Concat(past, new rows) along time. */
static dnk_value *appended_rows(const dnk_raiser *raiser, const dnk_node *node, const dnk_value *past) {
    if (!node || node->op != &dnk_op_concat || node->input_count != 2 || dnk_input(node, 0) != past) return NULL;
    dnk_type expected = past->type;
    expected.dims[TIME_AXIS] = raiser->rows;
    const bool along_time = dnk_node_axis(node) == TIME_AXIS;
    return along_time && dnk_type_equal(&dnk_input(node, 1)->type, &expected) ? dnk_input(node, 1) : NULL;
}

/* What is known of a past input. */
typedef struct stream {
    dnk_value *rows; /* What its present appends. */
    dnk_append_attrs attrs;
    dnk_value *result; /* Of its CacheAppend, once there is one. */
} stream;

static dnk_status plan_port(dnk_raiser *raiser, const dnk_cache_port *port, stream **streams, dnk_error *err) {
    dnk_graph *graph = raiser->graph;
    const dnk_value *key = port->past[DNK_PORT_KEY];
    const dnk_dim *past = dnk_dim_sub(graph->dims, raiser->total, raiser->rows);
    const size_t heads =
        key->type.rank == RANK && dnk_dim_is(key->type.dims[0], 1) ? dnk_heads_in(&key->type, past, NULL) : 0;
    if (heads == 0 || !dnk_type_equal(&key->type, &port->past[DNK_PORT_VALUE]->type)) {
        return dnk_fail(err, DNK_UNSUPPORTED,
                        "'%s' and '%s' must both be [1, heads, past, head size], with at most %d heads of size %d",
                        key->name, port->past[DNK_PORT_VALUE]->name, DNK_MAX_HEADS, DNK_MAX_HEAD_SIZE);
    }
    const size_t slot = dnk_graph_slot(
        graph, (dnk_slot){.heads = heads, .head_size = (size_t)dnk_dim_range(key->type.dims[SIZE_AXIS]).low});
    for (size_t side = 0; side < 2; side++) {
        const dnk_value *input = port->past[side];
        const dnk_value *present = dnk_value_current(port->present[side]);
        const stream found = {appended_rows(raiser, present->producer, input), {(int64_t)slot, (int64_t)side}, NULL};
        if (!found.rows) {
            return dnk_fail(err, DNK_UNSUPPORTED,
                            "the present of '%s' is not that past followed by one row for each new token, so it "
                            "cannot be kept as a cache; it comes from %s node '%s'",
                            input->name, present->producer ? present->producer->op->name : "no", present->name);
        }
        streams[input->id] = dnk_graph_copy(graph, &found, 1, sizeof found);
    }
    return dnk_graph_status(graph, err);
}

/* A file may spell the Concat once for the present and again for its attention. */
static void replace_concats(dnk_raiser *raiser, stream *const *streams, size_t count) {
    dnk_graph *graph = raiser->graph;
    for (dnk_node *node = graph->first; node && graph->status == DNK_OK; node = node->next) {
        const dnk_value *past = node->removed ? NULL : dnk_input(node, 0);
        stream *s = past && past->id < count ? streams[past->id] : NULL;
        if (!s || appended_rows(raiser, node, past) != s->rows) continue;
        graph->cursor = node;
        if (!s->result) {
            const dnk_slot slot = graph->slots[s->attrs.slot];
            dnk_value *rows = dnk_raise_heads(raiser, s->rows, (dnk_heads){slot.heads, slot.head_size}, NULL);
            s->result = DNK_APPLY(graph, &dnk_op_cache_append, node->name, &s->attrs, rows);
        }
        dnk_graph_replace(graph, node->outputs[0], s->result);
    }
}

static bool is_present(const dnk_port *port) {
    return dnk_made_by(dnk_value_current(port->value), &dnk_op_cache_append) && strcmp(port->name, "logits") != 0;
}

static dnk_status remove_ports(dnk_graph *graph, stream *const *streams, dnk_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < graph->output_count; i++) {
        if (is_present(&graph->outputs[i])) {
            dnk_value_current(graph->outputs[i].value)->uses--;
        } else {
            graph->outputs[kept++] = graph->outputs[i];
        }
    }
    graph->output_count = kept;
    dnk_graph_tidy(graph);
    kept = 0;
    for (size_t i = 0; i < graph->input_count; i++) {
        const dnk_port port = graph->inputs[i];
        if (!streams[port.value->id]) {
            graph->inputs[kept++] = port;
        } else if (port.value->uses > 0) {
            dnk_graph_fail(graph, DNK_UNSUPPORTED,
                           "'%.200s' is read apart from its present, so it cannot be kept as a cache", port.name);
        }
    }
    graph->input_count = kept;
    return dnk_graph_status(graph, err);
}

dnk_status dnk_raise_cache(dnk_raiser *raiser, const dnk_cache_port *ports, size_t count, dnk_error *err) {
    dnk_graph *graph = raiser->graph;
    size_t ids = 0;
    for (size_t i = 0; i < graph->input_count; i++) {
        if (graph->inputs[i].value->id >= ids) ids = graph->inputs[i].value->id + 1;
    }
    stream **streams = dnk_graph_alloc(graph, ids, sizeof *streams); /* By the id of an input. */
    if (!streams) return dnk_fail_memory(err);
    for (size_t i = 0; i < count; i++) DNK_TRY(plan_port(raiser, &ports[i], streams, err));
    replace_concats(raiser, streams, ids);
    DNK_TRY(dnk_graph_status(graph, err));
    return remove_ports(graph, streams, err);
}
