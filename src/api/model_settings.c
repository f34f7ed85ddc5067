#include "api/model_settings.h"

#include <inttypes.h>

#include "api/devices.h"
#include "api/sized.h"
#include "base/buffer.h"
#include "base/size.h"
#include "formats/pipeline.h"
#include "platform/pool.h"

enum { DEFAULT_CONTEXT = 8192, MAX_RESPONSIVENESS = 60000 };

static const char *unless_auto(const char *value) {
    return value && value[0] && strcmp(value, "auto") != 0 ? value : NULL;
}

/* The other formats only hold weights that arrive quantized. */
static bool can_be_chosen(const dnk_format *format) {
    return format->bits == 0 || format->quantize;
}

static dnk_status read_weights(dnk_model_settings *settings, dnk_error *err) {
    dnk_model_options *options = &settings->options;
    if (options->group && !dnk_group_is_valid(options->group)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "invalid group %" PRIu32 "; the choices are: 16, 32, 64, 128, 256",
                        options->group);
    }
    if (!options->weights) return DNK_OK;
    settings->format = dnk_format_find(dnk_str_of(options->weights));
    if (settings->format && can_be_chosen(settings->format)) {
        if (settings->format->bits == 0) options->group = 0;
        return DNK_OK;
    }
    dnk_buffer names = {0};
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        if (can_be_chosen(*format)) dnk_buffer_printf(&names, ", %s", (*format)->name);
    }
    dnk_error_set(err, "unknown weights '%.80s'; the choices are: auto%s", options->weights,
                  dnk_buffer_str(&names).data);
    dnk_buffer_free(&names);
    return DNK_INVALID_ARGUMENT;
}

const char *dnk_kv_option_name(dnk_dtype kv) {
    return kv == DNK_I8 ? "q8" : kv == DNK_F16 ? "f16" : "f32";
}

static dnk_status read_kv(dnk_model_settings *settings, dnk_error *err) {
    const char *name = settings->options.kv;
    if (!name) return DNK_OK;
    static const dnk_dtype choices[] = {DNK_I8, DNK_F16, DNK_F32};
    for (size_t i = 0; i < DNK_COUNT_OF(choices); i++) {
        settings->kv = choices[i];
        if (strcmp(name, dnk_kv_option_name(choices[i])) == 0) return DNK_OK;
    }
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "unknown kv '%.80s'; the choices are: auto, q8, f16, f32", name);
}

static dnk_status check_kv(const dnk_model_settings *settings, dnk_error *err) {
    if (!settings->options.kv || settings->kv != DNK_I8 || settings->backend->q8_kv) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED,
                    "only the CPU has a q8 KV cache; the choices for device '%s' are: auto, f16, f32",
                    settings->backend->kind);
}

/* The cache is as exact as the weights ask for. */
static dnk_dtype choose_kv(const dnk_model_settings *settings, const dnk_format *weights) {
    if (settings->options.kv) return settings->kv;
    if (!weights || weights == &dnk_format_f32) return DNK_F32;
    return weights->bits > 0 && settings->backend->q8_kv ? DNK_I8 : settings->backend->default_kv;
}

static dnk_status read_pacing(dnk_model_settings *settings, dnk_error *err) {
    static const char *const priorities[] = {"auto", "low", "normal", "high"};
    const dnk_model_options *options = &settings->options;
    if (!(options->responsiveness >= 0 && options->responsiveness <= MAX_RESPONSIVENESS)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "responsiveness must be from 0 to %d milliseconds",
                        MAX_RESPONSIVENESS);
    }
    for (size_t i = 0; i < DNK_COUNT_OF(priorities); i++) {
        settings->priority = (dnk_priority)i;
        if (!options->priority || strcmp(options->priority, priorities[i]) == 0) return DNK_OK;
    }
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "unknown priority '%.80s'; the choices are: auto, low, normal, high",
                    options->priority);
}

static dnk_status check_mapping(const dnk_model_settings *settings, bool is_static, dnk_error *err) {
    if (!is_static || !settings->options.no_mmap) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "no_mmap cannot apply to static graphs, whose weights ONNX Runtime maps");
}

dnk_status dnk_model_settings_read(const dnk_model_options *options, dnk_model_settings *out, dnk_error *err) {
    *out = (dnk_model_settings){.budget = dnk_budget_read("")};
    dnk_model_options *ours = &out->options;
    DNK_TRY(dnk_sized_read(options, ours, sizeof *ours, "dnk_model_options", err));
    ours->device = unless_auto(ours->device);
    ours->weights = unless_auto(ours->weights);
    ours->kv = unless_auto(ours->kv);
    ours->variant = unless_auto(ours->variant);
    ours->priority = unless_auto(ours->priority);
    ours->npu_mode = unless_auto(ours->npu_mode);
    if (ours->cache_dir && !ours->cache_dir[0]) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "cache_dir is empty; pass NULL to pack in memory");
    }
    if (ours->threads > DNK_MAX_THREADS) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "%" PRIu32 " threads are over the limit of %d", ours->threads,
                        DNK_MAX_THREADS);
    }
    DNK_TRY(read_weights(out, err));
    DNK_TRY(read_kv(out, err));
    DNK_TRY(read_pacing(out, err));
    DNK_TRY(check_mapping(out, ours->device && strcmp(ours->device, "npu") == 0, err));
    DNK_TRY(dnk_device_choose(ours->device, ours->variant, &out->backend, err));
    return check_kv(out, err);
}

dnk_status dnk_model_is_pipeline(const char *path, const dnk_model_settings *settings, bool *out, dnk_error *err) {
    *out = false;
    if (!settings->range && path && path[0]) DNK_TRY(dnk_pipeline_claims(path, out, err));
    return check_mapping(settings, *out, err);
}

dnk_status dnk_model_settings_check_context(const dnk_model_settings *settings, size_t limit, dnk_error *err) {
    if (settings->options.context <= limit) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "a context of %" PRIu32 " tokens is over the model's limit of %zu",
                    settings->options.context, limit);
}

dnk_status dnk_model_refuse_pipeline(const char *path, const dnk_model_settings *settings, dnk_error *err) {
    bool is_pipeline = false;
    DNK_TRY(dnk_model_is_pipeline(path, settings, &is_pipeline, err));
    if (!is_pipeline) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT,
                    "%s holds static graphs, which run as they are; give the model that they came from", path);
}

dnk_status dnk_model_settings_program(const dnk_model_settings *settings, size_t limit, const dnk_format *weights,
                                      dnk_program_options *out, dnk_error *err) {
    const dnk_model_options *given = &settings->options;
    const dnk_backend *backend = settings->backend;
    const size_t context = given->context ? given->context : dnk_min(limit, DEFAULT_CONTEXT);
    DNK_TRY(check_kv(settings, err));
    *out = (dnk_program_options){.threads = given->threads,
                                 .context = context,
                                 .chunk = dnk_min(given->chunk ? given->chunk : backend->default_chunk, context),
                                 .kv = choose_kv(settings, weights),
                                 .variant = given->variant,
                                 .priority = settings->priority,
                                 .responsiveness = given->responsiveness,
                                 .soc = given->soc,
                                 .npu_mode = given->npu_mode,
                                 .cache_dir = given->cache_dir};
    return dnk_model_settings_check_context(settings, limit, err);
}
