/* What genai_config.json and config.json say about an ONNX decoder. Either may be absent. */
#ifndef DNK_IMPORT_ONNX_SETTINGS_H
#define DNK_IMPORT_ONNX_SETTINGS_H

#include "formats/json.h"

#define DNK_GENAI_CONFIG "genai_config.json"

typedef struct dnk_onnx_settings {
    /* Text is borrowed from the two trees. */
    json_t *genai, *config;
    const char *file; /* NULL if not given, like the two below. */
    const char *architecture;
    size_t head_size; /* 0 if not given, like the two below. */
    size_t kv_heads;
    size_t context;
} dnk_onnx_settings;

/* Reads genai_config.json in `folder`, and config.json there or else in `home`. Free *out after a failure too. */
dnk_status dnk_onnx_settings_load(const char *folder, const char *home, dnk_onnx_settings *out, dnk_error *err);
void dnk_onnx_settings_free(dnk_onnx_settings *settings);

/* The name under model.decoder.GROUP.KEY of genai_config.json, or `fallback`. */
const char *dnk_onnx_settings_name(const dnk_onnx_settings *settings, const char *group, const char *key,
                                   const char *fallback);

#endif
