/* A stage's session options. They come from a stranger, and QNN's include libraries to load and files to write, so
 * only the tuning options listed here are passed on. */
#include <stdlib.h>
#include <strings.h>

#include "base/size.h"
#include "formats/pipeline_genai.h"

static const char *const tuning[] = {
    "enable_block_quant_weight_optimization",
    "enable_htp_fp16_precision",
    "enable_htp_spill_fill_buffer",
    "htp_graph_finalization_optimization_mode",
    "htp_performance_mode",
    "qnn_context_priority",
    "rpc_control_latency",
    "vtcm_mb",
};

/* The back end decides these itself, from the machine, so leaving them out needs no note. */
static const char *const ours[] = {"backend_path", "backend_type", "enable_htp_shared_memory_allocator", "htp_arch",
                                   "soc_model"};

enum { MAX_WORD_BYTES = 40, MAX_NOTES_BYTES = 2048 };

typedef struct choice {
    bool qnn;
    const char *values[DNK_COUNT_OF(tuning)];
    uint32_t soc;
    dnk_buffer *notes;
    dnk_error *err;
} choice;

static size_t find(const char *const *names, size_t count, const char *name) {
    size_t i = 0;
    while (i < count && strcmp(names[i], name) != 0) i++;
    return i;
}

static bool is_word(const char *text) {
    const size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return size && size <= MAX_WORD_BYTES && !text[size];
}

static bool is_provider(const char *name, const char *provider) {
    const size_t size = strlen(provider);
    return strncasecmp(name, provider, size) == 0 && (!name[size] || strcasecmp(name + size, "ExecutionProvider") == 0);
}

/* Once for each name, however many stages have it. */
static void note_ignored(choice *c, const char *kind, const char *name) {
    dnk_error line;
    dnk_error_set(&line, "%s: the %s '%.80s' is ignored\n", DNK_PIPELINE_GENAI_CONFIG, kind, name);
    if (c->notes->size < MAX_NOTES_BYTES && !strstr(dnk_buffer_str(c->notes).data, line.message)) {
        dnk_buffer_printf(c->notes, "%s", line.message);
    }
}

static dnk_status read_option(choice *c, const char *key, const char *value) {
    if (!value) return dnk_fail(c->err, DNK_INVALID_MODEL, "the provider option %.200s must be text", key);
    if (strcmp(key, "genie_model") == 0 || (strcmp(key, "backend_type") == 0 && strcasecmp(value, "htp") != 0) ||
        (strcmp(key, "backend_path") == 0 && !strstr(value, "QnnHtp"))) {
        return dnk_fail(c->err, DNK_UNSUPPORTED, "the provider option %s is '%.200s', and only QNN's HTP is supported",
                        key, value);
    }
    if (strcmp(key, "soc_model") == 0 && strlen(value) < 5) c->soc = (uint32_t)strtoul(value, NULL, 10) & UINT16_MAX;
    const size_t index = find(tuning, DNK_COUNT_OF(tuning), key);
    if (index < DNK_COUNT_OF(tuning)) {
        c->values[index] = value;
        if (is_word(value)) return DNK_OK;
        return dnk_fail(c->err, DNK_INVALID_MODEL, "the provider option %s must be one lower-case word or number", key);
    }
    if (find(ours, DNK_COUNT_OF(ours), key) == DNK_COUNT_OF(ours)) note_ignored(c, "provider option", key);
    return DNK_OK;
}

static dnk_status read_provider(choice *c, const char *name, json_t *options) {
    if (!is_provider(name, "qnn")) {
        if (!is_provider(name, "cpu")) note_ignored(c, "provider", name);
        return DNK_OK;
    }
    c->qnn = true;
    for (void *at = json_object_iter(options); at; at = json_object_iter_next(options, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, "device_filtering_options") == 0) continue;
        DNK_TRY(read_option(c, key, dnk_json_text(json_object_iter_value(at))));
    }
    return DNK_OK;
}

static dnk_status read_session(choice *c, const json_t *session) {
    if (json_object_get(session, "custom_ops_library")) {
        return dnk_fail(c->err, DNK_UNSUPPORTED, "custom_ops_library: a library that a model names is never loaded");
    }
    const json_t *providers = json_object_get(session, "provider_options");
    if (providers && !json_is_array(providers)) {
        return dnk_fail(c->err, DNK_INVALID_MODEL, "provider_options must be a list");
    }
    for (size_t i = 0; i < json_array_size(providers); i++) {
        json_t *entry = json_array_get(providers, i);
        for (void *at = json_object_iter(entry); at; at = json_object_iter_next(entry, at)) {
            DNK_TRY(read_provider(c, json_object_iter_key(at), json_object_iter_value(at)));
        }
    }
    return DNK_OK;
}

dnk_status dnk_genai_read_providers(const json_t *decoder_session, const json_t *stage_session, bool inherits,
                                    dnk_pipeline *pipeline, dnk_stage *stage, dnk_buffer *notes, dnk_error *err) {
    choice c = {.notes = notes, .err = err};
    if (!stage_session || inherits) DNK_TRY(read_session(&c, decoder_session));
    DNK_TRY(read_session(&c, stage_session));
    stage->on_npu = c.qnn;
    if (c.soc) pipeline->soc = c.soc;

    dnk_text_pair *options = dnk_arena_alloc(&pipeline->arena, DNK_COUNT_OF(tuning), sizeof *options);
    if (!options) return dnk_fail_memory(err);
    stage->provider_options = options;
    for (size_t i = 0; i < DNK_COUNT_OF(tuning); i++) {
        if (!c.values[i]) continue;
        const char *value = dnk_arena_string(&pipeline->arena, dnk_str_of(c.values[i]));
        if (!value) return dnk_fail_memory(err);
        options[stage->provider_option_count++] = (dnk_text_pair){tuning[i], value};
    }
    return DNK_OK;
}
