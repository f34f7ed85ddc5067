/* Measures activations by running the measuring graphs on ONNX Runtime's CPU provider. */
#include <math.h>
#include <stdlib.h>

#include "api/export.h"
#include "backend/static/static.h"
#include "base/size.h"

/* The text fills the context once, repeating itself if it must. More of it then goes into short sequences, because the
 * largest activations are those of a sequence's first token. */
enum { FURTHER_TOKENS = 2048, SHORT_SEQUENCE = 128, READ_BYTES_PER_TOKEN = 16 };

dnk_status dnk_calibration_read(const dnk_tokenizer *tokenizer, dnk_str text, size_t window, size_t context,
                                dnk_calibration *out, dnk_error *err) {
    const dnk_vocabulary *vocabulary = dnk_text_vocabulary(tokenizer);
    text = dnk_str_cut(text, (context + FURTHER_TOKENS) * READ_BYTES_PER_TOKEN);
    dnk_status status = dnk_vocabulary_encode(vocabulary, text, NULL, 0, &out->text, err);
    DNK_TRY(dnk_annotate(err, status, "the calibration text"));
    if (out->text.count < window) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "the calibration text has %zu tokens, under one window of %zu; give a few pages",
                        out->text.count, window);
    }
    return dnk_vocabulary_encode(vocabulary, dnk_str_of(""), NULL, DNK_ENCODE_ADD_SPECIAL, &out->opening, err);
}

void dnk_calibration_free(dnk_calibration *calibration) {
    free(calibration->text.items);
    free(calibration->opening.items);
}

typedef struct run {
    dnk_calibration *calibration;
    dnk_program *program;
    dnk_state *state;
    int32_t *tokens; /* A window. */
    const char *output;
    dnk_ranges *ranges;
    size_t total;
} run;

static dnk_status widen(const run *r, dnk_error *err) {
    const dnk_tensor *ends = dnk_static_output(r->program, r->output);
    if (!ends || dnk_tensor_count(ends) != 2 * r->ranges->count) {
        return dnk_fail(err, DNK_UNSUPPORTED, "the graph did not report its ranges");
    }
    for (size_t i = 0; i < r->ranges->count; i++) {
        const float *pair = (const float *)ends->data + 2 * i;
        if (!isfinite(pair[0]) || !isfinite(pair[1])) {
            return dnk_fail(err, DNK_INVALID_MODEL, "an activation is not finite");
        }
        dnk_interval_include(r->ranges->spans[i], pair, 2);
    }
    return DNK_OK;
}

static dnk_status run_window(const run *r, size_t position, dnk_error *err) {
    dnk_calibration *c = r->calibration;
    const size_t window = r->program->chunk;
    for (size_t i = 0; i < window; i++) {
        r->tokens[i] =
            position + i == 0 && c->opening.count ? c->opening.items[0] : c->text.items[(c->used + i) % c->text.count];
        if ((size_t)r->tokens[i] < r->program->vocabulary) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the text has the token %d, which the model lacks",
                        (int)r->tokens[i]);
    }
    const dnk_segment segment = {r->state, r->tokens, window, position, 0};
    DNK_TRY(r->program->backend->step(r->program, &(dnk_step){.segments = &segment, .segment_count = 1}, err));
    DNK_TRY(widen(r, err));
    c->used += window;
    if (!c->options->progress || c->options->progress(c->options->user_data, dnk_min(c->used, r->total), r->total)) {
        return DNK_OK;
    }
    return dnk_fail(err, DNK_CANCELLED, "cancelled");
}

static dnk_status run_text(run *r, size_t context, dnk_error *err) {
    const size_t window = r->program->chunk;
    r->total = dnk_min(dnk_max(r->calibration->text.count, context - context % window), context + FURTHER_TOKENS);
    size_t length = context;
    for (size_t position = 0; r->calibration->used < r->total; position += window) {
        if (position + window > length) {
            position = 0;
            length = dnk_min(dnk_max(SHORT_SEQUENCE, window), context);
        }
        DNK_TRY(run_window(r, position, err));
    }
    return DNK_OK;
}

dnk_status dnk_calibration_run(void *calibration, const dnk_pipeline *pipeline, const char *folder, const char *output,
                               dnk_ranges *ranges, dnk_error *err) {
    run r = {.calibration = calibration,
             .tokens = calloc(pipeline->window, sizeof *r.tokens),
             .output = output,
             .ranges = ranges};
    const dnk_program_options options = {.threads = r.calibration->options->threads};
    const size_t context = pipeline->contexts[0];
    dnk_status status =
        r.tokens ? dnk_static_open(pipeline, folder, false, &options, &r.program, err) : dnk_fail_memory(err);
    if (status == DNK_OK) status = dnk_backend_static.create_state(r.program, context, &r.state, err);
    if (status == DNK_OK) status = run_text(&r, context, err);
    if (r.state) dnk_backend_static.destroy_state(r.state);
    if (r.program) dnk_backend_static.destroy(r.program);
    free(r.tokens);
    return dnk_annotate(err, status, "calibrating");
}
