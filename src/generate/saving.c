#include "generate/saving.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "formats/sequence_file.h"
#include "generate/shifting.h"

/* Rows on their way between a file and a state. */
typedef struct transfer {
    const dnk_history *history;
    dnk_state *state;
    size_t floor;
} transfer;

static void report_rerun(dnk_saved *report, const char *cause) {
    report->cached = 0;
    snprintf(report->note, sizeof report->note, "only the tokens are kept, and they will run again: %.200s", cause);
}

/* ---- Saving ---- */

static dnk_status read_rows(void *context, const dnk_sequence_rows *rows, dnk_error *err) {
    const transfer *t = context;
    dnk_program *program = t->history->program;
    const dnk_cache_rows wanted = {t->state, rows->layer, rows->position, rows->count, rows->keys, rows->values};
    dnk_turn_take(t->history->turn);
    const dnk_status status = program->backend->read_cache(program, &wanted, err);
    dnk_turn_pass(t->history->turn);
    return status;
}

static dnk_sequence_header describe(const dnk_history *history, size_t cached, size_t data_size) {
    const dnk_program *program = history->program;
    return (dnk_sequence_header){.identity = program->identity,
                                 .rotation = program->rotation,
                                 .vocabulary = program->vocabulary,
                                 .layer_count = program->layer_count,
                                 .length = history->length,
                                 .cached = cached,
                                 .floor = cached ? history->floor : 0,
                                 .keep = history->shifting.keep,
                                 .dropped = history->shifting.dropped,
                                 .digest = history->shifting.digest,
                                 .logit_count = history->has_logits ? program->vocabulary : 0,
                                 .data_size = data_size};
}

static dnk_status write_file(const dnk_history *history, const dnk_sequence_layer *layers, const char *path,
                             dnk_bytes data, size_t cached, dnk_error *err) {
    const dnk_sequence_front front = {describe(history, cached, data.size), layers, history->tokens, history->logits,
                                      data.data};
    transfer t = {.history = history, .state = history->state};
    return dnk_sequence_file_write(path, &front, read_rows, &t, err);
}

dnk_status dnk_history_save(const dnk_history *history, const char *path, dnk_bytes data, dnk_saved *report,
                            dnk_error *err) {
    const dnk_program *program = history->program;
    *report = (dnk_saved){.cached = dnk_history_usable(history)};
    dnk_sequence_layer *layers = calloc(program->layer_count + 1, sizeof *layers);
    if (!layers) return dnk_fail_memory(err);
    for (size_t i = 0; i < program->layer_count; i++) {
        layers[i] = (dnk_sequence_layer){dnk_layer_width(&program->layers[i]), program->layers[i].window};
    }
    if (!program->identity) report_rerun(report, "the model's files do not say which weights they came from");
    dnk_error cause;
    dnk_status status = write_file(history, layers, path, data, report->cached, &cause);
    if (status == DNK_UNSUPPORTED) {
        report_rerun(report, cause.message);
        status = write_file(history, layers, path, data, 0, &cause);
    }
    free(layers);
    return status == DNK_OK ? DNK_OK : dnk_fail(err, status, "%s", cause.message);
}

/* ---- Restoring ---- */

static dnk_status check_fit(const dnk_history *history, const dnk_sequence_header *header, dnk_error *err) {
    const dnk_program *program = history->program;
    const bool differs = header->identity && program->identity && header->identity != program->identity;
    if (differs || header->vocabulary != program->vocabulary || header->layer_count != program->layer_count) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the sequence was saved with a different model");
    }
    if (header->length > history->capacity && !history->shifting.stride) {
        return dnk_fail(err, DNK_CONTEXT_FULL, "its %" PRIu64 " tokens do not fit in a context of %zu", header->length,
                        history->capacity);
    }
    if (header->dropped && header->keep >= history->capacity) {
        return dnk_fail(err, DNK_CONTEXT_FULL, "the %" PRIu64 " tokens that its shifts keep fill a context of %zu",
                        header->keep, history->capacity);
    }
    return DNK_OK;
}

/* Why neither the file's rows nor its logits may be used, or NULL. */
static const char *find_obstacle(const dnk_history *history, const dnk_sequence_front *front) {
    const dnk_program *program = history->program;
    const dnk_sequence_header *header = &front->header;
    if (!header->identity || !program->identity) {
        return "the sequence may be of a different model, since the model's files, here or where it was saved, "
               "carry no identity";
    }
    if (header->rotation != program->rotation) {
        return "this model's RoPE frequencies depend on the context, and the file's cache was made with others";
    }
    if (header->length > history->capacity) {
        return "the context is too small for them all, so the older ones are dropped";
    }
    for (size_t i = 0; i < program->layer_count; i++) {
        const dnk_layer *layer = &program->layers[i];
        const size_t first = dnk_window_start((size_t)front->layers[i].window, (size_t)header->floor);
        if (front->layers[i].width != dnk_layer_width(layer) ||
            first > dnk_window_start(layer->window, (size_t)header->floor)) {
            return "the file's cache has another shape";
        }
    }
    return NULL;
}

/* Leaves out the rows that a ring would lose at once. */
static dnk_status write_rows(void *context, const dnk_sequence_rows *rows, dnk_error *err) {
    const transfer *t = context;
    dnk_program *program = t->history->program;
    const dnk_layer *layer = &program->layers[rows->layer];
    const size_t first = dnk_max(rows->position, dnk_window_start(layer->window, t->floor));
    const size_t end = rows->position + rows->count;
    if (first >= end) return DNK_OK;
    const size_t skipped = (first - rows->position) * dnk_layer_width(layer);
    const dnk_cache_rows given = {t->state,    rows->layer,          first,
                                  end - first, rows->keys + skipped, rows->values + skipped};
    dnk_turn_take(t->history->turn);
    const dnk_status status = program->backend->write_cache(program, &given, err);
    dnk_turn_pass(t->history->turn);
    return status;
}

/* The rows go into a state that nothing has touched, so a failure costs the history nothing. */
static dnk_status load_cache(dnk_history *history, const dnk_sequence_file *file, dnk_error *err) {
    const dnk_program *program = history->program;
    const dnk_sequence_header *header = &file->front.header;
    transfer t = {history, history->state,
                  dnk_max((size_t)header->floor, dnk_ring_floor(program, (size_t)header->cached))};
    if (history->touched) DNK_TRY(program->backend->create_state(program, history->capacity, &t.state, err));
    history->touched = true;
    const dnk_status status = dnk_sequence_file_read_rows(file, write_rows, &t, err);
    if (t.state != history->state) program->backend->destroy_state(status == DNK_OK ? history->state : t.state);
    DNK_TRY(status);
    history->state = t.state;
    history->floor = t.floor;
    return DNK_OK;
}

static dnk_status restore(dnk_history *history, const dnk_sequence_file *file, dnk_saved *report, dnk_error *err) {
    const dnk_sequence_front *front = &file->front;
    const dnk_sequence_header *header = &front->header;
    DNK_TRY(check_fit(history, header, err));
    const char *obstacle = find_obstacle(history, front);
    dnk_error cause;
    if (!obstacle && header->cached) {
        const dnk_status status = load_cache(history, file, &cause);
        if (status == DNK_UNSUPPORTED) {
            obstacle = cause.message;
        } else if (status != DNK_OK) {
            return dnk_fail(err, status, "%s", cause.message);
        }
    }
    report->cached = (size_t)header->cached;
    if (header->length && (obstacle || !header->cached)) {
        report_rerun(report, obstacle ? obstacle : "the file has no cache");
    }
    const dnk_gap gap = {(size_t)header->keep, (size_t)header->dropped, header->digest};
    dnk_history_replace(history, front->tokens, (size_t)header->length, gap);
    history->cached = report->cached;
    history->has_logits = !obstacle && header->logit_count;
    if (history->has_logits) memcpy(history->logits, front->logits, (size_t)header->logit_count * sizeof(float));
    return DNK_OK;
}

dnk_status dnk_history_restore(dnk_history *history, const char *path, dnk_saved *report, dnk_error *err) {
    *report = (dnk_saved){0};
    dnk_sequence_file file;
    DNK_TRY(dnk_sequence_file_open(path, &file, err));
    const dnk_status status = restore(history, &file, report, err);
    dnk_sequence_file_close(&file);
    return dnk_annotate(err, status, "%s", path);
}
