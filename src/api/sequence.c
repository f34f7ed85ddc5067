#include "api/sequence.h"

#include <stdlib.h>

#include "api/model.h"
#include "api/sized.h"
#include "formats/sequence_file.h"
#include "generate/saving.h"
#include "generate/shifting.h"

static dnk_status start(dnk_sequence *sequence, dnk_model_runtime runtime, const dnk_sequence_options *options,
                        dnk_error *err) {
    const size_t max_tokens = options->max_tokens;
    if (max_tokens > runtime.context) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "max_tokens is %zu, but the model was opened with a context of %zu",
                        max_tokens, runtime.context);
    }
    const size_t capacity = max_tokens ? max_tokens : runtime.context;
    const size_t keep = options->keep ? options->keep : dnk_shift_default_keep(capacity);
    if (options->shift && keep >= capacity) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "keep is %zu, which leaves a shift nothing to drop from a context of %zu", keep, capacity);
    }
    DNK_TRY(dnk_history_init(&sequence->history, runtime.program, runtime.turn, capacity, err));
    return options->shift ? dnk_history_allow_shift(&sequence->history, keep, err) : DNK_OK;
}

dnk_status dnk_sequence_create(const dnk_model *model, const dnk_sequence_options *options, dnk_sequence **out,
                               dnk_error *err) {
    if (!out) return dnk_fail(err, DNK_INVALID_ARGUMENT, "out is NULL");
    *out = NULL;
    if (!model) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the model is NULL");
    dnk_sequence_options settings;
    DNK_TRY(dnk_sized_read(options, &settings, sizeof settings, "dnk_sequence_options", err));

    dnk_sequence *sequence = calloc(1, sizeof *sequence);
    if (!sequence) return dnk_fail_memory(err);
    sequence->model = model;
    atomic_init(&sequence->owners, 1);
    const dnk_status status = start(sequence, dnk_model_retain(model), &settings, err);
    if (status == DNK_OK) {
        *out = sequence;
    } else {
        dnk_sequence_destroy(sequence);
    }
    return status;
}

void dnk_sequence_destroy(dnk_sequence *sequence) {
    if (!sequence || atomic_fetch_sub(&sequence->owners, 1) > 1) return;
    dnk_history_free(&sequence->history);
    dnk_model_release(sequence->model);
    free(sequence);
}

static dnk_status check_sequence(const dnk_sequence *sequence, dnk_error *err) {
    return sequence ? DNK_OK : dnk_fail(err, DNK_INVALID_ARGUMENT, "the sequence is NULL");
}

static dnk_status check_input(const dnk_sequence *sequence, const int32_t *tokens, size_t count, dnk_error *err) {
    if (count && !tokens) return dnk_fail(err, DNK_INVALID_ARGUMENT, "tokens is NULL, but count is %zu", count);
    return check_sequence(sequence, err);
}

dnk_status dnk_sequence_append(dnk_sequence *sequence, const int32_t *tokens, size_t count, dnk_error *err) {
    return dnk_sequence_score(sequence, tokens, count, 0, NULL, err);
}

dnk_status dnk_sequence_score(dnk_sequence *sequence, const int32_t *tokens, size_t count, size_t rows, float *logits,
                              dnk_error *err) {
    DNK_TRY(check_input(sequence, tokens, count, err));
    if (rows > count) return dnk_fail(err, DNK_INVALID_ARGUMENT, "rows is %zu, but count is only %zu", rows, count);
    if (rows && !logits) return dnk_fail(err, DNK_INVALID_ARGUMENT, "logits is NULL, but rows is %zu", rows);
    return dnk_history_append(&sequence->history, tokens, count, rows, logits, err);
}

dnk_status dnk_sequence_assign(dnk_sequence *sequence, const int32_t *tokens, size_t count, size_t *out_reused,
                               dnk_error *err) {
    size_t reused = 0;
    dnk_status status = check_input(sequence, tokens, count, err);
    if (status == DNK_OK) status = dnk_history_assign(&sequence->history, tokens, count, &reused, err);
    if (out_reused) *out_reused = reused;
    return status;
}

dnk_status dnk_sequence_rewind(dnk_sequence *sequence, size_t length, dnk_error *err) {
    DNK_TRY(check_sequence(sequence, err));
    return dnk_history_rewind(&sequence->history, length, err);
}

size_t dnk_sequence_length(const dnk_sequence *sequence) {
    return sequence ? sequence->history.length : 0;
}

size_t dnk_sequence_dropped(const dnk_sequence *sequence) {
    return sequence ? sequence->history.shifting.dropped : 0;
}

const int32_t *dnk_sequence_tokens(const dnk_sequence *sequence) {
    return sequence ? sequence->history.tokens : NULL;
}

dnk_status dnk_sequence_logits(dnk_sequence *sequence, const float **out, dnk_error *err) {
    if (!out) return dnk_fail(err, DNK_INVALID_ARGUMENT, "out is NULL");
    *out = NULL;
    DNK_TRY(check_sequence(sequence, err));
    return dnk_history_logits(&sequence->history, out, err);
}

static dnk_status check_path(const char *path, dnk_error *err) {
    return path && path[0] ? DNK_OK : dnk_fail(err, DNK_INVALID_ARGUMENT, "the saved sequence's path is missing");
}

static dnk_status check_saving(const dnk_sequence *sequence, const char *path, const dnk_saved *report,
                               dnk_error *err) {
    DNK_TRY(check_sequence(sequence, err));
    if (report) DNK_TRY(dnk_sized_check(report, "dnk_saved", err));
    return check_path(path, err);
}

dnk_status dnk_sequence_save(const dnk_sequence *sequence, const char *path, const void *data, size_t size,
                             dnk_saved *report, dnk_error *err) {
    DNK_TRY(check_saving(sequence, path, report, err));
    if (size && !data) return dnk_fail(err, DNK_INVALID_ARGUMENT, "data is NULL, but size is %zu", size);
    dnk_saved ours;
    DNK_TRY(dnk_history_save(&sequence->history, path, (dnk_bytes){data, size}, &ours, err));
    if (report) dnk_sized_write(report, &ours, sizeof ours);
    return DNK_OK;
}

dnk_status dnk_sequence_restore(dnk_sequence *sequence, const char *path, dnk_saved *report, dnk_error *err) {
    DNK_TRY(check_saving(sequence, path, report, err));
    dnk_saved ours;
    DNK_TRY(dnk_history_restore(&sequence->history, path, &ours, err));
    if (report) dnk_sized_write(report, &ours, sizeof ours);
    return DNK_OK;
}

dnk_status dnk_saved_data(const char *path, char **out_data, size_t *out_size, dnk_error *err) {
    if (out_data) *out_data = NULL;
    if (!out_data || !out_size) return dnk_fail(err, DNK_INVALID_ARGUMENT, "out_data or out_size is NULL");
    *out_size = 0;
    DNK_TRY(check_path(path, err));
    dnk_sequence_file file;
    DNK_TRY(dnk_sequence_file_open(path, &file, err));
    const size_t size = (size_t)file.front.header.data_size;
    *out_data = calloc(size + 1, 1);
    if (*out_data) {
        memcpy(*out_data, file.front.data, size);
        *out_size = size;
    }
    dnk_sequence_file_close(&file);
    return *out_data ? DNK_OK : dnk_fail_memory(err);
}

void dnk_sequence_cancel(dnk_sequence *sequence) {
    if (sequence) atomic_store(&sequence->history.cancel, true);
}
