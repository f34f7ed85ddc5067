/* From the options of an export, and a language model, to those of the window exporter. */
#include <stdlib.h>

#include "api/calibrate_weights.h"
#include "api/export.h"
#include "backend/static/chips.h"
#include "backend/static/static.h"
#include "base/size.h"
#include "passes/identity.h"
#include "passes/passes.h"

enum { DEFAULT_WINDOW = 64, MAX_CONTEXT = 1 << 20 };

/* ---- Options ---- */

static dnk_status read_activations(const dnk_export_job *job, const dnk_window_layout *layout, bool *out_integers,
                                   dnk_error *err) {
    const dnk_tool_exporting *exporting = job->exporting;
    const dnk_model_settings *settings = job->packer.settings;
    const bool needs_integers = dnk_window_layout_flavour(layout) == DNK_FLAVOUR_HOST_SLIDES && exporting->calibration;
    const char *name = exporting->activations ? exporting->activations : needs_integers ? "uint16" : "float";
    *out_integers = strcmp(name, "uint16") == 0;
    if (!*out_integers && strcmp(name, "float") != 0) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "unknown activations '%.80s'; the choices are: float, uint16", name);
    }
    if (*out_integers && !exporting->calibration) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "uint16 activations need a calibration text");
    }
    if (*out_integers && settings->format && settings->format->bits == 0) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "uint16 activations need q8 or q4 weights, not %s",
                        settings->format->name);
    }
    if (*out_integers && settings->options.kv) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "uint16 activations have a uint8 cache, not %s",
                        settings->options.kv);
    }
    if (settings->options.kv && settings->kv == DNK_I8) {
        return dnk_fail(err, DNK_UNSUPPORTED, "static graphs have no q8 KV cache; the choices are: auto, f16, f32");
    }
    return DNK_OK;
}

static void add_context(dnk_windows_options *options, size_t context) {
    size_t place = 0;
    while (place < options->context_count && options->contexts[place] < context) place++;
    if (place < options->context_count && options->contexts[place] == context) return;
    memmove(&options->contexts[place + 1], &options->contexts[place],
            (options->context_count++ - place) * sizeof context);
    options->contexts[place] = context;
}

/* Defaults give way to the model's limit and to each other; what the user names does not. */
static dnk_status read_sizes(const dnk_tool_exporting *exporting, size_t model_limit, dnk_windows_options *out,
                             dnk_error *err) {
    static const size_t defaults[] = {512, 2048};
    const size_t limit = dnk_min(model_limit, MAX_CONTEXT);
    if (exporting->context_count > DNK_PIPELINE_MAX_CONTEXTS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu contexts are over the limit of %d", exporting->context_count,
                        DNK_PIPELINE_MAX_CONTEXTS);
    }
    for (size_t i = 0; i < exporting->context_count; i++) {
        const size_t context = exporting->contexts[i];
        if (context == 0) return dnk_fail(err, DNK_INVALID_ARGUMENT, "a context cannot be 0");
        if (context > limit) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "a context of %zu tokens is over %s limit of %zu", context,
                            limit == model_limit ? "the model's" : "an export's", limit);
        }
        add_context(out, context);
    }
    const bool has_ladder = dnk_window_layout_flavour(out->layout) == DNK_FLAVOUR_NATIVE;
    for (size_t i = has_ladder ? 0 : DNK_COUNT_OF(defaults) - 1;
         exporting->context_count == 0 && i < DNK_COUNT_OF(defaults); i++) {
        add_context(out, dnk_min(dnk_max(defaults[i], exporting->window), limit));
    }
    out->window = exporting->window ? exporting->window : dnk_min(DEFAULT_WINDOW, out->contexts[0]);
    if (out->window <= out->contexts[0]) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "a window of %zu tokens is over the context of %zu", out->window,
                    out->contexts[0]);
}

/* The graphs of a ladder share one cache, so its largest context fixes RoPE for all of them. */
static dnk_status choose_sizes(dnk_export_job *job, dnk_windows_options *out, dnk_error *err) {
    dnk_imported *imported = &job->packer.imported;
    const size_t original = dnk_original_context(imported->graph);
    const bool named = job->exporting->context_count > 0 || job->exporting->window > original;
    DNK_TRY(read_sizes(job->exporting, named ? imported->graph->context_limit : original, out, err));
    return dnk_pass_fix_rope(imported->graph, named ? out->contexts[out->context_count - 1] : 0, &imported->notes, err);
}

/* A packed model keeps whatever the options leave open, float weights included, unless activations are integers. */
static dnk_status choose_formats(const dnk_export_job *job, bool integers, dnk_windows_options *out, dnk_error *err) {
    const dnk_model_settings *settings = job->packer.settings;
    dnk_graph *graph = job->packer.imported.graph;
    dnk_weights_summary weights;
    out->format = settings->format;
    out->group = settings->options.group;
    const bool same_group = !out->group || out->group == graph->calibrated_group;
    if (graph->calibrated_group && same_group && (!out->format || out->format == &dnk_format_q4)) {
        out->format = NULL;
        out->group = 0;
    }
    DNK_TRY(dnk_pass_quantize(graph, out->format, out->group, err));
    DNK_TRY(dnk_weights_summarize(graph, &weights, err));
    if (integers && weights.format && weights.format->bits == 0) {
        DNK_TRY(dnk_pass_quantize(graph, &dnk_format_q8, out->group, err));
    }
    const bool exact = weights.format == &dnk_format_f32 && !job->exporting->calibration;
    out->kv = settings->options.kv ? settings->kv : exact ? DNK_F32 : DNK_F16;
    return DNK_OK;
}

/* ---- Exporting ---- */

static dnk_status report(const dnk_export_job *job, const dnk_pipeline *pipeline, dnk_error *err) {
    const char *layout = job->exporting->layout;
    json_t *facts = json_pack("{ss sI s[] ss ss sI s[]}", "layout", layout ? layout : "native", "window",
                              (json_int_t)pipeline->window, "contexts", "weights", pipeline->weights, "activations",
                              pipeline->activations, "weight_bytes", (json_int_t)pipeline->weight_bytes, "graphs");
    int failures = json_object_update_new(job->report, facts);
    for (size_t i = 0; i < pipeline->context_count; i++) {
        failures |= json_array_append_new(json_object_get(job->report, "contexts"),
                                          json_integer((json_int_t)pipeline->contexts[i]));
    }
    for (size_t i = 0; i < pipeline->stage_count; i++) {
        failures |=
            json_array_append_new(json_object_get(job->report, "graphs"), json_string(pipeline->stages[i].file));
    }
    return failures ? dnk_fail_memory(err) : DNK_OK;
}

static dnk_status write_pipeline(dnk_export_job *job, dnk_windows_options *options, dnk_error *err) {
    dnk_imported *imported = &job->packer.imported;
    const dnk_model_options *given = &job->packer.settings->options;
    /* A layout names QNN only for a chip. Compiling puts in the one that it finds. */
    options->soc = given->soc || !job->exporting->compile ? given->soc : DNK_SIMULATED_CHIP;
    options->stage_bytes = job->exporting->stage_bytes;
    options->notes = &imported->notes;
    options->packing = dnk_packer_export_options(&job->packer);
    dnk_pipeline pipeline;
    dnk_status status = dnk_export_windows(imported->graph, options, job->folder, &pipeline, err);
    if (status == DNK_OK) status = report(job, &pipeline, err);
    dnk_pipeline_close(&pipeline);
    return status;
}

static dnk_weights_calibration weights_calibration(const dnk_export_job *job) {
    return (dnk_weights_calibration){.text = {job->exporting->calibration, job->exporting->calibration_size},
                                     .folder = job->folder,
                                     .for_npu = true};
}

/* Calibration takes minutes, so whatever would refuse the export afterwards does so first. */
static dnk_status check_ahead(const dnk_export_job *job, const dnk_windows_options *options, dnk_error *err) {
    DNK_TRY(dnk_export_windows_check(job->packer.imported.graph, options, err));
    const dnk_status status = options->calibrate ? dnk_static_find_runtime(err) : DNK_OK;
    return dnk_annotate(err, status, "calibrating");
}

static dnk_status write_weights_calibrated(dnk_export_job *job, dnk_windows_options *options, dnk_error *err) {
    DNK_TRY(check_ahead(job, options, err));
    dnk_weights_calibration calibration = weights_calibration(job);
    calibration.least_tokens = DNK_CALIBRATION_LEAST_TOKENS;
    DNK_TRY(dnk_weights_calibrate(&job->packer, &calibration, err));
    return write_pipeline(job, options, err);
}

/* The text of the activations serves the weights too, if they are to become q4. */
static dnk_status read_calibration(dnk_export_job *job, const dnk_windows_options *options,
                                   const dnk_tokenizer *tokenizer, dnk_calibration *out, dnk_error *err) {
    dnk_weights_summary summary;
    DNK_TRY(dnk_weights_summarize(job->packer.imported.graph, &summary, err));
    dnk_weights_calibration weights = weights_calibration(job);
    weights.only_tokens =
        summary.format != &dnk_format_q4 || dnk_weights_can_be_calibrated(&job->packer, NULL) != DNK_OK;
    const bool own = dnk_str_is(weights.text, DNK_CALIBRATION_SELF);
    if (own) {
        weights.tokens = &out->text;
        DNK_TRY(dnk_weights_calibrate(&job->packer, &weights, err));
    }
    DNK_TRY(dnk_calibration_read(tokenizer, own ? dnk_str_of("") : weights.text, options->window,
                                 options->contexts[options->context_count - 1], out, err));
    return own || weights.only_tokens ? DNK_OK : dnk_weights_calibrate(&job->packer, &weights, err);
}

static dnk_status write_calibrated(dnk_export_job *job, dnk_windows_options *options, const dnk_tokenizer *tokenizer,
                                   dnk_error *err) {
    const dnk_stored_text *stored = &job->packer.imported.text;
    if (!tokenizer) return dnk_fail(err, stored->status, "calibration needs the tokenizer: %s", stored->error.message);
    dnk_calibration calibration = {.options = &job->packer.settings->options};
    options->calibrate = dnk_calibration_run;
    options->calibrate_context = &calibration;
    dnk_status status = check_ahead(job, options, err);
    if (status == DNK_OK) status = read_calibration(job, options, tokenizer, &calibration, err);
    if (status == DNK_OK) status = write_pipeline(job, options, err);
    options->calibrate_context = NULL;
    dnk_calibration_free(&calibration);
    return status;
}

dnk_status dnk_export_decoder(dnk_export_job *job, dnk_error *err) {
    dnk_packer *packer = &job->packer;
    dnk_windows_options options = {0};
    bool integers = false;
    DNK_TRY(dnk_window_layout_find(job->exporting->layout, &options.layout, err));
    DNK_TRY(read_activations(job, options.layout, &integers, err));
    if (!packer->imported.graph) DNK_TRY(packer->source.kind->import(&packer->source, &packer->imported, err));
    dnk_graph_identify(packer->imported.graph, packer->imported.mappings, packer->imported.mapping_count);
    DNK_TRY(choose_sizes(job, &options, err));
    DNK_TRY(choose_formats(job, integers, &options, err));
    dnk_tokenizer *tokenizer = NULL;
    dnk_status status = dnk_export_text(job, &tokenizer, err);
    if (tokenizer) options.end_tokens = dnk_text_end_ids(tokenizer, &options.end_token_count);
    if (status == DNK_OK && !job->exporting->calibration) {
        status = write_pipeline(job, &options, err);
    } else if (status == DNK_OK) {
        status =
            integers ? write_calibrated(job, &options, tokenizer, err) : write_weights_calibrated(job, &options, err);
    }
    dnk_tokenizer_close(tokenizer);
    return status;
}
