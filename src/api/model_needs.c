#include "api/model_needs.h"

#include "api/model_static.h"
#include "backend/static/static.h"
#include "base/size.h"
#include "graph/decoder.h"

/* What does not follow from a model's shapes, as measured on the command-line program. */
enum {
    PROGRAM_BYTES = 9 << 20, /* The code of the library and of those that it links, stacks, and the heap's slack. */
    NODE_BYTES = 4 << 10,    /* A node's share of the graph, of its compiled form and of reading both. */
    LOGIT_BYTES = 20,        /* For each id: a sequence's two rows of logits, and its sampler's three arrays. */
    POSITION_BYTES = 8,      /* A sequence's two copies of a token. */
    PROBE_TOKENS = 1024      /* A whole number of any back end's pages. */
};

/* No machine has this much, and a few such sizes add up without overflow. */
#define LARGEST (UINT64_C(1) << 60)

static uint64_t bounded(uint64_t bytes) {
    return bytes < LARGEST ? bytes : LARGEST;
}

static uint64_t sequence_bytes(size_t vocabulary, size_t context) {
    return PROGRAM_BYTES + (uint64_t)vocabulary * LOGIT_BYTES + (uint64_t)context * POSITION_BYTES;
}

dnk_demand dnk_demand_of(const dnk_imported *imported, const dnk_model_settings *settings, bool mapped) {
    const dnk_stored_text *text = &imported->text;
    return (dnk_demand){.settings = settings,
                        .imported = imported,
                        .tokenizer = text->status == DNK_OK ? (uint64_t)text->vocabulary.size + text->chat.size : 0,
                        .mapped = mapped};
}

/* What a position takes until a ring is full: so, with every step as long as the probe. */
static uint64_t cache_per_token(const dnk_backend *backend, const dnk_graph *graph, dnk_program_options options) {
    options.chunk = options.context = PROBE_TOKENS;
    return bounded(backend->measure_state(graph, &options, PROBE_TOKENS)) / PROBE_TOKENS;
}

static dnk_status measure_graph(const dnk_graph *graph, const dnk_model_settings *settings, dnk_needs *out,
                                dnk_error *err) {
    const dnk_backend *backend = settings->backend;
    const dnk_program_options *program = &out->program;
    dnk_weights_summary weights;
    dnk_decoder decoder;
    DNK_TRY(dnk_weights_summarize(graph, &weights, err));
    DNK_TRY(dnk_decoder_find(graph, &decoder, err));
    const size_t limit = settings->options.context ? graph->context_limit : dnk_original_context(graph);
    DNK_TRY(dnk_model_settings_program(settings, limit, weights.format, &out->program, err));
    if (backend == &dnk_backend_static) { /* The model is yet to be exported. */
        if (!settings->options.context) out->program.context = dnk_min(program->context, DNK_EXPORTED_CONTEXT);
        out->device = dnk_static_footprint(program->chunk, decoder.vocabulary);
    } else {
        DNK_TRY(backend->measure(graph, program, &out->device, err));
    }
    memcpy(out->format, weights.name, sizeof out->format);
    out->weights = bounded(weights.bytes);
    out->cache = bounded(backend->measure_state(graph, program, program->context));
    out->first_cache = bounded(backend->measure_state(graph, program, program->chunk));
    out->cache_per_token = cache_per_token(backend, graph, *program);
    out->working = bounded(out->device.working) + (uint64_t)graph->node_count * NODE_BYTES +
                   sequence_bytes(decoder.vocabulary, program->context);
    return DNK_OK;
}

static uint64_t row_bytes(const dnk_demand *demand, size_t layer) {
    const dnk_pipeline_layer *shape = &demand->pipeline->layers[layer];
    return (uint64_t)2 * shape->heads * shape->head_size * dnk_dtype_size(demand->pipeline_kv);
}

/* A sequence has the whole cache of the smallest context that holds it. */
static uint64_t pipeline_cache(const dnk_demand *demand, size_t tokens) {
    const dnk_pipeline *pipeline = demand->pipeline;
    size_t rung = 0;
    while (rung + 1 < pipeline->context_count && pipeline->contexts[rung] < tokens) rung++;
    const size_t context = pipeline->open_context ? dnk_max(tokens, pipeline->window + 1) : pipeline->contexts[rung];
    uint64_t bytes = 0;
    for (size_t i = 0; i < pipeline->layer_count; i++) {
        bytes = bounded(bytes + bounded(row_bytes(demand, i) * dnk_static_cache_length(pipeline, i, context)));
    }
    return bytes;
}

static dnk_status measure_pipeline(const dnk_demand *demand, const dnk_model_settings *settings, dnk_needs *out,
                                   dnk_error *err) {
    const dnk_pipeline *pipeline = demand->pipeline;
    DNK_TRY(dnk_static_model_options(pipeline, settings, &out->program, err));
    const size_t context = out->program.context;
    for (size_t i = 0; i < pipeline->layer_count; i++) out->cache_per_token += row_bytes(demand, i);
    out->device = dnk_static_footprint(pipeline->window, pipeline->vocabulary);
    out->weights = bounded(demand->pipeline_weights);
    out->cache = pipeline_cache(demand, context);
    out->first_cache = pipeline->open_context ? out->cache : pipeline_cache(demand, 1);
    out->working = bounded(out->device.working) + sequence_bytes(pipeline->vocabulary, context);
    return DNK_OK;
}

dnk_status dnk_needs_measure(const dnk_demand *demand, size_t context, dnk_needs *out, dnk_error *err) {
    dnk_model_settings settings = *demand->settings;
    if (context) settings.options.context = (uint32_t)context;
    *out = (dnk_needs){.tokenizer = demand->tokenizer};
    return demand->imported ? measure_graph(demand->imported->graph, &settings, out, err)
                            : measure_pipeline(demand, &settings, out, err);
}
