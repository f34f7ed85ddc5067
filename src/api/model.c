/* An open model: packed weights, the program compiled from them, and the tokenizer. */
#include "api/model.h"

#include <stdlib.h>

#include "api/devices.h"
#include "api/model_cache.h"
#include "api/model_program.h"
#include "api/model_static.h"
#include "api/sized.h"
#include "api/tokenizer.h"
#include "backend/layers.h"
#include "backend/static/static.h"
#include "generate/shifting.h"
#include "passes/identity.h"
#include "passes/passes.h"

struct dnk_model {
    atomic_size_t references;
    dnk_turn turn;
    dnk_imported packed;      /* Its text.status and text.error say why `tokenizer` is NULL. */
    dnk_static_model *graphs; /* If set, it owns the program, and `packed` has only notes and text. */
    dnk_model_info facts;     /* About the weights and the cache. */
    char weights_name[DNK_WEIGHTS_NAME_BYTES];
    dnk_program *program;
    dnk_tokenizer *tokenizer;
    size_t context;
};

static dnk_status compile(dnk_model *model, const dnk_model_settings *settings, dnk_error *err) {
    const dnk_graph *graph = model->packed.graph;
    dnk_program_options options;
    dnk_weights_summary weights;
    DNK_TRY(dnk_weights_summarize(graph, &weights, err));
    model->facts = (dnk_model_info){.group = (uint32_t)weights.group,
                                    .parameters = weights.parameters,
                                    .weight_bytes = weights.bytes,
                                    .architecture = graph->architecture,
                                    .weights = model->weights_name};
    memcpy(model->weights_name, weights.name, sizeof weights.name);
    DNK_TRY(dnk_model_program_create(&model->packed, settings, &options, &model->program, err));
    model->context = options.context;
    model->facts.kv = dnk_kv_option_name(options.kv);
    model->program->identity = graph->identity;
    model->program->rotation = dnk_graph_rotation(graph);
    return dnk_program_learn_layers(model->program, model->packed.graph, err);
}

static dnk_status open_static(dnk_model *model, const char *path, bool is_pipeline, const dnk_model_settings *settings,
                              dnk_error *err) {
    model->graphs = calloc(1, sizeof *model->graphs);
    if (!model->graphs) return dnk_fail_memory(err);
    DNK_TRY(dnk_static_model_open(path, is_pipeline, settings, model->graphs, &model->packed.notes, err));
    const dnk_pipeline *pipeline = &model->graphs->pipeline;
    model->program = model->graphs->program;
    model->program->identity = pipeline->identity;
    model->program->rotation = pipeline->rotation;
    model->context = model->graphs->context;
    model->facts = (dnk_model_info){.group = (uint32_t)pipeline->group,
                                    .parameters = pipeline->parameters,
                                    .weight_bytes = pipeline->weight_bytes,
                                    .architecture = pipeline->architecture,
                                    .weights = pipeline->weights[0] ? pipeline->weights : "unknown",
                                    .kv = dnk_kv_name(model->graphs->kv)};
    dnk_stored_text *text = &model->packed.text;
    text->status = is_pipeline || settings->range /* A range has no path, but its export has a copy. */
                       ? dnk_text_open_pipeline(model->graphs->folder.text, &model->tokenizer, &text->error)
                       : dnk_tokenizer_open(path, &model->tokenizer, &text->error);
    return DNK_OK;
}

static dnk_status open_program(dnk_model *model, const char *path, const dnk_model_settings *settings, dnk_error *err) {
    bool is_pipeline = false;
    DNK_TRY(dnk_model_is_pipeline(path, settings, &is_pipeline, err));
    if (is_pipeline || settings->backend == &dnk_backend_static) {
        return open_static(model, path, is_pipeline, settings, err);
    }
    DNK_TRY(dnk_model_load_packed(path, settings, &model->packed, err));
    return compile(model, settings, err);
}

/* Some published models add a padding or image token to the tokenizer alone. No ordinary text gives such an id, so
 * that is only worth a note. */
static dnk_status check_tokenizer(dnk_model *model, dnk_error *err) {
    const size_t logits = model->program->vocabulary;
    const dnk_vocabulary *vocabulary = dnk_text_vocabulary(model->tokenizer);
    const size_t ids = dnk_vocabulary_size(vocabulary);
    for (size_t id = logits; id < ids; id++) {
        if (dnk_vocabulary_is_special(vocabulary, (int32_t)id)) continue;
        return dnk_fail(err, DNK_INVALID_MODEL,
                        "the tokenizer has %zu ids, but the model's vocab_size is %zu; they do not belong together",
                        ids, logits);
    }
    size_t count = 0;
    const int32_t *ends = dnk_text_end_ids(model->tokenizer, &count);
    for (size_t i = 0; i < count; i++) {
        if ((size_t)ends[i] < logits) continue;
        return dnk_fail(err, DNK_INVALID_MODEL, "the EOS id %d is beyond the model's vocab_size of %zu", (int)ends[i],
                        logits);
    }
    if (ids <= logits) return DNK_OK;
    const bool noted = dnk_buffer_printf(
        &model->packed.notes,
        "the tokenizer has %zu ids and the model %zu, so the last special tokens cannot be used\n", ids, logits);
    return noted ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status pass_on_note(dnk_model *model, dnk_error *err) {
    const char *note = dnk_text_note(model->tokenizer);
    if (!note) return DNK_OK;
    dnk_error printable;
    dnk_error_set(&printable, "%s", note);
    return dnk_buffer_printf(&model->packed.notes, "%s\n", printable.message) ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status open_tokenizer(dnk_model *model, dnk_error *err) {
    dnk_stored_text *text = &model->packed.text;
    if (text->status == DNK_OK && !model->tokenizer) {
        text->status = dnk_text_open(text->vocabulary, text->chat, &model->tokenizer, &text->error);
    }
    if (text->status == DNK_OK) text->status = check_tokenizer(model, &text->error);
    if (text->status == DNK_OK) return pass_on_note(model, err);
    dnk_tokenizer_close(model->tokenizer);
    model->tokenizer = NULL;
    return text->status == DNK_OUT_OF_MEMORY ? dnk_fail_memory(err) : DNK_OK;
}

static dnk_status create(const char *path, const dnk_model_settings *settings, dnk_model **out, dnk_error *err) {
    if (settings->options.calibration) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "calibration is for dnk_model_convert; open the file that it writes");
    }
    dnk_model *model = calloc(1, sizeof *model);
    if (!model || !dnk_turn_init(&model->turn)) {
        free(model);
        return dnk_fail_memory(err);
    }
    atomic_init(&model->references, 1);
    dnk_status status = open_program(model, path, settings, err);
    if (status == DNK_OK) status = open_tokenizer(model, err);
    if (status == DNK_OK) status = dnk_device_note_unused(&settings->options, &model->packed.notes, err);
    if (status != DNK_OK) {
        dnk_model_release(model);
        return status;
    }
    *out = model;
    return DNK_OK;
}

dnk_status dnk_model_open(const char *path, const dnk_model_options *options, dnk_model **out, dnk_error *err) {
    if (!out) return dnk_fail(err, DNK_INVALID_ARGUMENT, "dnk_model_open needs a place for its result");
    *out = NULL;
    dnk_model_settings settings;
    DNK_TRY(dnk_model_settings_read(options, &settings, err));
    return create(path, &settings, out, err);
}

dnk_status dnk_model_open_fd(int fd, uint64_t offset, uint64_t length, const dnk_model_options *options,
                             dnk_model **out, dnk_error *err) {
    if (!out) return dnk_fail(err, DNK_INVALID_ARGUMENT, "dnk_model_open_fd needs a place for its result");
    *out = NULL;
    dnk_model_settings settings;
    dnk_file_range range;
    DNK_TRY(dnk_model_settings_read(options, &settings, err));
    DNK_TRY(dnk_file_range_of(fd, offset, length, &range, err));
    settings.range = &range;
    return create(range.name, &settings, out, err);
}

void dnk_model_close(dnk_model *model) {
    if (model) dnk_model_release(model);
}

/* The count and the turn are the only parts that change under a const handle. */
dnk_model_runtime dnk_model_retain(const dnk_model *model) {
    dnk_model *shared = (dnk_model *)model;
    atomic_fetch_add(&shared->references, 1);
    return (dnk_model_runtime){shared->program, &shared->turn, shared->context};
}

void dnk_model_release(const dnk_model *model) {
    dnk_model *shared = (dnk_model *)model;
    if (atomic_fetch_sub(&shared->references, 1) != 1) return;
    dnk_tokenizer_close(shared->tokenizer);
    if (shared->graphs) {
        dnk_static_model_close(shared->graphs);
        free(shared->graphs);
    } else if (shared->program) {
        shared->program->backend->destroy(shared->program);
    }
    dnk_imported_free(&shared->packed);
    dnk_turn_free(&shared->turn);
    free(shared);
}

const dnk_static_model *dnk_model_graphs(const dnk_model *model) {
    return model->graphs;
}

dnk_status dnk_model_describe(const dnk_model *model, dnk_model_info *info, dnk_error *err) {
    if (!model) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the model is NULL");
    DNK_TRY(dnk_sized_check(info, "dnk_model_info", err));
    dnk_model_info ours = model->facts;
    ours.vocabulary = (uint32_t)model->program->vocabulary;
    ours.context = (uint32_t)model->context;
    ours.chunk = (uint32_t)model->program->chunk;
    ours.threads = (uint32_t)model->program->threads;
    ours.device = model->program->device;
    ours.notes = dnk_buffer_str(&model->packed.notes).data;
    ours.shifts_in_place =
        dnk_shift_is_in_place(model->program, model->context, dnk_shift_default_keep(model->context));
    dnk_sized_write(info, &ours, sizeof ours);
    return DNK_OK;
}

dnk_status dnk_model_tokenizer(const dnk_model *model, const dnk_tokenizer **out, dnk_error *err) {
    if (out) *out = NULL;
    if (!model || !out) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the model or the place for its tokenizer is NULL");
    const dnk_stored_text *text = &model->packed.text;
    if (text->status != DNK_OK) return dnk_fail(err, text->status, "%s", text->error.message);
    *out = model->tokenizer;
    return DNK_OK;
}
