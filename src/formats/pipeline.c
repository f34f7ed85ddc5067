#include "formats/pipeline.h"

#include "base/map.h"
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

uint64_t dnk_pipeline_sample_weights(dnk_bytes mapping) {
    enum { SAMPLES = 256, SAMPLE_BYTES = 256 };
    const size_t step = dnk_max(dnk_divide_up(mapping.size, SAMPLES), SAMPLE_BYTES);
    uint64_t hash = 0;
    for (size_t at = 0; at < mapping.size; at += step) {
        const dnk_bytes sample = {mapping.data + at, dnk_min(SAMPLE_BYTES, mapping.size - at)};
        hash = dnk_hash(sample.data, sample.size, hash);
        dnk_file_evict_around(&mapping, 1, sample);
    }
    return hash >> 11; /* Tools that hold JSON's numbers as doubles keep 53 bits. */
}

static bool has_file(const char *folder, const char *name) {
    dnk_path path;
    dnk_file_info info;
    return dnk_path_join(folder, name, &path, NULL) == DNK_OK && dnk_file_stat(path.text, &info, NULL) == DNK_OK;
}

/* Other tools use the manifest's name too. One that is damaged counts if our weights are there, so that the fault gets
 * reported. */
static dnk_status find_kind(const char *folder, bool *out_native, bool *out_genai, dnk_error *err) {
    *out_native = has_file(folder, DNK_PIPELINE_MANIFEST);
    *out_genai = false;
    if (*out_native && !has_file(folder, DNK_PIPELINE_WEIGHTS)) {
        DNK_TRY(dnk_pipeline_native_claims(folder, out_native, err));
    }
    return *out_native ? DNK_OK : dnk_pipeline_genai_claims(folder, out_genai, err);
}

dnk_status dnk_pipeline_claims(const char *folder, bool *out, dnk_error *err) {
    bool genai = false;
    const dnk_status status = find_kind(folder, out, &genai, err);
    *out |= genai;
    return status;
}

dnk_status dnk_pipeline_open(const char *folder, dnk_pipeline *out, dnk_error *err) {
    *out = (dnk_pipeline){.architecture = "", .weights = "", .activations = ""};
    bool native = false;
    bool genai = false;
    DNK_TRY(find_kind(folder, &native, &genai, err));
    return genai ? dnk_pipeline_genai_read(folder, out, err) : dnk_pipeline_read_native(folder, out, err);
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
