/* What genai_config.json leaves to the stages' graphs. Opening them here also proves, before ONNX Runtime sees them,
 * that every file which they name lies inside the folder. */
#include <math.h>
#include <strings.h>

#include "base/map.h"
#include "formats/onnx_context.h"
#include "formats/pipeline_genai.h"

typedef struct survey {
    dnk_pipeline *pipeline;
    bool taken[DNK_ROLE_COUNT];
    bool raw_logits;  /* They are integer codes cast to float, with no scale. */
    dnk_map binaries; /* From the path of each to the first stage that named it. */
    dnk_error *err;
} survey;

static const dnk_onnx_value *find_value(const dnk_onnx_value *values, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        if (strcmp(values[i].name, name) == 0) return &values[i];
    }
    return NULL;
}

static bool holds_integers(const dnk_onnx_value *value) {
    dnk_dtype dtype = DNK_F32;
    return value && dnk_onnx_dtype(value->type, &dtype) && !dnk_dtype_is_float(dtype);
}

static const dnk_onnx_attribute *find_attribute(const dnk_onnx_node *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    }
    return NULL;
}

/* The node that makes `name`, if it is of that op and has an input. */
static const dnk_onnx_node *made_by(const dnk_onnx_graph *graph, const char *name, const char *op) {
    for (size_t i = 0; i < graph->node_count; i++) {
        const dnk_onnx_node *node = &graph->nodes[i];
        if (node->outputs.count && strcmp(node->outputs.items[0], name) == 0) {
            return strcmp(node->op_type, op) == 0 && node->inputs.count ? node : NULL;
        }
    }
    return NULL;
}

/* False unless `name` is an initializer of one element. */
static bool load_scalar(dnk_onnx_model *model, const char *name, dnk_tensor *out) {
    for (size_t i = 0; i < model->graph.initializer_count; i++) {
        const dnk_onnx_tensor *tensor = &model->graph.initializers[i];
        if (strcmp(tensor->name, name) != 0) continue;
        return dnk_onnx_tensor_load(tensor, &model->arena, out, NULL) == DNK_OK && dnk_tensor_count(out) == 1;
    }
    return false;
}

static bool find_grid(dnk_onnx_model *model, dnk_wire_end *end) {
    const dnk_onnx_node *node = made_by(&model->graph, end->name, "QuantizeLinear");
    dnk_tensor scalar;
    if (!node || node->inputs.count < 2 || !load_scalar(model, node->inputs.items[1], &scalar)) return false;
    if (!dnk_dtype_is_float(scalar.dtype)) return false;
    dnk_floats_load(scalar.dtype, scalar.data, 0, 1, &end->scale);
    end->zero = 0;
    if (node->inputs.count > 2 && *node->inputs.items[2]) {
        if (!load_scalar(model, node->inputs.items[2], &scalar) || dnk_dtype_is_float(scalar.dtype)) return false;
        end->zero = (int32_t)dnk_integer_load(scalar.dtype, scalar.data, 0);
    }
    return isfinite(end->scale) && end->scale > 0;
}

static dnk_status survey_logits(survey *s, dnk_onnx_model *model) {
    const dnk_onnx_graph *graph = &model->graph;
    dnk_wire_end *logits = &s->pipeline->roles[DNK_ROLE_LOGITS];
    const dnk_onnx_value *value = find_value(graph->outputs, graph->output_count, logits->name);
    if (!value) return DNK_OK;
    const dnk_onnx_node *cast = made_by(graph, logits->name, "Cast");
    s->raw_logits |= cast && holds_integers(find_value(graph->inputs, graph->input_count, cast->inputs.items[0]));
    if (!holds_integers(value)) return DNK_OK;

    dnk_wire_end grid = *logits;
    if (!find_grid(model, &grid)) {
        return dnk_fail(s->err, DNK_UNSUPPORTED,
                        "'%.200s' is %s, and the graph does not show its scale; add a stage that dequantizes it",
                        logits->name, dnk_onnx_type_name(value->type));
    }
    if (logits->scale != 0 && (logits->scale != grid.scale || logits->zero != grid.zero)) {
        return dnk_fail(s->err, DNK_UNSUPPORTED, "'%.200s' has another scale than in an earlier stage", logits->name);
    }
    *logits = grid;
    return DNK_OK;
}

static dnk_status survey_context(survey *s, dnk_stage *stage, const char *graph_path, const dnk_onnx_node *node) {
    dnk_error *err = s->err;
    const dnk_onnx_attribute *source = find_attribute(node, "source");
    if (source && (source->text.size < 3 || strncasecmp(source->text.data, "qnn", 3) != 0)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "it is compiled for '%.*s', and only QNN is supported",
                        DNK_STR_ARG(source->text));
    }
    dnk_path path;
    DNK_TRY(dnk_onnx_context_binary(node, graph_path, &path, err));
    if (!path.text[0]) return DNK_OK;

    const dnk_stage *user = dnk_map_get(&s->binaries, dnk_str_of(path.text));
    s->pipeline->shared_binary |= user && user != stage;
    const char *key = user ? NULL : dnk_arena_string(&s->pipeline->arena, dnk_str_of(path.text));
    return user || (key && dnk_map_put(&s->binaries, dnk_str_of(key), stage)) ? DNK_OK : dnk_fail_memory(err);
}

/* For a left-aligned pipeline, by its mask and its first layer's keys. */
static bool fixes_context(const dnk_pipeline *pipeline, const dnk_onnx_graph *graph) {
    const dnk_onnx_value *mask = find_value(graph->inputs, graph->input_count, pipeline->roles[DNK_ROLE_MASK].name);
    const dnk_onnx_value *keys = find_value(graph->inputs, graph->input_count, pipeline->layers->keys_in.name);
    return (mask && (mask->rank != 2 || mask->dims[1].size >= 0)) ||
           (keys && (keys->rank != 4 || keys->dims[2].size >= 0));
}

static dnk_status survey_graph(survey *s, dnk_stage *stage, const char *path, dnk_onnx_model *model) {
    const dnk_onnx_graph *graph = &model->graph;
    size_t contexts = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        if (strcmp(graph->nodes[i].op_type, "EPContext") != 0) continue;
        DNK_TRY(survey_context(s, stage, path, &graph->nodes[i]));
        contexts++;
    }
    stage->precompiled = contexts > 0;
    stage->cpu_nodes = contexts ? graph->node_count - contexts : 0;
    stage->on_npu |= stage->precompiled;
    if (fixes_context(s->pipeline, graph)) s->pipeline->open_context = false;
    for (size_t role = 0; role < DNK_ROLE_COUNT; role++) {
        const char *name = s->pipeline->roles[role].name;
        s->taken[role] |= name && find_value(graph->inputs, graph->input_count, name);
    }
    return survey_logits(s, model);
}

static dnk_status survey_stage(survey *s, const char *folder, dnk_stage *stage) {
    dnk_path path;
    DNK_TRY(dnk_path_resolve_inside(folder, stage->file, &path, s->err));
    DNK_TRY(
        dnk_path_join(folder, stage->file, &path, s->err)); /* Its data is beside the link, not the link's target. */
    dnk_onnx_model model = {0};
    dnk_status status = dnk_onnx_open(path.text, &model, s->err);
    if (status == DNK_OK) status = survey_graph(s, stage, path.text, &model);
    dnk_onnx_close(&model);
    return status;
}

static dnk_status require_role(const survey *s, dnk_role role, const char *need) {
    if (s->taken[role]) return DNK_OK;
    return dnk_fail(s->err, DNK_UNSUPPORTED, "model.decoder.inputs.%s: no stage takes '%.200s', %s",
                    dnk_genai_roles[role].key, s->pipeline->roles[role].name, need);
}

static dnk_status settle_roles(const survey *s) {
    dnk_pipeline *pipeline = s->pipeline;
    DNK_TRY(require_role(s, DNK_ROLE_TOKENS, "so the tokens have no way in"));
    if (pipeline->flavour != DNK_FLAVOUR_GRAPH_WRITES) {
        DNK_TRY(require_role(s, DNK_ROLE_MASK, "which a right-aligned pipeline needs to hide its padding"));
    } else if (!s->taken[DNK_ROLE_MASK] && !s->taken[DNK_ROLE_POSITIONS]) {
        DNK_TRY(require_role(s, DNK_ROLE_PAST_LENGTH, "which tells a left-aligned pipeline where to write"));
    }
    for (size_t role = 0; role < DNK_ROLE_COUNT; role++) {
        if (role != DNK_ROLE_LOGITS && !s->taken[role]) pipeline->roles[role].name = NULL;
    }
    return DNK_OK;
}

dnk_status dnk_genai_survey_graphs(const char *folder, dnk_pipeline *pipeline, dnk_buffer *notes, dnk_error *err) {
    survey s = {.pipeline = pipeline, .err = err};
    bool precompiled = false;
    pipeline->open_context = pipeline->flavour == DNK_FLAVOUR_GRAPH_WRITES;
    dnk_status status = DNK_OK;
    for (size_t i = 0; i < pipeline->stage_count && status == DNK_OK; i++) {
        dnk_stage *stage = &pipeline->stages[i];
        status = survey_stage(&s, folder, stage);
        status = dnk_annotate(err, status, "stage '%.200s'", stage->name);
        precompiled |= stage->precompiled;
    }
    dnk_map_free(&s.binaries);
    DNK_TRY(status);
    if (!precompiled) pipeline->soc = 0;
    if (s.raw_logits) {
        dnk_buffer_printf(notes, "the pipeline casts its integer logits to float with no scale: the likeliest token is "
                                 "right, but sampling and perplexity are not\n");
    }
    return settle_roles(&s);
}
