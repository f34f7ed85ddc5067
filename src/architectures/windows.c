/* Which layers are local, from the keys that the families share. */
#include "architectures/architecture.h"

size_t dnk_read_window(dnk_config config, size_t fallback) {
    const bool is_null = json_is_null(json_object_get(config.json, "sliding_window"));
    return dnk_config_size(config, "sliding_window", is_null ? 0 : fallback, 0, INT32_MAX);
}

void dnk_read_layer_types(dnk_config config, dnk_transformer *model) {
    const json_t *types = dnk_config_get(config, "layer_types", JSON_ARRAY);
    if (types && json_array_size(types) != model->layers) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "layer_types lists %zu layers, but num_hidden_layers is %zu",
                       json_array_size(types), model->layers);
    }
    for (size_t i = 0; types && i < model->layers; i++) {
        const dnk_str type = dnk_config_string_of(json_array_get(types, i));
        const bool local = dnk_str_is(type, "sliding_attention");
        if (!local && !dnk_str_is(type, "full_attention")) {
            dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "layer_types has '%.*s', which is not supported",
                           DNK_STR_ARG(type));
        }
        model->layer_traits[i].local = local;
    }
    for (size_t i = 0; i < model->layers && !model->window; i++) {
        if (!model->layer_traits[i].local) continue;
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL,
                       "layer %zu has sliding_attention, but no sliding_window is in use", i);
    }
}

/* Transformers' cache obeys such a window and its mask does not, so there is no one result to match. */
void dnk_refuse_local_attention(dnk_config config, dnk_transformer *model) {
    model->window = dnk_read_window(config, 0);
    for (size_t i = 0; i < model->layers; i++) model->layer_traits[i].local = model->window > 0;
    dnk_read_layer_types(config, model);
    for (size_t i = 0; i < model->layers && model->window < model->context; i++) {
        if (!model->layer_traits[i].local) continue;
        dnk_graph_fail(
            config.graph, DNK_UNSUPPORTED,
            "layer %zu has a sliding_window of %zu tokens, and local attention is not supported in %s models", i,
            model->window, model->architecture);
    }
}
