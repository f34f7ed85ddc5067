#include "api/model_static.h"

#include <inttypes.h>

#include "api/model_export.h"
#include "api/text_sections.h"
#include "backend/static/chips.h"
#include "backend/static/static.h"
#include "base/map.h"
#include "base/size.h"
#include "platform/folder_writer.h"

const char *dnk_kv_name(dnk_dtype dtype) {
    static const char *const names[DNK_DTYPE_COUNT] = {
        [DNK_F32] = "f32", [DNK_F16] = "f16", [DNK_I8] = "i8", [DNK_I16] = "i16", [DNK_U8] = "u8", [DNK_U16] = "u16"};
    return names[dtype] ? names[dtype] : dnk_dtype_name(dtype);
}

static dnk_status check_text(const char *option, const char *given, const char *fixed, dnk_error *err) {
    if (!given || strcmp(given, fixed) == 0) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s '%.80s' cannot apply to these static graphs, which have %s%s%s",
                    option, given, fixed[0] ? "'" : "their own", fixed, fixed[0] ? "'" : "");
}

static dnk_status check_number(const char *option, uint32_t given, size_t fixed, dnk_error *err) {
    if (!given || given == fixed) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s %" PRIu32 " cannot apply to these static graphs, which have %zu",
                    option, given, fixed);
}

/* An export has settled these options, so they may only agree with it. */
static dnk_status check_settled(const dnk_model_options *given, const dnk_pipeline *pipeline, dnk_error *err) {
    DNK_TRY(check_text("weights", given->weights, pipeline->weights, err));
    DNK_TRY(check_text("variant", given->variant, "", err));
    DNK_TRY(check_number("group", given->group, pipeline->group, err));
    return check_number("chunk", given->chunk, pipeline->window, err);
}

static dnk_status choose_provider(const char *device, bool *out_on_npu, dnk_buffer *notes, dnk_error *err) {
    dnk_error cause;
    *out_on_npu = device ? strcmp(device, "npu") == 0 : dnk_static_find_npu(&cause) == DNK_OK;
    if (*out_on_npu) return DNK_OK;
    if (!device) {
        dnk_buffer_printf(notes, "the static graphs run on the CPU: %s\n", cause.message);
    } else if (strcmp(device, "cpu") != 0) {
        return dnk_fail(err, DNK_UNSUPPORTED, "device '%s' cannot run static graphs; the choices are: auto, cpu, npu",
                        device);
    }
    return DNK_OK;
}

dnk_status dnk_static_model_options(const dnk_pipeline *pipeline, const dnk_model_settings *settings,
                                    dnk_program_options *out, dnk_error *err) {
    const size_t largest = pipeline->contexts[pipeline->context_count - 1];
    DNK_TRY(dnk_model_settings_program(settings, largest, NULL, out, err));
    if (!pipeline->open_context && !settings->options.context) out->context = largest;
    return DNK_OK;
}

/* Such a pipeline declares all that its model could take, which may be gigabytes of cache. */
void dnk_static_model_settle(dnk_pipeline *pipeline, size_t context) {
    if (!pipeline->open_context) return;
    pipeline->contexts[0] = dnk_max(context, pipeline->window + 1);
    for (size_t i = 0; i < pipeline->stage_count; i++) pipeline->stages[i].context = pipeline->contexts[0];
}

static uint64_t file_bytes(const char *folder, const char *name) {
    dnk_path path;
    dnk_file_info info;
    const bool found =
        dnk_path_join(folder, name, &path, NULL) == DNK_OK && dnk_file_stat(path.text, &info, NULL) == DNK_OK;
    return found ? info.size : 0;
}

/* Finds the cache's type. If the manifest gives no size for the weights, they count as the stages' files. */
static dnk_status read_stages(dnk_pipeline *pipeline, const char *folder, dnk_map *seen, dnk_demand *demand,
                              dnk_error *err) {
    bool has_cache = false;
    for (size_t i = 0; i < pipeline->stage_count && !(has_cache && pipeline->weight_bytes); i++) {
        dnk_path path;
        dnk_graph_file file;
        DNK_TRY(dnk_path_resolve_inside(folder, pipeline->stages[i].file, &path, err));
        DNK_TRY(dnk_graph_file_read(path.text, &pipeline->arena, &file, err));
        for (size_t j = 0; j < file.input_count && !has_cache; j++) {
            demand->pipeline_kv = file.inputs[j].form.dtype;
            has_cache = strcmp(file.inputs[j].name, pipeline->layers->keys_in.name) == 0;
        }
        for (size_t j = 0; j < file.path_count && !pipeline->weight_bytes; j++) {
            if (!dnk_map_get(seen, dnk_str_of(file.paths[j]))) {
                demand->pipeline_weights += file_bytes("", file.paths[j]);
            }
            if (!dnk_map_put(seen, dnk_str_of(file.paths[j]), pipeline)) return dnk_fail_memory(err);
        }
    }
    return has_cache ? DNK_OK : dnk_fail(err, DNK_INVALID_MODEL, "%s: no stage takes the cache", folder);
}

dnk_status dnk_static_model_fit(dnk_pipeline *pipeline, const char *folder, const dnk_model_settings *settings,
                                dnk_fit *out, dnk_dtype *out_kv, dnk_error *err) {
    dnk_demand demand = {.settings = settings, .pipeline = pipeline, .pipeline_weights = pipeline->weight_bytes};
    /* A tokenizer takes about as much as its files do. */
    demand.tokenizer = file_bytes(folder, DNK_TEXT_PACKED);
    for (const char *const *name = dnk_text_files; *name; name++) demand.tokenizer += file_bytes(folder, *name);
    demand.text_reading = dnk_text_reading_bytes(folder);
    dnk_map seen = {0};
    const dnk_status status = read_stages(pipeline, folder, &seen, &demand, err);
    dnk_map_free(&seen);
    if (out_kv) *out_kv = demand.pipeline_kv;
    return status == DNK_OK ? dnk_fit_find(&demand, out, err) : status;
}

static dnk_status start(dnk_static_model *model, const char *folder, const dnk_model_settings *settings,
                        dnk_buffer *notes, dnk_error *err) {
    dnk_pipeline *pipeline = &model->pipeline;
    dnk_program_options options;
    DNK_TRY(dnk_static_model_options(pipeline, settings, &options, err));
    dnk_fit fit; /* Graphs that cannot be measured cannot be opened either, which tells more exactly why. */
    if (dnk_static_model_fit(pipeline, folder, settings, &fit, NULL, NULL) == DNK_OK) {
        DNK_TRY(dnk_fit_accept(&fit, notes, err));
        options = fit.needs.program;
    }
    dnk_static_model_settle(pipeline, options.context);
    options.notes = notes;
    model->context = options.context;
    if (pipeline->notes) dnk_buffer_printf(notes, "%s", pipeline->notes);
    bool on_npu = false;
    DNK_TRY(choose_provider(settings->options.device, &on_npu, notes, err));
    DNK_TRY(dnk_static_open(pipeline, folder, on_npu, &options, &model->program, err));
    model->kv = dnk_static_report_of(model->program).kv;
    return check_text("kv", settings->options.kv, dnk_kv_name(model->kv), err);
}

dnk_status dnk_static_model_open(const char *path, bool is_pipeline, const dnk_model_settings *settings,
                                 dnk_static_model *out, dnk_buffer *notes, dnk_error *err) {
    if (!path || !path[0]) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the model's path is missing");
    const char *mode = NULL;
    DNK_TRY(dnk_npu_mode_find(settings->options.npu_mode, &mode, err)); /* A slip should not wait for an export. */
    dnk_path *folder = &out->folder;
    DNK_TRY(is_pipeline ? dnk_path_join("", path, folder, err)
                        : dnk_model_export_find(path, settings, folder, &out->scratch, notes, err));
    DNK_TRY(dnk_pipeline_open(folder->text, &out->pipeline, err));
    DNK_TRY(dnk_static_find_sources(&out->pipeline, folder->text, err));
    if (is_pipeline) DNK_TRY(check_settled(&settings->options, &out->pipeline, err));
    return start(out, folder->text, settings, notes, err);
}

void dnk_static_model_close(dnk_static_model *model) {
    if (model->program) model->program->backend->destroy(model->program);
    dnk_pipeline_close(&model->pipeline);
    if (model->scratch.text[0]) dnk_folder_remove(model->scratch.text);
}
