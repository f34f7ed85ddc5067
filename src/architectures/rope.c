/* A frequency's error grows with the position, so each step here rounds to float where PyTorch's does. That is also
 * why a scalar over a tensor is written as a reciprocal and a product. */
#include "architectures/rope.h"

#include <math.h>

#include "base/size.h"
#include "graph/decoder.h"

typedef struct rope_settings {
    dnk_config parameters;
    double theta;
    size_t original_context;
} rope_settings;

/* Positions per radian. */
static float period(const rope_settings *settings, const dnk_rope_table *table, size_t pair) {
    return (float)pow((double)(float)settings->theta, (double)((float)pair / (float)table->pairs));
}

static double required(const rope_settings *settings, const char *key) {
    const double value = dnk_config_number(settings->parameters, key, 0);
    if (value > 0) return value;
    dnk_graph_fail(settings->parameters.graph, DNK_INVALID_MODEL, "this kind of RoPE scaling needs a positive %s", key);
    return 1;
}

static void scale_linear(const rope_settings *settings, dnk_rope_table *table) {
    const float factor = (float)required(settings, "factor");
    for (size_t i = 0; i < table->pairs; i++) table->frequencies[i] /= factor;
}

/* Slows the long waves by `factor`, keeps the short ones, and blends those between. */
static void scale_llama3(const rope_settings *settings, dnk_rope_table *table) {
    const float factor = (float)required(settings, "factor");
    const double low = required(settings, "low_freq_factor");
    const double high = required(settings, "high_freq_factor");
    const double original = (double)settings->original_context;
    for (size_t i = 0; i < table->pairs; i++) {
        const float frequency = table->frequencies[i];
        const float wavelength = 1 / frequency * (float)(2 * M_PI);
        if (wavelength > (float)(original / low)) {
            table->frequencies[i] = frequency / factor;
        } else if (wavelength >= (float)(original / high)) {
            const float kept = (1 / wavelength * (float)original - (float)low) / (float)(high - low);
            table->frequencies[i] = (1 - kept) * frequency / factor + kept * frequency;
        }
    }
}

/* The pair, as a fraction, that turns as often as `key` says within the original context. */
static double yarn_pair(const rope_settings *settings, const dnk_rope_table *table, const char *key, double fallback) {
    const double given = dnk_config_number(settings->parameters, key, 0);
    const double radians = (given > 0 ? given : fallback) * 2 * M_PI;
    return (double)table->pairs * log((double)settings->original_context / radians) / log(settings->theta);
}

static double yarn_gain(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * log(factor) + 1;
}

static void scale_yarn(const rope_settings *settings, dnk_rope_table *table) {
    const dnk_config parameters = settings->parameters;
    const double original = (double)settings->original_context;
    const double factor = dnk_config_number(parameters, "factor", (double)table->context / original);
    const double weight = dnk_config_number(parameters, "mscale", 0);
    const double all = dnk_config_number(parameters, "mscale_all_dim", 0);
    const double gain =
        weight > 0 && all > 0 ? yarn_gain(factor, weight) / yarn_gain(factor, all) : yarn_gain(factor, 1);
    table->scale = (float)dnk_config_number(parameters, "attention_factor", gain);
    /* Qwen's models are extended by adding the scaling alone, with max_position_embeddings left as it was. */
    table->context = dnk_max(table->context, (size_t)fmin(original * factor, DNK_MAX_CONTEXT));

    const bool whole = dnk_config_flag(parameters, "truncate", true);
    const double fast = yarn_pair(settings, table, "beta_fast", 32);
    const double slow = yarn_pair(settings, table, "beta_slow", 1);
    const double low = fmax(whole ? floor(fast) : fast, 0);
    const double high = fmin(whole ? ceil(slow) : slow, (double)(2 * table->pairs - 1));
    const float width = (float)(high == low ? 0.001 : high - low);
    for (size_t i = 0; i < table->pairs; i++) {
        const float kept = 1 - fminf(fmaxf(((float)i - (float)low) / width, 0), 1);
        const float slowed = 1 / ((float)factor * period(settings, table, i));
        table->frequencies[i] = slowed * (1 - kept) + table->frequencies[i] * kept;
    }
}

static const struct {
    const char *name;
    void (*scale)(const rope_settings *settings, dnk_rope_table *table);
} kinds[] = {{"default", NULL}, {"linear", scale_linear}, {"llama3", scale_llama3}, {"yarn", scale_yarn}};

static void apply_scaling(const rope_settings *settings, dnk_rope_table *table) {
    const dnk_config parameters = settings->parameters;
    const char *key = dnk_config_has(parameters, "rope_type") ? "rope_type" : "type";
    const dnk_str name = dnk_config_text(parameters, key, "default");
    for (size_t i = 0; i < DNK_COUNT_OF(kinds); i++) {
        if (!dnk_str_is(name, kinds[i].name)) continue;
        if (kinds[i].scale) kinds[i].scale(settings, table);
        return;
    }
    dnk_graph_fail(parameters.graph, DNK_UNSUPPORTED,
                   "the RoPE type '%.*s' is not supported; these are: default, linear, llama3, yarn",
                   DNK_STR_ARG(name));
}

static void refuse_unsupported(dnk_config config, dnk_config parameters) {
    const char *partial = "partial_rotary_factor";
    if (dnk_config_number(parameters, partial, dnk_config_number(config, partial, 1)) != 1) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "a %s other than 1 is not supported", partial);
    }
    if (dnk_config_has(parameters, "full_attention") || dnk_config_has(parameters, "sliding_attention")) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED, "rope_parameters for each type of layer are not supported");
    }
}

void dnk_rope_configure(dnk_config config, size_t head_size, size_t context, dnk_rope_table *out) {
    /* Where a key is in two places, the one that transformers reads wins. */
    dnk_config parameters = dnk_config_section(config, "rope_scaling");
    if (json_object_size(parameters.json) == 0) parameters = dnk_config_section(config, "rope_parameters");
    refuse_unsupported(config, parameters);
    const char *original = "original_max_position_embeddings";
    const rope_settings settings = {
        .parameters = parameters,
        .theta = dnk_config_number(parameters, "rope_theta", dnk_config_number(config, "rope_theta", 10000)),
        .original_context = dnk_config_size(dnk_config_has(config, original) ? config : parameters, original, context,
                                            1, DNK_MAX_CONTEXT)};
    if (settings.theta <= 1) dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "rope_theta must be above 1");

    *out = (dnk_rope_table){.pairs = head_size / 2, .scale = 1, .context = context};
    for (size_t i = 0; i < out->pairs; i++) out->frequencies[i] = 1 / period(&settings, out, i);
    apply_scaling(&settings, out);
    for (size_t i = 0; i < out->pairs; i++) {
        if (isfinite(out->frequencies[i] * DNK_MAX_CONTEXT)) continue;
        dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "the RoPE scaling gives a frequency that is not finite");
    }
}
