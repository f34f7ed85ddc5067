/* The tokens to calibrate on: sequences of equal length, from a text as far as it goes, and then by the model. */
#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"
#include "calibrate/study.h"
#include "generate/sampler.h"
#include "passes/passes.h"

enum {
    LENGTH = 256,
    LONE_LENGTH = 2048, /* For a graph that takes one sequence a step, and so is calibrated on one. */
    LEAST_TOKENS = 2048,
    TOKENS_PER_INPUT = 5, /* Of the deepest matrix. With few, the feedback fits the sample and not the model. */
    MOST_SEQUENCES = 256,
    BATCH = 48,
    BATCH_CACHE_BYTES = 256 << 20,
    CHAT_EVERY = 4
};

static void choose_sizes(dnk_study *study) {
    size_t depth = 0;
    for (size_t i = 0; i < study->subject_count; i++) depth = dnk_max(depth, study->subjects[i].running.depth);
    const size_t tokens = dnk_min(dnk_max(TOKENS_PER_INPUT * depth, LEAST_TOKENS), DNK_CALIBRATION_TOKENS);
    study->length = dnk_min(study->batches ? LENGTH : LONE_LENGTH, dnk_original_context(study->graph));
    study->sequences = study->batches ? dnk_min(tokens / study->length, MOST_SEQUENCES) : 1;
}

/* ---- Given tokens ---- */

static size_t append(const dnk_study *study, const int32_t *tokens, size_t count, int32_t *sequence, size_t used) {
    count = dnk_min(count, study->length - used);
    if (count) memcpy(sequence + used, tokens, count * sizeof *tokens);
    return used + count;
}

/* Returns how many of the sequence's tokens it set. A long text gives passages from all over it. */
static size_t start_sequence(const dnk_study *study, size_t index, dnk_random *random) {
    const dnk_calibrating *options = study->options;
    int32_t *sequence = study->tokens + index * study->length;
    const size_t opened = dnk_min(options->opening.count, study->length / 2);
    const size_t first = index * dnk_max(study->length - opened, options->text.count / study->sequences);
    const dnk_tokens chat = options->chat_opening;
    if (first >= options->text.count && index % CHAT_EVERY == 1 && chat.count && chat.count <= study->length / 2) {
        return append(study, chat.items, chat.count, sequence, 0);
    }
    append(study, options->opening.items, opened, sequence, 0);
    if (first < options->text.count) {
        return append(study, options->text.items + first, options->text.count - first, sequence, opened);
    }
    sequence[opened] = (int32_t)(dnk_random_next(random) % study->vocabulary);
    return opened + 1;
}

static dnk_status check_tokens(const dnk_study *study, dnk_error *err) {
    for (size_t i = 0; i < study->sequences * study->length; i++) {
        if ((size_t)study->tokens[i] < study->vocabulary) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the text has the token %d, which the model lacks",
                        (int)study->tokens[i]);
    }
    return DNK_OK;
}

/* ---- Sampled tokens ---- */

typedef struct writer {
    const dnk_study *study;
    size_t given[MOST_SEQUENCES];
    dnk_runner runner;
    dnk_sampler *sampler;
    float *logits;
} writer;

static dnk_status write_batch(const writer *w, size_t first, size_t count, dnk_error *err) {
    const dnk_study *study = w->study;
    dnk_program *program = w->runner.program;
    int32_t *tokens = study->tokens + first * study->length;
    const dnk_step step = {.segments = w->runner.segments, .segment_count = count, .logits = w->logits};
    for (size_t position = 0; position + 1 < study->length; position++) {
        for (size_t i = 0; i < count; i++) {
            dnk_segment *segment = &w->runner.segments[i];
            *segment = (dnk_segment){segment->state, tokens + i * study->length + position, 1, position, 1};
        }
        DNK_TRY(program->backend->step(program, &step, err));
        for (size_t i = 0; i < count; i++) {
            if (position + 1 < w->given[first + i]) continue;
            DNK_TRY(dnk_sampler_pick(w->sampler, w->logits + i * study->vocabulary,
                                     tokens + i * study->length + position + 1, err));
        }
        DNK_TRY(
            dnk_study_report(study, first * study->length + count * position, study->sequences * study->length, err));
    }
    return DNK_OK;
}

/* Batches of even size, whose caches take a bounded amount of memory however many layers there are. */
static size_t batch_size(const dnk_study *study, size_t count) {
    const dnk_program_options options = {.chunk = BATCH, .kv = DNK_F16};
    const uint64_t each = study->options->backend->measure_state(study->graph, &options, study->length);
    const size_t most = dnk_max(dnk_min((size_t)(BATCH_CACHE_BYTES / (each | 1)), BATCH), 1);
    return dnk_divide_up(count, dnk_divide_up(count, most));
}

static dnk_status write_from(writer *w, size_t first, dnk_error *err) {
    const dnk_study *study = w->study;
    const size_t batch = batch_size(study, study->sequences - first);
    const dnk_reply_options sampling = {.struct_size = sizeof sampling, .temperature = 1, .seed = 1};
    DNK_TRY(dnk_sampler_create(&sampling, study->vocabulary, &w->sampler, err));
    DNK_TRY(dnk_runner_create(study, study->graph, batch, batch, &w->runner, err));
    w->logits = calloc(batch * study->vocabulary, sizeof *w->logits);
    if (!w->logits) return dnk_fail_memory(err);
    for (; first < study->sequences; first += batch) {
        DNK_TRY(write_batch(w, first, dnk_min(batch, study->sequences - first), err));
    }
    return DNK_OK;
}

dnk_status dnk_corpus_make(dnk_study *study, size_t *out_sampled, dnk_error *err) {
    choose_sizes(study);
    study->tokens = calloc(study->sequences * study->length, sizeof *study->tokens);
    if (!study->tokens) return dnk_fail_memory(err);
    writer w = {.study = study};
    dnk_random random = {1};
    size_t whole = 0;
    *out_sampled = 0;
    for (size_t i = 0; i < study->sequences; i++) {
        w.given[i] = start_sequence(study, i, &random);
        *out_sampled += study->length - w.given[i];
        if (whole == i && w.given[i] == study->length) whole++;
    }
    DNK_TRY(check_tokens(study, err));
    const dnk_status status = whole < study->sequences ? write_from(&w, whole, err) : DNK_OK;
    dnk_sampler_destroy(w.sampler);
    dnk_runner_free(&w.runner);
    free(w.logits);
    return status;
}
