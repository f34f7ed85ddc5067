/* A model's kernel runs, as a file of Chrome's trace events. */
#include <stdlib.h>

#include "api/model.h"
#include "api/tooling.h"
#include "platform/file.h"

enum { MAX_SPANS = 1 << 22, WRITE_BYTES = 1 << 20 };

struct dnk_tool_profile {
    const dnk_model *model;
    dnk_model_runtime runtime;
    dnk_file_writer *writer;
    dnk_span *spans;
    size_t count, capacity;
    size_t dropped;
};

static void record(void *context, const dnk_span *span) {
    dnk_tool_profile *profile = context;
    if (profile->count < MAX_SPANS && DNK_RESERVE(profile->spans, profile->capacity, profile->count + 1)) {
        profile->spans[profile->count++] = *span;
    } else {
        profile->dropped++;
    }
}

static void set_profiler(const dnk_tool_profile *profile, dnk_profiler profiler) {
    dnk_turn_take(profile->runtime.turn);
    profile->runtime.program->profiler = profiler;
    dnk_turn_pass(profile->runtime.turn);
}

dnk_status dnk_tool_profile_create(const dnk_model *model, const char *path, dnk_tool_profile **out, dnk_error *err) {
    *out = NULL;
    dnk_tool_profile *profile = calloc(1, sizeof *profile);
    if (!profile) return dnk_fail_memory(err);
    profile->model = model;
    profile->runtime = dnk_model_retain(model);
    const dnk_program *program = profile->runtime.program;
    const dnk_status status =
        program->backend->traces
            ? dnk_file_writer_create(path, &profile->writer, err)
            : dnk_fail(err, DNK_UNSUPPORTED, "there is no profile of kernels on %s", program->device);
    if (status != DNK_OK) {
        dnk_tool_profile_destroy(profile);
        return status;
    }
    set_profiler(profile, (dnk_profiler){record, profile});
    *out = profile;
    return DNK_OK;
}

void dnk_tool_profile_destroy(dnk_tool_profile *profile) {
    if (!profile) return;
    set_profiler(profile, (dnk_profiler){0});
    dnk_file_writer_destroy(profile->writer);
    dnk_model_release(profile->model);
    free(profile->spans);
    free(profile);
}

static int append_text(const char *text, size_t size, void *buffer) {
    return dnk_buffer_append(buffer, text, size) ? 0 : -1;
}

/* Takes the event, which is NULL without memory. */
static dnk_status append_event(dnk_buffer *text, const char *before, json_t *event, dnk_error *err) {
    const bool done = event && dnk_buffer_printf(text, "%s\n", before) &&
                      json_dump_callback(event, append_text, text, JSON_COMPACT | JSON_REAL_PRECISION(13)) == 0;
    json_decref(event);
    return done ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status write_events(const dnk_tool_profile *profile, dnk_buffer *text, dnk_error *err) {
    /* A name that is not UTF-8 has no JSON string, and is given as null. */
    json_t *title = json_pack("{ss ss si si s{so?}}", "name", "process_name", "ph", "M", "pid", 1, "tid", 1, "args",
                              "name", json_string(profile->runtime.program->device));
    DNK_TRY(append_event(text, "{\"traceEvents\":[", title, err));
    for (const dnk_span *span = profile->spans; span < profile->spans + profile->count; span++) {
        json_t *event = json_pack("{ss ss si si sf sf s{so?}}", "name", span->name, "ph", "X", "pid", 1, "tid", 1, "ts",
                                  (double)(int64_t)(span->start - profile->spans->start) / 1e3, "dur",
                                  (double)(span->end - span->start) / 1e3, "args", "node", json_string(span->node));
        DNK_TRY(append_event(text, ",", event, err));
        if (text->size < WRITE_BYTES) continue;
        DNK_TRY(dnk_file_writer_append(profile->writer, text->data, text->size, err));
        text->size = 0;
    }
    if (!dnk_buffer_printf(text, "\n]}\n")) return dnk_fail_memory(err);
    return dnk_file_writer_append(profile->writer, text->data, text->size, err);
}

dnk_status dnk_tool_profile_save(dnk_tool_profile *profile, size_t *out_dropped, dnk_error *err) {
    set_profiler(profile, (dnk_profiler){0});
    *out_dropped = profile->dropped;
    dnk_buffer text = {0};
    const dnk_status status = write_events(profile, &text, err);
    dnk_buffer_free(&text);
    return status == DNK_OK ? dnk_file_writer_commit(profile->writer, err) : status;
}
