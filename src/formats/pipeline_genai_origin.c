/* What our exports know of their model and GenAI's configuration has no key for. It lies in a file beside that. */
#include "formats/pipeline_genai.h"
#include "platform/file.h"

enum { ORIGIN_BYTES = 1 << 20 };

static bool read_hash(const json_t *root, const char *key, uint64_t *out) {
    const json_t *value = json_object_get(root, key);
    *out = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static dnk_status read_origin(const json_t *root, dnk_pipeline *pipeline, dnk_error *err) {
    if (!read_hash(root, "identity", &pipeline->identity) || !read_hash(root, "rotation", &pipeline->rotation)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "'identity' and 'rotation' must be whole numbers from 0 up");
    }
    const json_t *spans = json_object_get(root, "spans");
    bool sound = json_array_size(spans) == pipeline->layer_count;
    for (size_t i = 0; i < pipeline->layer_count && sound; i++) {
        size_t *span = &pipeline->layers[i].span;
        sound = dnk_json_size(json_array_get(spans, i), span) && *span <= INT32_MAX;
    }
    if (sound) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "'spans' must have a number from 0 to %d for each of the %zu layers",
                    INT32_MAX, pipeline->layer_count);
}

dnk_status dnk_genai_read_origin(const char *folder, dnk_pipeline *pipeline, dnk_error *err) {
    json_t *root = NULL;
    dnk_status status = dnk_json_load(folder, DNK_PIPELINE_GENAI_ORIGIN, ORIGIN_BYTES, 0, &root, err);
    if (status != DNK_OK) return status == DNK_NOT_FOUND ? DNK_OK : status;
    status = read_origin(root, pipeline, err);
    json_decref(root);
    return dnk_path_annotate(err, status, folder, DNK_PIPELINE_GENAI_ORIGIN);
}

dnk_status dnk_genai_write_origin(const dnk_pipeline *pipeline, const char *folder, dnk_error *err) {
    json_t *spans = json_array();
    for (size_t i = 0; i < pipeline->layer_count; i++) {
        spans = dnk_json_followed_by(spans, json_integer((json_int_t)pipeline->layers[i].span));
    }
    json_t *root = json_pack("{s:I, s:I, s:o}", "identity", (json_int_t)pipeline->identity, "rotation",
                             (json_int_t)pipeline->rotation, "spans", spans);
    const dnk_status status = dnk_json_save(folder, DNK_PIPELINE_GENAI_ORIGIN, root, err);
    json_decref(root);
    return status;
}
