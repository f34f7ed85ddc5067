#include "formats/onnx_context.h"

/* An attribute may be repeated, and any of its values may be the one that ONNX Runtime takes. */
dnk_status dnk_onnx_context_binary(const dnk_onnx_node *node, const char *graph_path, dnk_path *out, dnk_error *err) {
    out->text[0] = '\0';
    bool embedded = true;
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, "embed_mode") == 0 && !node->attributes[i].integer) embedded = false;
    }
    for (size_t i = 0; i < node->attribute_count && !embedded; i++) {
        const dnk_str text = node->attributes[i].text;
        if (strcmp(node->attributes[i].name, "ep_cache_context") != 0 || text.size == 0) continue;
        if (text.size >= DNK_PATH_BYTES || memchr(text.data, 0, text.size)) {
            return dnk_fail(err, DNK_INVALID_MODEL, "ep_cache_context must be the name of a file");
        }
        dnk_path name = {0};
        dnk_path folder;
        memcpy(name.text, text.data, text.size);
        DNK_TRY(dnk_path_folder(graph_path, &folder, err));
        DNK_TRY(dnk_path_resolve_inside(folder.text, name.text, out, err));
    }
    return DNK_OK;
}
