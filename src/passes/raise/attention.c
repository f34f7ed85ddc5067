/* softmax(scale * Q . K + causal mask) . V, over the keys and values of one slot  ->  Attention
 *
 * The scores may have a soft cap, and the mask a window. The proof starts at the second MatMul and works back, for any
 * head, query, key and column at once. */
#include <math.h>

#include "ops/infer.h"
#include "ops/math.h"
#include "passes/fold.h"
#include "passes/raise/band.h"
#include "passes/raise/heads.h"

typedef struct proof {
    const dnk_raiser *raiser;
    dnk_tracer tracer;
    dnk_heads heads;
    const dnk_dim *head, *column;

    const dnk_node *appends[2]; /* Of the keys and of the values. */
    dnk_value *masked;          /* What Softmax reads. */
    dnk_value *scores;          /* Q . K */
    dnk_value *queries;
    double scale;
    float cap;     /* 0: none. */
    size_t window; /* 0: none. */
} proof;

/* Whether `place` is this head's entry for the query and the key, in a tensor that has one for each. */
static bool is_pair_entry(proof *p, const dnk_place *place) {
    return dnk_heads_in(&place->value->type, p->raiser->rows, p->raiser->total) == p->heads.count &&
           dnk_head_place_is(&p->tracer, place, p->head, p->tracer.query, p->tracer.key);
}

/* Whether `place` is a multiple of the cache's entry for the key, in the KV head of this head's group. */
static bool match_cache(proof *p, const dnk_place *place, size_t side, double *out_factor) {
    dnk_tracer *tracer = &p->tracer;
    const dnk_product view = dnk_trace_view(tracer, place);
    const dnk_node *append = dnk_made_by(view.load.value, &dnk_op_cache_append);
    if (!append) return false;
    const dnk_append_attrs *attrs = append->attrs;
    const dnk_slot slot = tracer->graph->slots[attrs->slot];
    if (attrs->values != (int64_t)side || slot.head_size != p->heads.size || p->heads.count % slot.heads != 0) {
        return false;
    }
    p->appends[side] = append;
    *out_factor = view.factor;
    const dnk_dim *group = dnk_dim_div(tracer->dims, p->head, dnk_trace_number(tracer, p->heads.count / slot.heads));
    return dnk_head_place_is(tracer, &view.load, group, tracer->key, p->column);
}

/* result = Softmax . V */
static bool match_mixing(proof *p, dnk_value *result) {
    dnk_tracer *tracer = &p->tracer;
    const dnk_place place = dnk_head_place(tracer, result, p->head, tracer->query, p->column);
    dnk_place factors[2];
    double factor = 0;
    if (!dnk_place_factors(tracer, &place, tracer->key, factors)) return false;
    if (!match_cache(p, &factors[1], DNK_PORT_VALUE, &factor) || factor != 1) return false;

    /* The mask is yet to be proven causal. Then each query sees itself, and so no row of the Softmax is NaN. */
    tracer->softmax_is_finite = true;
    const dnk_product weight = dnk_trace_view(tracer, &factors[0]);
    tracer->softmax_is_finite = false;
    const dnk_node *softmax = dnk_made_by(weight.load.value, &dnk_op_softmax);
    if (!softmax || weight.factor != 1 || (tracer->assumed && tracer->assumed != weight.load.value)) return false;
    p->masked = dnk_input(softmax, 0);
    const size_t rank = p->masked->type.rank;
    return dnk_axis_index(((const dnk_softmax_attrs *)softmax->attrs)->axis, rank) == rank - 1 &&
           is_pair_entry(p, &weight.load);
}

/* masked = scale * scores in the query's band, and is hidden elsewhere. */
static bool match_entry(void *context, const dnk_element *entry, bool in_band) {
    proof *p = context;
    if (in_band ? entry->constant != 0 : !(entry->constant <= p->raiser->hiding)) return false;
    if (entry->count != 1) return !in_band && entry->count == 0;

    const dnk_product *score = entry->products;
    if (!p->scores) {
        p->scores = score->load.value;
        p->scale = score->factor;
    }
    return score->wave.kind == DNK_WAVE_NONE && score->load.value == p->scores && is_pair_entry(p, &score->load) &&
           (score->factor == p->scale || (!in_band && score->factor == 0));
}

static bool match_mask(proof *p) {
    const dnk_place place = dnk_head_place(&p->tracer, p->masked, p->head, p->tracer.query, p->tracer.key);
    return dnk_prove_band(&p->tracer, &place, match_entry, p, &p->window);
}

/* cap * tanh(factor * x) is SoftCap(cap * factor * x). So a factor that is not 1 / cap is part of the scale. */
static bool match_cap(proof *p) {
    dnk_tracer *tracer = &p->tracer;
    const dnk_node *curve = dnk_made_by(p->scores, &dnk_op_tanh);
    if (!curve) return true;
    dnk_tracer_assume(tracer, DNK_KEY_ANY);
    const dnk_place place = dnk_head_place(tracer, dnk_input(curve, 0), p->head, tracer->query, tracer->key);
    const dnk_product view = dnk_trace_view(tracer, &place);
    p->cap = (float)p->scale;
    p->scale *= view.factor;
    p->scores = view.load.value;
    return isnormal(p->cap) && p->cap > 0 && is_pair_entry(p, &view.load);
}

/* scores = Q . K */
static bool match_scores(proof *p) {
    dnk_tracer *tracer = &p->tracer;
    dnk_tracer_assume(tracer, DNK_KEY_ANY);
    const dnk_place place = dnk_head_place(tracer, p->scores, p->head, tracer->query, tracer->key);
    dnk_place factors[2];
    double factor = 0;
    if (!dnk_made_by(p->scores, &dnk_op_mat_mul) || !dnk_place_factors(tracer, &place, p->column, factors)) {
        return false;
    }
    if (!match_cache(p, &factors[1], DNK_PORT_KEY, &factor)) return false;
    p->scale *= factor;
    p->queries = factors[0].value;
    const dnk_dim *size = dnk_dim_constant(tracer->graph->dims, (int64_t)p->heads.size);
    return dnk_heads_in(&p->queries->type, p->raiser->rows, size) == p->heads.count &&
           dnk_head_place_is(tracer, &factors[0], p->head, tracer->query, p->column);
}

static int64_t slot_of(const proof *p, size_t side) {
    return ((const dnk_append_attrs *)p->appends[side]->attrs)->slot;
}

static bool prove(proof *p, const dnk_node *root) {
    dnk_value *result = root->outputs[0];
    p->heads.count = dnk_heads_in(&result->type, p->raiser->rows, NULL);
    if (p->heads.count == 0 || !dnk_heads_in(&dnk_input(root, 0)->type, p->raiser->rows, p->raiser->total)) {
        return false;
    }
    p->heads.size = (size_t)dnk_dim_range(result->type.dims[result->type.rank - 1]).low;
    if (!dnk_tracer_begin(&p->tracer, p->raiser->graph)) return false;
    p->head = dnk_any_head(&p->tracer, p->heads.count);
    p->column = dnk_any_head(&p->tracer, p->heads.size);
    const bool holds = match_mixing(p, result) && match_mask(p) && match_cap(p) && match_scores(p) &&
                       slot_of(p, DNK_PORT_KEY) == slot_of(p, DNK_PORT_VALUE);
    return dnk_tracer_end(&p->tracer) && holds && isfinite((float)p->scale);
}

enum { MOST_DERIVED = 128, REACH = 4096 }; /* One layer's attention is within these, which keep the pass linear. */

/* How many of the node's inputs are results of those nodes. */
static size_t count_reads(const dnk_node *node, const dnk_node *const *producers, size_t count) {
    size_t reads = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const dnk_value *input = dnk_input(node, i);
        for (size_t k = 0; input && k < count; k++) reads += input->producer == producers[k];
    }
    return reads;
}

/* Whether all that is computed from a slot's two CacheAppend nodes leads to `reader`, and ends there. */
static bool is_only_reader(const dnk_node *reader, const dnk_node *const appends[2]) {
    const dnk_node *node = reader;
    for (size_t found = 0, seen = 0; found < 2; seen++) {
        node = node->previous;
        if (!node || seen == REACH) return false;
        found += node == appends[0] || node == appends[1];
    }
    const dnk_node *derived[MOST_DERIVED];
    size_t count = 0;
    size_t open = 0; /* Uses of their results that have not been met yet. */
    for (; node != reader; node = node->next) {
        const size_t reads = count_reads(node, derived, count);
        if (reads == 0 && node != appends[0] && node != appends[1]) continue;
        if (count == MOST_DERIVED) return false;
        derived[count++] = node;
        open -= reads;
        for (size_t i = 0; i < node->output_count; i++) open += node->outputs[i]->uses;
    }
    return open == count_reads(reader, derived, count);
}

static void raise_at(dnk_raiser *raiser, dnk_node *root, bool *attended) {
    dnk_graph *graph = raiser->graph;
    proof p = {.raiser = raiser};
    if (!prove(&p, root)) return;
    const int64_t slot = slot_of(&p, DNK_PORT_KEY);
    if (p.window && (attended[slot] || !is_only_reader(root, p.appends))) return; /* Others may need older keys. */
    attended[slot] = true;
    graph->slots[slot].window = p.window;
    graph->cursor = root;
    double factor = 1;
    dnk_value *queries = dnk_raise_heads(raiser, p.queries, p.heads, &factor);
    const dnk_attention_attrs attrs = {.slot = slot, .scale = (float)(p.scale * factor), .soft_cap = p.cap};
    dnk_value *mixed = DNK_APPLY(graph, &dnk_op_attention, root->name, &attrs, queries,
                                 dnk_input(p.appends[DNK_PORT_KEY], 0), dnk_input(p.appends[DNK_PORT_VALUE], 0));

    /* Back to [heads..., new, size]. The file's own Transpose undoes this one. */
    const dnk_type *type = &root->outputs[0]->type;
    const dnk_dim *shape[] = {raiser->rows, dnk_dim_constant(graph->dims, (int64_t)p.heads.count),
                              type->dims[type->rank - 1]};
    mixed = dnk_transpose(graph, root->name, dnk_reshape_to(graph, mixed, 3, shape), (int64_t[]){1, 0, 2});
    dnk_graph_replace(graph, root->outputs[0], dnk_reshape_to(graph, mixed, type->rank, type->dims));
}

void dnk_raise_attention(dnk_raiser *raiser) {
    dnk_graph *graph = raiser->graph;
    bool *attended = dnk_graph_alloc(graph, graph->slot_count, sizeof *attended);
    for (dnk_node *node = graph->first; node && graph->status == DNK_OK; node = node->next) {
        if (!node->removed && node->op == &dnk_op_mat_mul) raise_at(raiser, node, attended);
    }
    dnk_graph_tidy(graph);
}
