#include "backend/opencl/self_check.h"

#include <math.h>
#include <stdlib.h>

#include "backend/feed.h"
#include "backend/opencl/kernels/attention.h"
#include "backend/opencl/probe.h"
#include "backend/opencl/program.h"
#include "base/map.h"
#include "base/size.h"
#include "ops/model.h"

/* The steps start after a seeded past, just short of a block of positions, and go on beyond it. */
enum { MOST_ROWS = 33, PAST = DNK_CL_BLOCK - 6, CONTEXT = PAST + 1 + MOST_ROWS + 1 + 2 };
static const size_t step_rows[] = {1, MOST_ROWS, 1, 2};

/* Of the largest result so far. Products in half are some ten times closer. */
static const float tolerance = 0.01F;

/* A probe, on the device and on the reference kernels. */
typedef struct trial {
    dnk_graph *graph;
    size_t tokens;
    dnk_program *program;
    dnk_state *state;
    dnk_frame frame;
    dnk_feed feed;
    dnk_cache cache; /* The reference's. */
    float *actual;
    float *expected;
    float largest;
    dnk_random random;
} trial;

static dnk_status seed_past(trial *t, dnk_dtype kv, dnk_error *err) {
    const dnk_slot slot = t->graph->slots[0];
    const size_t width = slot.heads * slot.head_size;
    const dnk_cache_rows rows = {.state = t->state,
                                 .count = PAST,
                                 .keys = dnk_graph_alloc(t->graph, PAST * width, sizeof(float)),
                                 .values = dnk_graph_alloc(t->graph, PAST * width, sizeof(float))};
    t->cache = (dnk_cache){slot.head_size, kv, dnk_graph_alloc(t->graph, CONTEXT * width, dnk_dtype_size(kv)),
                           dnk_graph_alloc(t->graph, CONTEXT * width, dnk_dtype_size(kv)), slot.window};
    DNK_TRY(dnk_graph_status(t->graph, err));
    dnk_cl_probe_fill(&t->random, PAST, width, rows.keys);
    dnk_cl_probe_fill(&t->random, PAST, width, rows.values);
    dnk_floats_store(kv, t->cache.keys, 0, PAST * width, rows.keys);
    dnk_floats_store(kv, t->cache.values, 0, PAST * width, rows.values);
    return t->program->backend->write_cache(t->program, &rows, err);
}

static dnk_status begin(trial *t, dnk_cl_context *context, dnk_program_options options, dnk_error *err) {
    options.context = CONTEXT;
    options.chunk = MOST_ROWS;
    options.notes = NULL;
    options.mapping = (dnk_bytes){0}; /* The probe's own tables lie on the heap. */
    DNK_TRY(dnk_cl_compile(context, t->graph, &options, &t->program, err));
    DNK_TRY(t->program->backend->create_state(t->program, CONTEXT, &t->state, err));
    DNK_TRY(dnk_feed_create(t->graph, MOST_ROWS, CONTEXT, &t->frame, &t->feed, err));
    t->actual = dnk_graph_alloc(t->graph, MOST_ROWS * t->program->vocabulary, sizeof(float));
    t->expected = dnk_graph_alloc(t->graph, MOST_ROWS * t->program->vocabulary, sizeof(float));
    DNK_TRY(dnk_graph_status(t->graph, err));
    return t->graph->slot_count ? seed_past(t, options.kv, err) : DNK_OK;
}

static void end(trial *t) {
    if (t->state) t->program->backend->destroy_state(t->state);
    if (t->program) t->program->backend->destroy(t->program);
    dnk_frame_free(&t->frame);
    dnk_graph_destroy(t->graph);
}

static dnk_status step_both(trial *t, size_t position, size_t rows, dnk_error *err) {
    int32_t tokens[MOST_ROWS];
    for (size_t i = 0; i < rows; i++) tokens[i] = (int32_t)((position + i) % t->tokens);
    const dnk_segment segment = {t->state, tokens, rows, position, rows};
    DNK_TRY(t->program->backend->step(t->program, &(dnk_step){&segment, 1, t->actual, NULL}, err));

    DNK_TRY(dnk_feed_step(&t->feed, &(dnk_step){&segment, 1, t->expected, NULL}, &t->frame, err));
    const dnk_run run = {position, rows, &t->cache};
    const dnk_call *planned = t->frame.calls;
    for (const dnk_node *node = t->graph->first; node; node = node->next) {
        dnk_call call = *planned++;
        call.runs = &run;
        call.run_count = 1;
        DNK_TRY(dnk_frame_run(&t->frame, node, &call, err));
    }
    return DNK_OK;
}

/* The index of the first wrong result, or `count`. Damaged weights, whose results are not finite, blame no kernel. */
static size_t first_wrong(trial *t, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(t->expected[i])) return count;
        t->largest = fmaxf(t->largest, fabsf(t->expected[i]));
    }
    size_t i = 0;
    while (i < count && fabsf(t->actual[i] - t->expected[i]) <= tolerance * t->largest) i++;
    return i;
}

static const char *weights_of(const dnk_node *node) {
    const dnk_value *weights = node->op->matrix_inputs ? dnk_input(node, DNK_LINEAR_WEIGHTS) : NULL;
    return weights && weights->matrix->format ? weights->matrix->format->name : NULL;
}

static dnk_status check_node(dnk_cl_context *context, const dnk_graph *graph, const dnk_node *node,
                             const dnk_program_options *options, bool *passed, dnk_error *err) {
    trial t = {.largest = 0x1p-10F, .random = {2}};
    dnk_status status = dnk_cl_probe_create(graph, node, &t.graph, &t.tokens, err);
    if (status == DNK_OK) status = begin(&t, context, *options, err);
    size_t position = PAST;
    for (size_t i = 0; i < DNK_COUNT_OF(step_rows) && status == DNK_OK && *passed; position += step_rows[i++]) {
        const size_t count = step_rows[i] * t.program->vocabulary;
        status = step_both(&t, position, step_rows[i], err);
        const size_t wrong = status == DNK_OK ? first_wrong(&t, count) : count;
        if (wrong == count) continue;
        *passed = false;
        const char *weights = weights_of(node);
        dnk_error_set(err, "%s%s%s gave %g instead of %g on %zu %s", node->op->name, weights ? " in " : "",
                      weights ? weights : "", t.actual[wrong], t.expected[wrong], step_rows[i],
                      step_rows[i] == 1 ? "row" : "rows");
    }
    end(&t);
    return dnk_annotate(err, status, "the self-check of %s", node->op->name);
}

/* Layers repeat, so a model has some ten kinds of node. The limit bounds the time that an odd graph takes. */
enum { MOST_KINDS = 64 };

/* The first node of each kind. */
static size_t choose_nodes(const dnk_graph *graph, const dnk_node *out[MOST_KINDS]) {
    uint64_t kinds[MOST_KINDS];
    size_t count = 0;
    for (const dnk_node *node = graph->first; node && count < MOST_KINDS; node = node->next) {
        const uint64_t kind = dnk_cl_probe_kind(graph, node);
        bool known = node->op == &dnk_op_select_rows; /* Every probe ends in one. */
        for (size_t i = 0; i < count && !known; i++) known = kinds[i] == kind;
        if (known) continue;
        kinds[count] = kind;
        out[count++] = node;
    }
    return count;
}

uint64_t dnk_cl_self_check_key(const dnk_graph *graph) {
    const dnk_node *nodes[MOST_KINDS];
    const size_t count = choose_nodes(graph, nodes);
    uint64_t key = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t facts[] = {dnk_cl_probe_kind(graph, nodes[i]), dnk_cl_probe_weights(nodes[i])};
        key = dnk_hash(facts, sizeof facts, key);
    }
    return key;
}

dnk_status dnk_cl_self_check(dnk_cl_context *context, const dnk_graph *graph, const dnk_program_options *options,
                             bool *out_passed, dnk_error *err) {
    const dnk_node *nodes[MOST_KINDS];
    const size_t count = choose_nodes(graph, nodes);
    *out_passed = true;
    for (size_t i = 0; i < count && *out_passed; i++) {
        DNK_TRY(check_node(context, graph, nodes[i], options, out_passed, err));
    }
    return DNK_OK;
}
