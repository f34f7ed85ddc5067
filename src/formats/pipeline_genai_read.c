/* Reads genai_config.json. A key that would change the results, and that we cannot honour, is refused by name. */
#include <math.h>

#include "base/size.h"
#include "formats/pipeline_genai.h"
#include "platform/file.h"

enum {
    CONFIG_BYTES = 4 << 20,
    MAX_STAGES = 256,
    MAX_FORWARDS = 4096,
    MAX_CONTEXT = 1 << 24,
    MAX_VOCABULARY = 1 << 21,
    MAX_LAYERS = 1024,
    MAX_HEADS = 1024,
    MAX_HEAD_SIZE = 1024,
    MAX_PATTERN_BYTES = 1024,
};

const dnk_genai_name dnk_genai_roles[DNK_ROLE_COUNT] = {
    [DNK_ROLE_TOKENS] = {"inputs", "input_ids", "input_ids"},
    [DNK_ROLE_POSITIONS] = {"inputs", "position_ids", "position_ids"},
    [DNK_ROLE_MASK] = {"inputs", "attention_mask", "attention_mask"},
    [DNK_ROLE_PAST_LENGTH] = {"inputs", "past_sequence_length", "past_sequence_length"},
    [DNK_ROLE_TOTAL_LENGTH] = {"inputs", "total_sequence_length", "total_sequence_length"},
    [DNK_ROLE_LOGITS] = {"outputs", "logits", "logits"},
};

const dnk_genai_name dnk_genai_caches[DNK_GENAI_CACHE_NAMES] = {
    {"inputs", "past_key_names", "past_key_values.%d.key"},
    {"inputs", "past_value_names", "past_key_values.%d.value"},
    {"outputs", "present_key_names", "present.%d.key"},
    {"outputs", "present_value_names", "present.%d.value"},
};

/* An object of the file, and how messages name its keys. A NULL object has none. */
typedef struct place {
    json_t *object;
    const char *path; /* Ends in a dot. */
} place;

typedef struct reader {
    place model, decoder, window;
    dnk_pipeline *out;
    dnk_buffer notes;
    bool follows[MAX_STAGES]; /* The stage has no session options, and takes the decoder's. */
    bool any_pinned;          /* A stage's own list of providers is empty. */
    dnk_error *err;
} reader;

static dnk_status wrong(reader *r, place in, const char *key, const char *wanted) {
    return dnk_fail(r->err, DNK_INVALID_MODEL, "%s%.200s must be %s", in.path, key, wanted);
}

static dnk_status refuse(reader *r, place in, const char *key, const char *reason) {
    return dnk_fail(r->err, DNK_UNSUPPORTED, "%s%s: %s", in.path, key, reason);
}

static dnk_status enter(reader *r, place in, const char *key, const char *path, place *out) {
    *out = (place){json_object_get(in.object, key), path};
    return !out->object || json_is_object(out->object) ? DNK_OK : wrong(r, in, key, "an object");
}

/* An absent key leaves *out as it is, which must then be in range. GenAI reads every number as a double. */
static dnk_status read_size(reader *r, place in, const char *key, size_t least, size_t most, size_t *out) {
    const json_t *value = json_object_get(in.object, key);
    const double number = value ? json_number_value(value) : (double)*out;
    if ((value && !json_is_number(value)) || number < (double)least || number > (double)most ||
        number != floor(number)) {
        return dnk_fail(r->err, DNK_INVALID_MODEL, "%s%s must be a whole number from %zu to %zu", in.path, key, least,
                        most);
    }
    *out = (size_t)number;
    return DNK_OK;
}

static dnk_status read_flag(reader *r, place in, const char *key, bool fallback, bool *out) {
    const json_t *value = json_object_get(in.object, key);
    *out = value ? json_is_true(value) : fallback;
    return !value || json_is_boolean(value) ? DNK_OK : wrong(r, in, key, "true or false");
}

static dnk_status keep(reader *r, const char *text, const char **out) {
    *out = dnk_arena_string(&r->out->arena, dnk_str_of(text));
    return *out ? DNK_OK : dnk_fail_memory(r->err);
}

/* With no fallback, the key is required. */
static dnk_status read_text(reader *r, place in, const char *key, const char *fallback, const char **out) {
    const json_t *value = json_object_get(in.object, key);
    const char *text = value ? dnk_json_text(value) : fallback;
    return text && *text ? keep(r, text, out) : wrong(r, in, key, "text that is not empty");
}

static dnk_status read_name(reader *r, const dnk_genai_name *name, const char **out) {
    place group;
    const char *path = strcmp(name->group, "inputs") == 0 ? "model.decoder.inputs." : "model.decoder.outputs.";
    DNK_TRY(enter(r, r->decoder, name->group, path, &group));
    return read_text(r, group, name->key, name->fallback, out);
}

static dnk_status check_kind(reader *r) {
    static const char *const other_models[] = {"embedding", "vision", "speech", "encoder"};
    for (size_t i = 0; i < DNK_COUNT_OF(other_models); i++) {
        if (json_object_get(r->model.object, other_models[i])) {
            return refuse(r, r->model, other_models[i], "only a pipeline that is a text decoder alone can run");
        }
    }
    DNK_TRY(read_text(r, r->model, "type", NULL, &r->out->architecture));
    if (strcmp(r->out->architecture, "decoder-pipeline") != 0) {
        return refuse(r, r->model, "type", "a model with stages must be of the type \"decoder-pipeline\"");
    }
    if (json_array_size(json_object_get(r->decoder.object, "shared_initializers"))) {
        return refuse(r, r->decoder, "shared_initializers", "weights outside the stages' graphs are not supported");
    }
    if (json_number_value(json_object_get(r->decoder.object, "conv_cache_size")) != 0) {
        return refuse(r, r->decoder, "conv_cache_size", "layers with recurrent state are not supported");
    }
    if (json_object_get(json_object_get(r->decoder.object, "inputs"), "past_names")) {
        return refuse(r, r->decoder, "inputs.past_names", "keys and values in one tensor are not supported");
    }
    return DNK_OK;
}

static dnk_status read_flavour(reader *r) {
    if (!r->window.object) {
        return refuse(r, r->decoder, "sliding_window", "it is absent, and only stages of fixed shapes can run");
    }
    bool slides_inputs = false;
    bool slides_cache = false;
    const char *alignment = NULL;
    DNK_TRY(read_flag(r, r->window, "slide_inputs", true, &slides_inputs));
    DNK_TRY(read_flag(r, r->window, "slide_key_value_cache", true, &slides_cache));
    DNK_TRY(read_text(r, r->window, "alignment", "right", &alignment));
    const bool left = strcmp(alignment, "left") == 0;
    if (!left && strcmp(alignment, "right") != 0) return wrong(r, r->window, "alignment", "\"left\" or \"right\"");
    if (!slides_inputs) return refuse(r, r->window, "slide_inputs", "it is false; only stages of fixed shapes can run");
    if (json_array_size(json_object_get(r->window.object, "layers"))) {
        return refuse(r, r->window, "layers", "caches of different lengths are not supported");
    }
    if (left && slides_cache) {
        return refuse(r, r->window, "slide_key_value_cache",
                      "it must be false with \"alignment\": \"left\", or padding would slide in among the tokens");
    }
    r->out->flavour = slides_cache ? DNK_FLAVOUR_HOST_SLIDES : DNK_FLAVOUR_GRAPH_SLIDES;
    if (left) r->out->flavour = DNK_FLAVOUR_GRAPH_WRITES;
    return DNK_OK;
}

static dnk_status read_sizes(reader *r) {
    dnk_pipeline *out = r->out;
    size_t pad_token = 0;
    size_t pad_byte = 0;
    DNK_TRY(read_size(r, r->model, "context_length", 2, MAX_CONTEXT, &out->contexts[0]));
    DNK_TRY(read_size(r, r->model, "vocab_size", 1, MAX_VOCABULARY, &out->vocabulary));
    DNK_TRY(read_size(r, r->window, "window_size", 1, out->contexts[0] - 1, &out->window));
    DNK_TRY(read_size(r, r->window, "pad_value", 0, UINT8_MAX, &pad_byte));

    /* Padding is never looked at, so any id that the embedding has will do. */
    const json_t *pad = json_object_get(r->model.object, "pad_token_id");
    if (!dnk_json_size(pad, &pad_token) || pad_token >= out->vocabulary) pad_token = 0;
    out->context_count = 1;
    out->pad_token = (int32_t)pad_token;
    out->pad_byte = out->flavour == DNK_FLAVOUR_HOST_SLIDES ? (uint8_t)pad_byte : 0;
    return DNK_OK;
}

/* The pattern is a stranger's, so it never goes to printf as a format. */
static const char *name_layer(dnk_arena *arena, const char *pattern, size_t layer) {
    const char *number = strchr(pattern, '%');
    dnk_buffer name = {0};
    dnk_buffer_printf(&name, "%.*s%zu%s", (int)(number - pattern), pattern, layer, number + 2);
    const char *kept = name.failed ? NULL : dnk_arena_string(arena, dnk_buffer_str(&name));
    dnk_buffer_free(&name);
    return kept;
}

static dnk_status read_pattern(reader *r, const dnk_genai_name *name, const char **out) {
    DNK_TRY(read_name(r, name, out));
    const char *number = strchr(*out, '%');
    if (number && number[1] == 'd' && !strchr(number + 1, '%') && strlen(*out) <= MAX_PATTERN_BYTES) return DNK_OK;
    return dnk_fail(r->err, DNK_INVALID_MODEL,
                    "model.decoder.%s.%s must be a name of at most %d bytes, with one %%d and no other %%", name->group,
                    name->key, MAX_PATTERN_BYTES);
}

static dnk_status read_layers(reader *r) {
    dnk_pipeline *out = r->out;
    size_t count = 0;
    dnk_pipeline_layer shape = {0};
    DNK_TRY(read_size(r, r->decoder, "num_hidden_layers", 1, MAX_LAYERS, &count));
    DNK_TRY(read_size(r, r->decoder, "num_key_value_heads", 1, MAX_HEADS, &shape.heads));
    DNK_TRY(read_size(r, r->decoder, "head_size", 1, MAX_HEAD_SIZE, &shape.head_size));
    const char *patterns[DNK_GENAI_CACHE_NAMES];
    for (size_t i = 0; i < DNK_GENAI_CACHE_NAMES; i++) DNK_TRY(read_pattern(r, &dnk_genai_caches[i], &patterns[i]));

    out->layers = dnk_arena_alloc(&out->arena, count, sizeof *out->layers);
    if (!out->layers) return dnk_fail_memory(r->err);
    for (; out->layer_count < count; out->layer_count++) {
        dnk_pipeline_layer *layer = &out->layers[out->layer_count];
        *layer = shape;
        const char **names[] = {&layer->keys_in.name, &layer->values_in.name, &layer->keys_out, &layer->values_out};
        for (size_t i = 0; i < DNK_GENAI_CACHE_NAMES; i++) {
            *names[i] = name_layer(&out->arena, patterns[i], out->layer_count);
            if (!*names[i]) return dnk_fail_memory(r->err);
        }
    }
    return DNK_OK;
}

static dnk_status read_forwards(reader *r, place in, dnk_stage *stage) {
    place forwarder;
    DNK_TRY(enter(r, in, "output_names_forwarder", "output_names_forwarder.", &forwarder));
    const size_t count = json_object_size(forwarder.object);
    if (count > MAX_FORWARDS) {
        return dnk_fail(r->err, DNK_LIMIT_EXCEEDED, "output_names_forwarder has %zu names; the limit is %d", count,
                        MAX_FORWARDS);
    }
    dnk_text_pair *forwards = dnk_arena_alloc(&r->out->arena, count, sizeof *forwards);
    if (!forwards) return dnk_fail_memory(r->err);
    stage->forwards = forwards;
    for (void *at = json_object_iter(forwarder.object); at; at = json_object_iter_next(forwarder.object, at)) {
        dnk_text_pair *forward = &forwards[stage->forward_count++];
        DNK_TRY(keep(r, json_object_iter_key(at), &forward->key));
        DNK_TRY(read_text(r, forwarder, forward->key, NULL, &forward->value));
    }
    return DNK_OK;
}

/* The lists of inputs and outputs repeat what the graph says, and are not read. */
static dnk_status read_stage(reader *r, json_t *object, dnk_stage *stage) {
    const place in = {object, ""};
    if (!json_is_object(object)) return dnk_fail(r->err, DNK_INVALID_MODEL, "a stage must be an object");
    place own;
    place shared;
    bool inherits = false;
    stage->context = r->out->contexts[0];
    DNK_TRY(read_text(r, in, "filename", NULL, &stage->file));
    DNK_TRY(read_flag(r, in, "run_on_prompt", true, &stage->on_prompt));
    DNK_TRY(read_flag(r, in, "run_on_token_gen", true, &stage->on_token));
    DNK_TRY(read_flag(r, in, "is_lm_head", false, &stage->is_head));
    DNK_TRY(read_flag(r, in, "inherit_session_options", false, &inherits));
    DNK_TRY(read_forwards(r, in, stage));
    DNK_TRY(enter(r, in, "session_options", "", &own));
    DNK_TRY(enter(r, r->decoder, "session_options", "", &shared));
    const json_t *providers = json_object_get(own.object, "provider_options");
    r->follows[stage - r->out->stages] = !own.object;
    r->any_pinned |= json_is_array(providers) && !json_object_size(json_array_get(providers, 0)) && !inherits;
    return dnk_genai_read_providers(shared.object, own.object, inherits, r->out, stage, &r->notes, r->err);
}

/* The keys of an object are its stages, in the order in which they run. */
static dnk_status read_group(reader *r, json_t *group) {
    if (!json_is_object(group)) return wrong(r, r->decoder, "pipeline", "an object of stages, or a list of such");
    for (void *at = json_object_iter(group); at; at = json_object_iter_next(group, at)) {
        if (r->out->stage_count == MAX_STAGES) {
            return dnk_fail(r->err, DNK_LIMIT_EXCEEDED, "model.decoder.pipeline has more than the limit of %d stages",
                            MAX_STAGES);
        }
        dnk_stage *stage = &r->out->stages[r->out->stage_count++];
        DNK_TRY(keep(r, json_object_iter_key(at), &stage->name));
        const dnk_status status = read_stage(r, json_object_iter_value(at), stage);
        DNK_TRY(dnk_annotate(r->err, status, "stage '%.200s'", stage->name));
    }
    return DNK_OK;
}

/* Where no stage names QNN but some are pinned to the CPU, the rest are those that GenAI would move to a provider. */
static void offer_unpinned(reader *r) {
    for (size_t i = 0; i < r->out->stage_count; i++) {
        if (r->out->stages[i].on_npu) return;
    }
    for (size_t i = 0; i < r->out->stage_count; i++) r->out->stages[i].on_npu = r->any_pinned && r->follows[i];
}

static dnk_status read_stages(reader *r) {
    r->out->stages = dnk_arena_alloc(&r->out->arena, MAX_STAGES, sizeof *r->out->stages);
    if (!r->out->stages) return dnk_fail_memory(r->err);
    json_t *pipeline = json_object_get(r->decoder.object, "pipeline");
    if (!json_is_array(pipeline)) DNK_TRY(read_group(r, pipeline));
    for (size_t i = 0; i < json_array_size(pipeline); i++) DNK_TRY(read_group(r, json_array_get(pipeline, i)));
    return r->out->stage_count ? DNK_OK : dnk_fail(r->err, DNK_INVALID_MODEL, "model.decoder.pipeline has no stage");
}

static dnk_status read_config(reader *r, json_t *root) {
    DNK_TRY(enter(r, (place){root, ""}, "model", "model.", &r->model));
    DNK_TRY(enter(r, r->model, "decoder", "model.decoder.", &r->decoder));
    DNK_TRY(enter(r, r->decoder, "sliding_window", "model.decoder.sliding_window.", &r->window));
    DNK_TRY(check_kind(r));
    DNK_TRY(read_flavour(r));
    DNK_TRY(read_sizes(r));
    for (size_t role = 0; role < DNK_ROLE_COUNT; role++) {
        if (dnk_genai_roles[role].key) DNK_TRY(read_name(r, &dnk_genai_roles[role], &r->out->roles[role].name));
    }
    DNK_TRY(read_layers(r));
    return read_stages(r);
}

dnk_status dnk_pipeline_genai_claims(const char *folder, bool *out, dnk_error *err) {
    json_t *root = NULL;
    DNK_TRY(
        dnk_fail_only_for_memory(dnk_json_load(folder, DNK_PIPELINE_GENAI_CONFIG, CONFIG_BYTES, 0, &root, NULL), err));
    const json_t *model = json_object_get(root, "model");
    const char *type = dnk_json_text(json_object_get(model, "type"));
    *out = (type && strcmp(type, "decoder-pipeline") == 0) ||
           json_object_get(json_object_get(model, "decoder"), "pipeline");
    json_decref(root);
    return DNK_OK;
}

dnk_status dnk_pipeline_genai_read(const char *folder, dnk_pipeline *out, dnk_error *err) {
    json_t *root = NULL;
    DNK_TRY(dnk_json_load(folder, DNK_PIPELINE_GENAI_CONFIG, CONFIG_BYTES, JSON_REJECT_DUPLICATES, &root, err));
    reader r = {.out = out, .err = err};
    dnk_status status = read_config(&r, root);
    if (status == DNK_OK) status = dnk_genai_survey_graphs(folder, out, &r.notes, err);
    if (status == DNK_OK) {
        offer_unpinned(&r);
        status = r.notes.failed ? dnk_fail_memory(err) : keep(&r, dnk_buffer_str(&r.notes).data, &out->notes);
    }
    dnk_buffer_free(&r.notes);
    json_decref(root);
    DNK_TRY(dnk_path_annotate(err, status, folder, DNK_PIPELINE_GENAI_CONFIG));
    return dnk_genai_read_origin(folder, out, err);
}
