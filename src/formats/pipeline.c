#include "formats/pipeline.h"

#include "base/size.h"
#include "formats/pipeline_genai.h"
#include "formats/pipeline_native.h"
#include "platform/file.h"

size_t dnk_pipeline_past(const dnk_pipeline *pipeline, size_t span, size_t context) {
    const bool local = pipeline->flavour == DNK_FLAVOUR_NATIVE && span && span < context;
    return local ? dnk_min(span + pipeline->window, context) : context;
}

size_t dnk_pipeline_find_bias(const dnk_pipeline *pipeline, size_t span) {
    size_t index = 0;
    while (index < pipeline->bias_count && pipeline->biases[index].span != span) index++;
    return index;
}

static bool has_file(const char *folder, const char *name) {
    dnk_path path;
    dnk_file_info info;
    return dnk_path_join(folder, name, &path, NULL) == DNK_OK && dnk_file_stat(path.text, &info, NULL) == DNK_OK;
}

/* Other tools use the manifest's name too. One that is damaged counts if our weights are there, so that the fault gets
 * reported. */
static bool is_native(const char *folder) {
    if (!has_file(folder, DNK_PIPELINE_MANIFEST)) return false;
    return has_file(folder, DNK_PIPELINE_WEIGHTS) || dnk_pipeline_native_claims(folder);
}

bool dnk_pipeline_claims(const char *folder) {
    return is_native(folder) || dnk_pipeline_genai_claims(folder);
}

dnk_status dnk_pipeline_open(const char *folder, dnk_pipeline *out, dnk_error *err) {
    *out = (dnk_pipeline){.architecture = "", .weights = "", .activations = ""};
    if (!is_native(folder) && dnk_pipeline_genai_claims(folder)) return dnk_pipeline_genai_read(folder, out, err);
    return dnk_pipeline_read_native(folder, out, err);
}

void dnk_pipeline_close(dnk_pipeline *pipeline) {
    dnk_file_unmap(pipeline->mapping);
    dnk_arena_free(&pipeline->arena);
    *pipeline = (dnk_pipeline){0};
}

dnk_status dnk_pipeline_save(const dnk_pipeline *pipeline, const char *folder, dnk_error *err) {
    if (pipeline->flavour != DNK_FLAVOUR_NATIVE) return dnk_pipeline_genai_write(pipeline, folder, err);
    return dnk_pipeline_write_native(pipeline, folder, err);
}
