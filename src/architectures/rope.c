/* A frequency's error grows with the position, so each step here rounds to float where PyTorch's does. That is also
 * why a scalar over a tensor is written as a reciprocal and a product. */
#include "architectures/rope.h"

#include <float.h>
#include <math.h>

#include "base/size.h"
#include "graph/decoder.h"

typedef struct rope_settings {
    dnk_config parameters;
    double theta;
    double fraction;
    size_t original_context;
} rope_settings;

/* Positions per radian. */
static float period(const rope_settings *settings, const dnk_rope_table *table, size_t pair) {
    return dnk_rope_period((float)settings->theta, pair, table->pairs);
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

/* The base grows with the length, past max_position_embeddings. The factor is taken as how far that may go. */
static void scale_dynamic(const rope_settings *settings, dnk_rope_table *table) {
    table->dynamic_factor = (float)required(settings, "factor");
    table->theta = (float)settings->theta;
    table->original = table->context;
    const double reach = fmin((double)table->context * table->dynamic_factor, DNK_MAX_CONTEXT);
    table->context = dnk_max(table->context, (size_t)reach);
}

static float *slowed_by_list(const rope_settings *settings, const dnk_rope_table *table, const char *key) {
    dnk_graph *graph = settings->parameters.graph;
    const json_t *factors = dnk_config_get(settings->parameters, key, JSON_ARRAY);
    float *frequencies = dnk_graph_alloc(graph, table->pairs, sizeof *frequencies);
    for (size_t i = 0; frequencies && i < table->pairs; i++) {
        const double factor = json_number_value(json_array_get(factors, i));
        if (factor <= 0 || factor > FLT_MAX || json_array_size(factors) != table->pairs) {
            dnk_graph_fail(graph, DNK_INVALID_MODEL, "%s must list %zu positive numbers", key, table->pairs);
            return NULL;
        }
        frequencies[i] = 1 / ((float)factor * period(settings, table, i));
    }
    return frequencies;
}

static void scale_longrope(const rope_settings *settings, dnk_rope_table *table) {
    const double original = (double)settings->original_context;
    const double factor = dnk_config_number(settings->parameters, "factor", (double)table->context / original);
    const double gain = factor <= 1 ? 1 : sqrt(1 + log(factor) / log(original));
    table->scale = (float)dnk_config_number(settings->parameters, "attention_factor", gain);
    table->original = settings->original_context;
    table->frequencies = slowed_by_list(settings, table, "short_factor");
    table->long_frequencies = slowed_by_list(settings, table, "long_factor");
}

/* The pairs span the whole head, but only the first of them turn. */
static void scale_proportional(const rope_settings *settings, dnk_rope_table *table) {
    const float factor = dnk_config_has(settings->parameters, "factor") ? (float)required(settings, "factor") : 1;
    const size_t turning = (size_t)(settings->fraction * (double)table->pairs);
    for (size_t i = 0; i < table->pairs; i++) table->frequencies[i] = i < turning ? table->frequencies[i] / factor : 0;
}

typedef struct rope_kind {
    const char *name;
    void (*scale)(const rope_settings *settings, dnk_rope_table *table);
} rope_kind;

static const rope_kind kinds[] = {
    {"default", NULL},        {"linear", scale_linear},     {"dynamic", scale_dynamic},           {"yarn", scale_yarn},
    {"llama3", scale_llama3}, {"longrope", scale_longrope}, {"proportional", scale_proportional},
};

static const rope_kind *find_kind(dnk_config parameters, const dnk_rope_defaults *defaults) {
    const char *key = dnk_config_has(parameters, "rope_type") ? "rope_type" : "type";
    dnk_str name = dnk_config_text(parameters, key, "default");
    if (defaults->only_longrope && (dnk_str_is(name, "su") || dnk_str_is(name, "yarn"))) name = dnk_str_of("longrope");
    for (size_t i = 0; i < DNK_COUNT_OF(kinds); i++) {
        if (dnk_str_is(name, kinds[i].name)) return &kinds[i];
    }
    dnk_graph_fail(
        parameters.graph, DNK_UNSUPPORTED,
        "the RoPE type '%.*s' is not supported; these are: default, linear, dynamic, yarn, llama3, longrope, "
        "proportional",
        DNK_STR_ARG(name));
    return &kinds[0];
}

/* Where a key is in two places, the one that transformers reads wins. */
static rope_settings read_settings(dnk_config config, const dnk_rope_defaults *defaults, bool local, size_t context) {
    const dnk_config scaling = dnk_config_section(config, "rope_scaling");
    dnk_config parameters = dnk_config_section(config, "rope_parameters");
    if (defaults->local_theta > 0) {
        if (dnk_config_has(parameters, "rope_type") || dnk_config_has(parameters, "rope_theta")) {
            dnk_graph_fail(config.graph, DNK_INVALID_MODEL,
                           "this family's rope_parameters must hold full_attention and sliding_attention");
        }
        parameters = dnk_config_section(parameters, local ? "sliding_attention" : "full_attention");
    }
    double theta = local ? defaults->local_theta : defaults->theta > 0 ? defaults->theta : 10000;
    theta = dnk_config_number(config, local ? "rope_local_base_freq" : "rope_theta", theta);
    if (defaults->local_theta > 0) theta = dnk_config_number(parameters, "rope_theta", theta);
    if (!local && json_object_size(scaling.json) > 0) parameters = scaling;
    if (dnk_config_has(parameters, "full_attention") || dnk_config_has(parameters, "sliding_attention")) {
        dnk_graph_fail(config.graph, DNK_UNSUPPORTED,
                       "rope_parameters for each type of layer are not supported in this family");
    }
    const char *partial = "partial_rotary_factor";
    const char *original = "original_max_position_embeddings";
    const double fraction = dnk_config_number(config, partial, defaults->fraction > 0 ? defaults->fraction : 1);
    return (rope_settings){.parameters = parameters,
                           .theta = dnk_config_number(parameters, "rope_theta", theta),
                           .fraction = dnk_config_number(parameters, partial, fraction),
                           .original_context = dnk_config_size(
                               defaults->original || dnk_config_has(config, original) ? config : parameters, original,
                               defaults->original ? defaults->original : context, 1, DNK_MAX_CONTEXT)};
}

/* 0 fails the graph. */
static size_t count_pairs(const rope_settings *settings, const rope_kind *kind, bool may_be_partial, size_t head_size) {
    dnk_graph *graph = settings->parameters.graph;
    if (kind->scale == scale_proportional && settings->fraction <= 1) return head_size / 2;
    if (!may_be_partial && settings->fraction != 1) {
        dnk_graph_fail(graph, DNK_UNSUPPORTED, "a partial_rotary_factor other than 1 is not supported in this family");
        return 0;
    }
    const size_t size = settings->fraction <= 1 ? (size_t)((double)head_size * settings->fraction) : 0;
    if (size > 0 && size % 2 == 0) return size / 2;
    dnk_graph_fail(graph, DNK_INVALID_MODEL,
                   "partial_rotary_factor is %g, which leaves no whole pairs of a head of %zu", settings->fraction,
                   head_size);
    return 0;
}

static void check_finite(dnk_graph *graph, const float *frequencies, const dnk_rope_table *table) {
    for (size_t i = 0; frequencies && i < table->pairs; i++) {
        if (isfinite(frequencies[i] * DNK_MAX_CONTEXT) && isfinite(table->scale)) continue;
        dnk_graph_fail(graph, DNK_INVALID_MODEL, "the RoPE scaling gives a frequency that is not finite");
    }
}

void dnk_rope_rebase(dnk_rope_table *table, double theta, double factor) {
    for (size_t i = 0; i < table->pairs; i++) {
        table->frequencies[i] = 1 / dnk_rope_period((float)theta, i, table->pairs) / (float)factor;
    }
}

void dnk_rope_configure(dnk_config config, const dnk_rope_defaults *defaults, bool local, size_t head_size,
                        size_t context, dnk_rope_table *out) {
    const rope_settings settings = read_settings(config, defaults, local, context);
    if (settings.theta <= 1) dnk_graph_fail(config.graph, DNK_INVALID_MODEL, "rope_theta must be above 1");
    const rope_kind *kind = find_kind(settings.parameters, defaults);
    *out = (dnk_rope_table){
        .pairs = count_pairs(&settings, kind, defaults->fraction > 0, head_size), .scale = 1, .context = context};
    out->frequencies = out->pairs ? dnk_graph_alloc(config.graph, out->pairs, sizeof *out->frequencies) : NULL;
    if (!out->frequencies) return;
    dnk_rope_rebase(out, settings.theta, 1);
    if (kind->scale) kind->scale(&settings, out);
    if (out->original >= out->context) out->original = 0;
    check_finite(config.graph, out->frequencies, out);
    check_finite(config.graph, out->long_frequencies, out);
}
