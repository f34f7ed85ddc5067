#include "import/onnx/settings.h"

#include "graph/decoder.h"
#include "platform/file.h"

enum { GENAI_CONFIG_BYTES = 4 << 20 };

static const json_t *decoder_of(const dnk_onnx_settings *settings) {
    return json_object_get(json_object_get(settings->genai, "model"), "decoder");
}

/* The first file and key to give a number other than 0 decide it. */
static dnk_status read_size(const json_t *object, const char *key, size_t *out, dnk_error *err) {
    const json_t *value = json_object_get(object, key);
    if (*out || !value || json_is_null(value)) return DNK_OK;
    if (dnk_json_size(value, out) && *out <= DNK_MAX_CONTEXT) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "%s must be a whole number up to %d", key, DNK_MAX_CONTEXT);
}

static dnk_status read_genai(dnk_onnx_settings *out, dnk_error *err) {
    const json_t *model = json_object_get(out->genai, "model");
    const json_t *decoder = decoder_of(out);
    out->architecture = dnk_json_text(json_object_get(model, "type"));
    out->file = dnk_json_text(json_object_get(decoder, "filename"));
    if (json_object_get(decoder, "pipeline") ||
        (out->architecture && strcmp(out->architecture, "decoder-pipeline") == 0)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "a decoder-pipeline is static graphs, which can be run but not imported");
    }
    DNK_TRY(read_size(model, "context_length", &out->context, err));
    DNK_TRY(read_size(decoder, "num_key_value_heads", &out->kv_heads, err));
    return read_size(decoder, "head_size", &out->head_size, err);
}

static dnk_status read_config(dnk_onnx_settings *out, dnk_error *err) {
    const json_t *config = out->config;
    if (!out->architecture) out->architecture = dnk_json_text(json_object_get(config, "model_type"));
    size_t heads = 0;
    size_t width = 0;
    DNK_TRY(read_size(config, "max_position_embeddings", &out->context, err));
    DNK_TRY(read_size(config, "n_positions", &out->context, err));
    DNK_TRY(read_size(config, "num_key_value_heads", &out->kv_heads, err));
    DNK_TRY(read_size(config, "head_dim", &out->head_size, err));
    DNK_TRY(read_size(config, "num_attention_heads", &heads, err));
    DNK_TRY(read_size(config, "n_head", &heads, err));
    DNK_TRY(read_size(config, "hidden_size", &width, err));
    DNK_TRY(read_size(config, "n_embd", &width, err));
    if (!out->kv_heads) out->kv_heads = heads;
    if (!out->head_size && heads) out->head_size = width / heads;
    return DNK_OK;
}

dnk_status dnk_onnx_settings_load(const char *folder, const char *home, dnk_onnx_settings *out, dnk_error *err) {
    *out = (dnk_onnx_settings){0};
    dnk_status status = dnk_json_load(folder, DNK_GENAI_CONFIG, GENAI_CONFIG_BYTES, 0, &out->genai, err);
    if (status != DNK_OK && status != DNK_NOT_FOUND) return status;
    status = read_genai(out, err);
    DNK_TRY(dnk_path_annotate(err, status, folder, DNK_GENAI_CONFIG));

    status = dnk_json_load(folder, "config.json", DNK_JSON_CONFIG_BYTES, 0, &out->config, err);
    if (status == DNK_NOT_FOUND) {
        folder = home;
        status = dnk_json_load(folder, "config.json", DNK_JSON_CONFIG_BYTES, 0, &out->config, err);
    }
    if (status != DNK_OK && status != DNK_NOT_FOUND) return status;
    status = read_config(out, err);
    return dnk_path_annotate(err, status, folder, "config.json");
}

void dnk_onnx_settings_free(dnk_onnx_settings *settings) {
    json_decref(settings->genai);
    json_decref(settings->config);
    *settings = (dnk_onnx_settings){0};
}

const char *dnk_onnx_settings_name(const dnk_onnx_settings *settings, const char *group, const char *key,
                                   const char *fallback) {
    const char *name = dnk_json_text(json_object_get(json_object_get(decoder_of(settings), group), key));
    return name ? name : fallback;
}
