#include "import/onnx/roles.h"

#include <stdio.h>

#include "base/map.h"
#include "base/size.h"

enum { MAX_LAYERS = 1024, NAME_BYTES = 512 };

#define ABSENT SIZE_MAX

/* Each name is also the key under which genai_config.json may give another. */
static const struct {
    const char *name;
    dnk_onnx_role role;
} singles[] = {
    {"input_ids", DNK_INPUT_TOKENS},           {"attention_mask", DNK_INPUT_MASK},
    {"position_ids", DNK_INPUT_POSITIONS},     {"cache_position", DNK_INPUT_POSITIONS},
    {"use_cache_branch", DNK_INPUT_USE_CACHE}, {"num_logits_to_keep", DNK_INPUT_LOGITS_TO_KEEP},
};

/* Names in which %d stands for a layer's number: the keys', then the values'. */
typedef struct convention {
    const char *past[2];
    const char *present[2];
} convention;

typedef struct finder {
    const dnk_onnx_graph *body;
    dnk_map inputs, outputs; /* To the dnk_onnx_value. */
    dnk_onnx_roles *roles;
    bool *known; /* By input. */
    dnk_error *err;
} finder;

static size_t index_of(const dnk_map *map, const dnk_onnx_value *values, const char *name) {
    const dnk_onnx_value *found = dnk_map_get(map, dnk_str_of(name));
    return found ? (size_t)(found - values) : ABSENT;
}

static bool assign(const finder *f, size_t input, dnk_onnx_role role) {
    if (input == ABSENT) return false;
    f->roles->inputs[input] = role;
    f->known[input] = true;
    return true;
}

typedef struct name_text {
    char text[NAME_BYTES];
} name_text;

/* The pattern comes from a file, so it is never used as a format. One without a number matches nothing. */
static name_text layer_name(const char *pattern, size_t layer) {
    name_text name = {""};
    const char *at = strstr(pattern, "%d");
    if (at) snprintf(name.text, sizeof name.text, "%.*s%zu%s", (int)(at - pattern), pattern, layer, at + 2);
    return name;
}

static size_t free_input(const finder *f, const name_text *name) {
    const size_t input = name->text[0] ? index_of(&f->inputs, f->body->inputs, name->text) : ABSENT;
    return input != ABSENT && f->known[input] ? ABSENT : input;
}

static dnk_status find_layer(const finder *f, const convention *names, size_t number) {
    const name_text past[] = {layer_name(names->past[0], number), layer_name(names->past[1], number)};
    dnk_onnx_layer layer = {.past = {free_input(f, &past[0]), free_input(f, &past[1])}};
    if (layer.past[0] == ABSENT && layer.past[1] == ABSENT) return DNK_OK;
    if (f->roles->layer_count == MAX_LAYERS) {
        return dnk_fail(f->err, DNK_LIMIT_EXCEEDED, "it is over the limit of %d layers", MAX_LAYERS);
    }
    for (size_t half = 0; half < 2; half++) {
        const name_text present = layer_name(names->present[half], number);
        layer.present[half] = index_of(&f->outputs, f->body->outputs, present.text);
        if (!assign(f, layer.past[half], DNK_INPUT_PAST)) {
            return dnk_fail(f->err, DNK_INVALID_MODEL, "it has the input '%.150s' but not '%.150s'",
                            past[1 - half].text, past[half].text);
        }
        if (layer.present[half] == ABSENT) {
            return dnk_fail(f->err, DNK_INVALID_MODEL, "it has the input '%.150s' but no output '%.150s'",
                            past[half].text, present.text);
        }
    }
    f->roles->layers[f->roles->layer_count++] = layer;
    return DNK_OK;
}

static dnk_status find_layers(const finder *f, const dnk_onnx_settings *settings) {
    const char *past = dnk_onnx_settings_name(settings, "inputs", "past_names", "past_%d");
    const char *present = dnk_onnx_settings_name(settings, "outputs", "present_names", "present_%d");
    const convention conventions[] = {
        {{dnk_onnx_settings_name(settings, "inputs", "past_key_names", "past_key_values.%d.key"),
          dnk_onnx_settings_name(settings, "inputs", "past_value_names", "past_key_values.%d.value")},
         {dnk_onnx_settings_name(settings, "outputs", "present_key_names", "present.%d.key"),
          dnk_onnx_settings_name(settings, "outputs", "present_value_names", "present.%d.value")}},
        {{past, past}, {present, present}},
        {{"past_key_%d", "past_value_%d"}, {"present_key_%d", "present_value_%d"}},
    };
    for (size_t number = 0; number <= MAX_LAYERS; number++) {
        for (size_t i = 0; i < DNK_COUNT_OF(conventions); i++) DNK_TRY(find_layer(f, &conventions[i], number));
    }
    return DNK_OK;
}

static dnk_status find_all(const finder *f, const dnk_onnx_settings *settings) {
    const dnk_onnx_graph *body = f->body;
    for (size_t i = 0; i < body->initializer_count; i++) {
        assign(f, index_of(&f->inputs, body->inputs, body->initializers[i].name), DNK_INPUT_DEFAULT);
    }
    for (size_t i = 0; i < DNK_COUNT_OF(singles); i++) {
        const char *name = dnk_onnx_settings_name(settings, "inputs", singles[i].name, singles[i].name);
        if (assign(f, index_of(&f->inputs, body->inputs, name), singles[i].role) ||
            singles[i].role != DNK_INPUT_TOKENS) {
            continue;
        }
        return dnk_fail(f->err, DNK_UNSUPPORTED, "it has no input '%.100s'", name);
    }
    const char *logits = dnk_onnx_settings_name(settings, "outputs", "logits", "logits");
    f->roles->logits = index_of(&f->outputs, body->outputs, logits);
    if (f->roles->logits == ABSENT) return dnk_fail(f->err, DNK_UNSUPPORTED, "it has no output '%.100s'", logits);
    DNK_TRY(find_layers(f, settings));
    for (size_t i = 0; i < body->input_count; i++) {
        if (f->known[i]) continue;
        return dnk_fail(
            f->err, DNK_UNSUPPORTED,
            "its input '%.150s' is not supported: only tokens, a mask, positions and past keys and values are fed",
            body->inputs[i].name);
    }
    if (f->roles->layer_count > 0) return DNK_OK;
    return dnk_fail(
        f->err, DNK_UNSUPPORTED,
        "it has no inputs for past keys and values; export it with its cache, as text-generation-with-past");
}

static bool index_values(dnk_map *map, dnk_onnx_value *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (values[i].name[0] && !dnk_map_put(map, dnk_str_of(values[i].name), &values[i])) return false;
    }
    return true;
}

dnk_status dnk_onnx_roles_find(const dnk_onnx_graph *body, const dnk_onnx_settings *settings, dnk_arena *arena,
                               dnk_onnx_roles *out, dnk_error *err) {
    *out = (dnk_onnx_roles){.inputs = dnk_arena_alloc(arena, body->input_count, sizeof *out->inputs),
                            .layers = dnk_arena_alloc(arena, body->input_count, sizeof *out->layers)};
    finder f = {
        .body = body, .roles = out, .known = dnk_arena_alloc(arena, body->input_count, sizeof(bool)), .err = err};
    const bool ready = out->inputs && out->layers && f.known &&
                       index_values(&f.inputs, body->inputs, body->input_count) &&
                       index_values(&f.outputs, body->outputs, body->output_count);
    const dnk_status status = ready ? find_all(&f, settings) : dnk_fail_memory(err);
    dnk_map_free(&f.inputs);
    dnk_map_free(&f.outputs);
    return status;
}
