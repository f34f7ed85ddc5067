/* The first failure sticks. After it, the getters still return values that are safe to use. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/size.h"
#include "formats/json.h"
#include "formats/pipeline_native.h"
#include "formats/placeholder.h"
#include "platform/file.h"
#include "tensor/nbits.h"

enum {
    MAX_MANIFEST_BYTES = 16 << 20,
    MAX_CONTEXT = 1 << 24,
    MAX_NOTES = 64,
    MAX_LOOKUPS = 64,
    MAX_LAYERS = 1024,
    MAX_HEADS = 1024,
    MAX_HEAD_SIZE = 1024,
    MAX_NAME_BYTES = 255
};

typedef struct reader {
    const char *folder;
    dnk_pipeline *out;
    dnk_status status;
    dnk_error *err;
} reader;

#define REFUSE(r, ...) \
    ((r)->status = (r)->status != DNK_OK ? (r)->status : dnk_fail((r)->err, DNK_INVALID_MODEL, __VA_ARGS__))

/* ---- Values ---- */

static uint64_t get_count(reader *r, const json_t *object, const char *key, uint64_t least, uint64_t most) {
    const json_t *value = json_object_get(object, key);
    const json_int_t number = json_integer_value(value);
    if (json_is_integer(value) && number >= 0 && (uint64_t)number >= least && (uint64_t)number <= most) {
        return (uint64_t)number;
    }
    REFUSE(r, "'%s' must be a whole number from %" PRIu64 " to %" PRIu64, key, least, most);
    return least;
}

static float get_real(reader *r, const json_t *object, const char *key, bool negative) {
    const double value = json_number_value(json_object_get(object, key));
    if (fabs(value) >= FLT_MIN && fabs(value) <= FLT_MAX && (value < 0) == negative) return (float)value;
    REFUSE(r, "'%s' must be a %s number that a float holds", key, negative ? "negative" : "positive");
    return 1;
}

static bool get_flag(reader *r, const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (!json_is_boolean(value)) REFUSE(r, "'%s' must be true or false", key);
    return json_is_true(value);
}

static const char *get_text(reader *r, const json_t *object, const char *key) {
    const char *text = dnk_json_text(json_object_get(object, key));
    if (!text || strlen(text) > MAX_NAME_BYTES) {
        REFUSE(r, "'%s' must be a string of at most %d bytes", key, MAX_NAME_BYTES);
        return "";
    }
    const char *copy = dnk_arena_string(&r->out->arena, dnk_str_of(text));
    if (!copy && r->status == DNK_OK) r->status = dnk_fail_memory(r->err);
    return copy ? copy : "";
}

/* Whether the value is `yes`. */
static bool get_either(reader *r, const json_t *object, const char *key, const char *yes, const char *no) {
    const char *text = get_text(r, object, key);
    if (strcmp(text, yes) != 0 && strcmp(text, no) != 0) REFUSE(r, "'%s' must be \"%s\" or \"%s\"", key, yes, no);
    return strcmp(text, yes) == 0;
}

static const json_t *get_object(reader *r, const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (!json_is_object(value)) REFUSE(r, "'%s' must be an object", key);
    return value;
}

static const char *get_file(reader *r, const json_t *object, const char *key, dnk_path *path) {
    const char *name = get_text(r, object, key);
    if (r->status == DNK_OK) r->status = dnk_path_resolve_inside(r->folder, name, path, r->err);
    return name;
}

static dnk_wire_end get_end(reader *r, const json_t *object, const char *key) {
    const json_t *end = get_object(r, object, key);
    if (r->status != DNK_OK) return (dnk_wire_end){.name = ""};
    dnk_wire_end out = {.name = get_text(r, end, "name")};
    if (json_object_get(end, "scale")) {
        out.scale = get_real(r, end, "scale", false);
        out.zero = (int32_t)get_count(r, end, "zero", 0, UINT16_MAX);
    }
    r->status = dnk_annotate(r->err, r->status, "%s", key);
    return out;
}

typedef void item_reader(reader *r, const json_t *item, void *out);

static void *get_list(reader *r, const json_t *root, const char *key, size_t most, size_t item_size, item_reader *read,
                      size_t *out_count) {
    const json_t *list = json_object_get(root, key);
    const size_t count = json_array_size(list);
    if (count == 0 || count > most) REFUSE(r, "'%s' must be a list of 1 to %zu items", key, most);
    if (r->status != DNK_OK) return NULL;
    char *items = dnk_arena_alloc(&r->out->arena, count, item_size);
    if (!items) r->status = dnk_fail_memory(r->err);
    for (size_t i = 0; items && i < count && r->status == DNK_OK; i++) {
        read(r, json_array_get(list, i), items + i * item_size);
        r->status = dnk_annotate(r->err, r->status, "%s[%zu]", key, i);
    }
    if (r->status == DNK_OK) *out_count = count;
    return items;
}

/* ---- Tables ---- */

static dnk_bytes get_part(reader *r, const json_t *table, const char *key, uint64_t size) {
    const dnk_bytes file = r->out->mapping;
    const json_t *part = get_object(r, table, key);
    const uint64_t offset = get_count(r, part, "offset", 0, file.size);
    if (get_count(r, part, "size", 0, INT64_MAX) != size) REFUSE(r, "'%s' must have %" PRIu64 " bytes", key, size);
    if (size > file.size - offset) REFUSE(r, "'%s' ends past the %zu bytes of the weights file", key, file.size);
    return r->status == DNK_OK ? (dnk_bytes){file.data + offset, (size_t)size} : (dnk_bytes){0};
}

static void read_nbits(reader *r, const json_t *table, dnk_matrix *out) {
    const size_t bits = get_count(r, table, "bits", 4, 8);
    out->group = get_count(r, table, "group", DNK_MIN_GROUP, DNK_MAX_GROUP);
    const uint64_t count = out->channels;
    const size_t blocks = dnk_divide_up(out->depth, out->group);
    out->stride = blocks * out->group * bits / 8;
    out->data = get_part(r, table, "data", count * out->stride);
    out->scales = get_part(r, table, "scales", count * blocks * dnk_dtype_size(out->dtype));
    if (json_object_get(table, "zeros")) {
        out->zeros = get_part(r, table, "zeros", count * dnk_nbits_zero_bytes(bits, blocks));
    }
    if (r->status == DNK_OK && !dnk_nbits_choose_format(out, bits)) {
        REFUSE(r, "codes of %zu bits cannot be in groups of %zu", bits, out->group);
    }
}

static void read_table(reader *r, const json_t *table, dnk_matrix *out) {
    const char *name = get_text(r, table, "layout");
    const dnk_table_layout *row = dnk_table_layouts;
    while (row->name && strcmp(row->name, name) != 0) row++;
    if (!row->name) REFUSE(r, "the layout '%s' is unknown", name);
    out->layout = row->layout;
    out->channels = out->stride = get_count(r, table, "count", 1, DNK_MAX_MATRIX_SIDE);
    out->depth = get_count(r, table, "width", 1, DNK_MAX_MATRIX_SIDE);
    out->dtype = get_either(r, table, "type", "F32", "F16") ? DNK_F32 : DNK_F16;
    const uint64_t each_depth = (uint64_t)out->channels * dnk_dtype_size(out->dtype);
    if (out->layout == &dnk_layout_nbits) {
        read_nbits(r, table, out);
    } else if (out->layout == &dnk_layout_scaled_columns) {
        out->data = get_part(r, table, "data", (uint64_t)out->channels * out->depth);
        out->scales = get_part(r, table, "scales", each_depth);
    } else {
        out->data = get_part(r, table, "data", each_depth * out->depth);
    }
}

static void read_lookup(reader *r, const json_t *item, void *out) {
    const dnk_pipeline *p = r->out;
    dnk_lookup *lookup = out;
    lookup->input = get_end(r, item, "input");
    lookup->by_position = get_either(r, item, "by", "position", "token");
    read_table(r, get_object(r, item, "table"), &lookup->table);
    const size_t needed = lookup->by_position ? p->contexts[p->context_count - 1] : p->vocabulary;
    if (lookup->table.channels < needed) {
        REFUSE(r, "its table has %zu rows, but %zu are needed", lookup->table.channels, needed);
    }
}

/* ---- Layers and stages ---- */

static void read_local_bias(reader *r, const json_t *item, void *out) {
    dnk_bias *bias = out;
    bias->input = get_end(r, item, "input");
    bias->span = get_count(r, item, "span", 1, INT32_MAX);
    if (dnk_pipeline_find_bias(r->out, bias->span) < r->out->bias_count) REFUSE(r, "an earlier bias has this 'span'");
    r->out->biases[r->out->bias_count++] = *bias;
}

/* Only a model whose layers are all local has no 'bias'. */
static void read_biases(reader *r, const json_t *root) {
    dnk_pipeline *p = r->out;
    const bool local = json_object_get(root, "local_biases");
    if (!local || json_object_get(root, "bias")) p->biases[p->bias_count++].input = get_end(r, root, "bias");
    const size_t most = DNK_PIPELINE_MAX_BIASES - p->bias_count;
    if (local) get_list(r, root, "local_biases", most, sizeof(dnk_bias), read_local_bias, &(size_t){0});
}

static const dnk_lookup *get_angles(reader *r, const json_t *rope, const char *key, size_t head_size) {
    const char *name = get_text(r, rope, key);
    for (size_t i = 0; i < r->out->lookup_count; i++) {
        const dnk_lookup *lookup = &r->out->lookups[i];
        if (strcmp(lookup->input.name, name) != 0) continue;
        if (lookup->by_position && 2 * lookup->table.depth <= head_size) return lookup;
    }
    REFUSE(r, "'%s' must name a lookup by position, at most half a head wide", key);
    return NULL;
}

static void read_layer(reader *r, const json_t *item, void *out) {
    dnk_pipeline_layer *layer = out;
    layer->keys_in = get_end(r, item, "keys_in");
    layer->values_in = get_end(r, item, "values_in");
    layer->keys_out = get_text(r, item, "keys_out");
    layer->values_out = get_text(r, item, "values_out");
    layer->heads = get_count(r, item, "heads", 1, MAX_HEADS);
    layer->head_size = get_count(r, item, "head_size", 1, MAX_HEAD_SIZE);
    if (json_object_get(item, "span")) layer->span = get_count(r, item, "span", 1, INT32_MAX);
    if (dnk_pipeline_find_bias(r->out, layer->span) == r->out->bias_count) REFUSE(r, "no bias is for its 'span'");
    const json_t *rope = json_object_get(item, "rope");
    if (!rope) return;
    layer->cos = get_angles(r, rope, "cos", layer->head_size);
    layer->sin = get_angles(r, rope, "sin", layer->head_size);
    layer->interleaved = get_flag(r, rope, "interleaved");
    if (layer->cos && layer->sin && layer->cos->table.depth != layer->sin->table.depth) {
        REFUSE(r, "'cos' and 'sin' differ in width");
    }
}

static void read_stage(reader *r, const json_t *item, void *out) {
    dnk_stage *stage = out;
    dnk_path path;
    stage->name = get_text(r, item, "name");
    stage->file = get_file(r, item, "file", &path);
    if (json_object_get(item, "compiled")) {
        stage->compiled = get_file(r, item, "compiled", &path);
        if (!r->out->soc) REFUSE(r, "it is compiled, but the manifest names no chip");
    }
    stage->context = get_count(r, item, "context", 1, MAX_CONTEXT);
    stage->on_prompt = get_either(r, item, "step", "window", "token");
    stage->on_token = !stage->on_prompt;
    stage->is_head = get_flag(r, item, "head");
    stage->on_npu = true;
}

static void check_stages(reader *r) {
    const dnk_pipeline *p = r->out;
    size_t placed = 0;
    for (size_t c = 0; c < p->context_count; c++) {
        size_t counts[2] = {0, 0};
        for (size_t i = 0; i < p->stage_count; i++) {
            counts[p->stages[i].on_token] += p->stages[i].context == p->contexts[c];
        }
        if (!counts[0] || !counts[1]) {
            REFUSE(r, "the context %zu has no stage for a %s", p->contexts[c], counts[0] ? "token" : "window");
        }
        placed += counts[0] + counts[1];
    }
    if (placed != p->stage_count) REFUSE(r, "a stage has a context that is not among 'contexts'");
}

/* ---- The whole ---- */

static bool has_format(const json_t *root) {
    const char *format = dnk_json_text(json_object_get(root, "format"));
    return format && strcmp(format, DNK_PIPELINE_FORMAT) == 0;
}

static void read_version(reader *r, const json_t *root) {
    if (!has_format(root)) REFUSE(r, "'format' must be \"" DNK_PIPELINE_FORMAT "\"");
    const uint64_t version = get_count(r, root, "version", 1, INT32_MAX);
    if (r->status != DNK_OK || version <= DNK_PIPELINE_VERSION) return;
    r->status = dnk_fail(r->err, DNK_UNSUPPORTED,
                         "it has version %" PRIu64 " of the format, and this Dunnock reads up to version %d; update "
                         "Dunnock, or export the model again",
                         version, DNK_PIPELINE_VERSION);
}

static void read_sizes(reader *r, const json_t *root) {
    dnk_pipeline *p = r->out;
    const json_t *contexts = json_object_get(root, "contexts");
    p->context_count = json_array_size(contexts);
    bool valid = p->context_count >= 1 && p->context_count <= DNK_PIPELINE_MAX_CONTEXTS;
    for (size_t i = 0; valid && i < p->context_count; i++) {
        valid = dnk_json_size(json_array_get(contexts, i), &p->contexts[i]) && p->contexts[i] <= MAX_CONTEXT &&
                p->contexts[i] > (i ? p->contexts[i - 1] : 0);
    }
    if (!valid) {
        REFUSE(r, "'contexts' must be 1 to %d rising numbers from 1 to %d", DNK_PIPELINE_MAX_CONTEXTS, MAX_CONTEXT);
        p->context_count = 0;
    }
    p->window = get_count(r, root, "window", 1, p->contexts[0]);
    p->vocabulary = get_count(r, root, "vocabulary", 1, DNK_MAX_MATRIX_SIDE);
    p->identity = (uint64_t)json_integer_value(json_object_get(root, "identity"));
    p->rotation = (uint64_t)json_integer_value(json_object_get(root, "rotation"));
}

static void read_about(reader *r, const json_t *about) {
    dnk_pipeline *p = r->out;
    p->architecture = get_text(r, about, "architecture");
    p->weights = get_text(r, about, "weights");
    p->activations = get_text(r, about, "activations");
    p->group = get_count(r, about, "group", 0, DNK_MAX_GROUP);
    p->parameters = get_count(r, about, "parameters", 0, INT64_MAX);
    p->weight_bytes = get_count(r, about, "weight_bytes", 0, INT64_MAX);
}

static void read_notes(reader *r, const json_t *lines) {
    dnk_buffer notes = {0};
    for (size_t i = 0; i < dnk_min(json_array_size(lines), MAX_NOTES); i++) {
        const char *line = dnk_json_text(json_array_get(lines, i));
        if (line) dnk_buffer_printf(&notes, "%s\n", line);
    }
    r->out->notes = notes.failed ? NULL : dnk_arena_string(&r->out->arena, dnk_buffer_str(&notes));
    if (!r->out->notes && r->status == DNK_OK) r->status = dnk_fail_memory(r->err);
    dnk_buffer_free(&notes);
}

static void map_weights(reader *r, const json_t *weights) {
    dnk_pipeline *p = r->out;
    dnk_path path;
    p->weights_file = get_file(r, weights, "file", &path);
    const uint64_t size = get_count(r, weights, "size", 1, INT64_MAX);
    if (r->status == DNK_OK) r->status = dnk_file_map(path.text, UINT64_MAX, &p->mapping, r->err);
    const dnk_status found =
        r->status == DNK_OK && p->mapping.size != size ? dnk_refuse_placeholder(p->mapping, r->err) : DNK_OK;
    if (found != DNK_OK) r->status = dnk_annotate(r->err, found, "%s", p->weights_file);
    if (p->mapping.size != size) {
        REFUSE(r, "%s has %zu bytes, not %" PRIu64 "; the copy may be incomplete", p->weights_file, p->mapping.size,
               size);
    }
    if (r->status == DNK_OK && json_object_get(weights, "sample_hash") &&
        get_count(r, weights, "sample_hash", 0, INT64_MAX) != dnk_pipeline_sample_weights(p->mapping)) {
        REFUSE(r, "%s is damaged, or is from another export", p->weights_file);
    }
}

static void read_manifest(reader *r, const json_t *root) {
    dnk_pipeline *p = r->out;
    read_version(r, root);
    read_about(r, get_object(r, root, "about"));
    read_notes(r, json_object_get(root, "notes"));
    read_sizes(r, root);
    p->masked = get_real(r, root, "masked", true);
    p->pad_byte = (uint8_t)get_count(r, root, "pad_byte", 0, UINT8_MAX);
    p->movable = get_flag(r, root, "movable");
    const json_t *compiled = json_object_get(root, "compiled");
    if (compiled) {
        p->soc = (uint32_t)get_count(r, compiled, "soc", 1, UINT16_MAX);
        p->shared_binary = get_flag(r, compiled, "shared");
    }
    map_weights(r, get_object(r, root, "weights"));
    read_biases(r, root);
    p->roles[DNK_ROLE_LOGITS] = get_end(r, root, "logits");
    p->lookups = get_list(r, root, "lookups", MAX_LOOKUPS, sizeof *p->lookups, read_lookup, &p->lookup_count);
    p->layers = get_list(r, root, "layers", MAX_LAYERS, sizeof *p->layers, read_layer, &p->layer_count);
    p->stages = get_list(r, root, "stages", DNK_PIPELINE_MAX_STAGES, sizeof *p->stages, read_stage, &p->stage_count);
    check_stages(r);
}

dnk_status dnk_pipeline_native_claims(const char *folder, bool *out, dnk_error *err) {
    json_t *root = NULL;
    DNK_TRY(dnk_fail_only_for_memory(dnk_json_load(folder, DNK_PIPELINE_MANIFEST, MAX_MANIFEST_BYTES, 0, &root, NULL),
                                     err));
    *out = has_format(root);
    json_decref(root);
    return DNK_OK;
}

dnk_status dnk_pipeline_read_native(const char *folder, dnk_pipeline *out, dnk_error *err) {
    json_t *root = NULL;
    DNK_TRY(dnk_json_load(folder, DNK_PIPELINE_MANIFEST, MAX_MANIFEST_BYTES, JSON_REJECT_DUPLICATES, &root, err));
    reader r = {.folder = folder, .out = out, .err = err};
    read_manifest(&r, root);
    json_decref(root);
    return dnk_path_annotate(err, r.status, folder, DNK_PIPELINE_MANIFEST);
}
