/* GGUF states linear scaling and YaRN as transformers does, under other names. Every other kind has been worked out by
 * the converter, into a tensor that each pair's frequency is divided by. */
#include <math.h>

#include "formats/json.h"
#include "graph/decoder.h"
#include "import/gguf/gguf.h"

#define ORIGINAL "rope.scaling.original_context_length"

static json_t *yarn_parameters(dnk_config config, double factor, size_t original) {
    return json_pack("{ss sf sI sf sf sb}", "rope_type", "yarn", "factor", factor, "original_max_position_embeddings",
                     (json_int_t)original,                                                     //
                     "beta_fast", dnk_config_number(config, "rope.scaling.yarn_beta_fast", 0), //
                     "beta_slow", dnk_config_number(config, "rope.scaling.yarn_beta_slow", 0), //
                     "truncate", dnk_config_flag(config, "rope.scaling.yarn_truncate", true));
}

/* As rope_parameters, less the base. */
static json_t *scaling_parameters(dnk_config config, size_t original) {
    const dnk_str type = dnk_config_text(config, "rope.scaling.type", "linear");
    double factor = dnk_config_number(config, "rope.scaling.factor", dnk_config_number(config, "rope.scale_linear", 0));
    if (factor == 0 || dnk_str_is(type, "none")) factor = 1;
    if (dnk_str_is(type, "yarn")) return yarn_parameters(config, factor, original);
    if (!dnk_str_is(type, "none") && !dnk_str_is(type, "linear") && !dnk_str_is(type, "longrope")) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED,
                       "rope.scaling.type '%.*s' is not supported; these are: none, linear, yarn, longrope",
                       DNK_STR_ARG(type));
    }
    return json_pack("{ss sf}", "rope_type", "linear", "factor", factor);
}

/* The table's frequencies over those of a tensor. */
static float *slowed(const dnk_rope_table *table, dnk_checkpoint *checkpoint, dnk_graph *graph, const char *name) {
    float *values = dnk_checkpoint_vector(checkpoint, graph, name, table->pairs);
    for (size_t i = 0; values && table->frequencies && i < table->pairs; i++) {
        if (values[i] <= 0 || !isfinite(table->frequencies[i] / values[i] * DNK_MAX_CONTEXT)) {
            dnk_graph_fail(graph, DNK_INVALID_MODEL, "tensor '%s' holds a factor that is not above zero", name);
            return NULL;
        }
        values[i] = table->frequencies[i] / values[i];
    }
    return values;
}

static size_t read_original(dnk_config config, size_t context) {
    const size_t original = dnk_config_size(config, ORIGINAL, 0, 0, DNK_MAX_CONTEXT);
    return original ? original : context;
}

void dnk_gguf_rope(dnk_config config, const char *base_key, double base, bool scaled, const dnk_transformer *model,
                   dnk_rope_table *out) {
    const size_t size = dnk_config_size(config, "rope.dimension_count", model->head_size, 2, model->head_size);
    base = dnk_config_number(config, base_key, base);
    if (size % 2 != 0) {
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "rope.dimension_count is %zu, but must be even", size);
    }
    if (base <= 1) dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "%s must be above 1", base_key);
    json_t *parameters = scaled ? scaling_parameters(config, read_original(config, model->context)) : json_object();
    json_t *root = dnk_json_with(json_object(), "rope_parameters", parameters);
    if (!root) dnk_graph_fail_memory(config.graph);
    if (dnk_graph_status(config.graph, NULL) == DNK_OK) {
        dnk_rope_configure((dnk_config){root, config.graph}, &(dnk_rope_defaults){.theta = base}, false, size,
                           model->context, out);
        out->scale *= (float)dnk_config_number(config, "rope.scaling.attn_factor", 1);
    }
    json_decref(root);
}

void dnk_gguf_rope_factors(dnk_config config, dnk_checkpoint *checkpoint, dnk_transformer *model) {
    dnk_rope_table *table = &model->rope;
    if (dnk_checkpoint_find(checkpoint, "rope_freqs.weight")) {
        table->frequencies = slowed(table, checkpoint, config.graph, "rope_freqs.weight");
    } else if (dnk_checkpoint_find(checkpoint, "rope_factors_long.weight")) {
        const size_t original = read_original(config, model->context);
        table->long_frequencies = slowed(table, checkpoint, config.graph, "rope_factors_long.weight");
        table->frequencies = slowed(table, checkpoint, config.graph, "rope_factors_short.weight");
        table->original = original < table->context ? original : 0;
    }
}
