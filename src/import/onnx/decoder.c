/* A language model's file behind a decoder's ports: a batch of one, no padding, and F32 throughout. */
#include <inttypes.h>

#include "graph/decoder.h"
#include "graph/print.h"
#include "import/onnx/importer.h"
#include "import/onnx/positions.h"
#include "import/onnx/roles.h"
#include "ops/model.h"
#include "ops/movement.h"
#include "passes/passes.h"

typedef struct builder {
    dnk_graph *graph;
    const dnk_onnx_graph *body;
    const dnk_onnx_settings *settings;
    dnk_onnx_roles roles;
    dnk_decoder ports;
    const dnk_dim *one, *fresh, *past, *total;
    dnk_value **inputs; /* For each of the file's. */
    dnk_error *err;
} builder;

static const dnk_dim *number(const builder *b, size_t value) {
    return dnk_dim_constant(b->graph->dims, (int64_t)value);
}

/* ---- Inputs ---- */

/* Fails unless the declared shape admits `dims`: a fixed size fits only the same constant. */
static dnk_status check_shape(const builder *b, const dnk_onnx_value *declared, const dnk_type *fed) {
    bool fits = !declared->has_shape || declared->rank == fed->rank;
    for (size_t axis = 0; fits && axis < declared->rank; axis++) {
        const int64_t size = declared->dims[axis].size;
        if (size < 0 || dnk_dim_is(fed->dims[axis], size)) continue;
        return dnk_fail(b->err, DNK_UNSUPPORTED,
                        "input '%.100s' is fixed at %" PRId64
                        " along axis %zu, where it would be fed %s; export the model with dynamic shapes",
                        declared->name, size, axis, dnk_dim_show(b->graph->dims, fed->dims[axis]).text);
    }
    if (fits) return DNK_OK;
    return dnk_fail(b->err, DNK_UNSUPPORTED, "input '%.100s' has rank %zu, which is not supported; it would be fed %s",
                    declared->name, declared->rank, dnk_type_show(b->graph, fed).text);
}

static dnk_value *one_row(const builder *b, const dnk_onnx_value *declared, dnk_value *vector) {
    if (!vector || (declared->has_shape && declared->rank == 1)) return vector;
    return dnk_reshape_to(b->graph, vector, 2, (const dnk_dim *[]){b->one, b->fresh});
}

static dnk_value *feed(const builder *b, const dnk_onnx_value *declared, dnk_onnx_role role, dnk_dtype dtype) {
    dnk_graph *graph = b->graph;
    const char *name = declared->name;
    if (role == DNK_INPUT_TOKENS) return one_row(b, declared, dnk_cast(graph, name, b->ports.tokens, dtype));
    if (role == DNK_INPUT_POSITIONS) {
        dnk_value *positions = DNK_FOLD(graph, &dnk_op_range, name, NULL, dnk_dim_scalar(graph, b->past),
                                        dnk_dim_scalar(graph, b->total), dnk_int_scalar(graph, 1));
        return one_row(b, declared, dnk_cast(graph, name, positions, dtype));
    }
    /* The mask is all ones, the branch with a cache is taken, and keeping 0 logits means keeping all. */
    dnk_value *scalar = dnk_scalar(graph, dtype, role != DNK_INPUT_LOGITS_TO_KEEP);
    if (!scalar) return NULL;
    if (role == DNK_INPUT_MASK) return dnk_expand_to(graph, name, scalar, 2, (const dnk_dim *[]){b->one, b->total});
    return dnk_reshape_to(graph, scalar, declared->rank > 0, &b->one);
}

static dnk_status add_input(const builder *b, size_t index) {
    const dnk_onnx_value *declared = &b->body->inputs[index];
    const dnk_onnx_role role = b->roles.inputs[index];
    if (role == DNK_INPUT_DEFAULT || role == DNK_INPUT_PAST) return DNK_OK;
    dnk_dtype dtype = DNK_I64;
    DNK_TRY(dnk_onnx_declared_dtype(declared, "input", &dtype, b->err));
    if ((role == DNK_INPUT_TOKENS || role == DNK_INPUT_POSITIONS) && dtype != DNK_I32 && dtype != DNK_I64) {
        return dnk_fail(b->err, DNK_UNSUPPORTED, "input '%.100s' is %s; only I32 and I64 are supported", declared->name,
                        dnk_dtype_name(dtype));
    }
    b->inputs[index] = feed(b, declared, role, dnk_onnx_widened(dtype));
    return b->inputs[index] ? check_shape(b, declared, &b->inputs[index]->type) : dnk_graph_status(b->graph, b->err);
}

/* ---- The cache ---- */

static dnk_status cache_size(const builder *b, const dnk_onnx_value *declared, size_t from_end, size_t configured,
                             const char *what, const dnk_dim **out) {
    const int64_t fixed = declared->rank >= from_end ? declared->dims[declared->rank - from_end].size : -1;
    const uint64_t size = fixed < 0 ? configured : (uint64_t)fixed;
    if (size == 0) {
        return dnk_fail(b->err, DNK_INVALID_MODEL,
                        "input '%.100s' does not give its %s, and neither does a " DNK_GENAI_CONFIG " or a config.json",
                        declared->name, what);
    }
    if (size > DNK_MAX_HEAD_SIZE) {
        return dnk_fail(b->err, DNK_LIMIT_EXCEEDED, "input '%.100s': its %s of %" PRIu64 " is over the limit of %d",
                        declared->name, what, size, DNK_MAX_HEAD_SIZE);
    }
    *out = number(b, (size_t)size);
    return DNK_OK;
}

/* F32 [1, heads, past, head_size] */
static dnk_status past_type(const builder *b, const dnk_onnx_value *declared, dnk_type *out, bool *out_half) {
    dnk_dtype dtype = DNK_F32;
    DNK_TRY(dnk_onnx_declared_dtype(declared, "input", &dtype, b->err));
    if (dnk_onnx_widened(dtype) != DNK_F32) {
        return dnk_fail(b->err, DNK_UNSUPPORTED, "input '%.100s' is a cache of %s, which is not supported",
                        declared->name, dnk_dtype_name(dtype));
    }
    *out_half = dtype == DNK_F16;
    *out = (dnk_type){DNK_F32, 4, {b->one, NULL, b->past, NULL}};
    DNK_TRY(cache_size(b, declared, 3, b->settings->kv_heads, "number of heads", &out->dims[1]));
    return cache_size(b, declared, 1, b->settings->head_size, "head size", &out->dims[3]);
}

static dnk_status add_past(const builder *b, const dnk_onnx_layer *layer, dnk_cache_port *port) {
    dnk_graph *graph = b->graph;
    const bool combined = layer->past[0] == layer->past[1];
    for (size_t half = 0; half < 2; half++) {
        const dnk_onnx_value *declared = &b->body->inputs[layer->past[half]];
        dnk_type type;
        DNK_TRY(past_type(b, declared, &type, &port->was_half));
        b->inputs[layer->past[half]] = port->past[half] = dnk_graph_input(graph, declared->name, &type);
        if (!combined) DNK_TRY(check_shape(b, declared, &type));
    }
    DNK_TRY(dnk_graph_status(graph, b->err));
    if (!combined) return DNK_OK;
    const dnk_onnx_value *declared = &b->body->inputs[layer->past[0]];
    const dnk_value *axes = dnk_int_vector(graph, (int64_t[]){0}, 1);
    dnk_value *keys = dnk_unsqueeze(graph, declared->name, port->past[0], axes);
    dnk_value *values = dnk_unsqueeze(graph, declared->name, port->past[1], axes);
    dnk_value *both = b->inputs[layer->past[0]] = DNK_FOLD(graph, &dnk_op_concat, declared->name, NULL, keys, values);
    return both ? check_shape(b, declared, &both->type) : dnk_graph_status(graph, b->err);
}

static dnk_status add_present(const builder *b, const dnk_onnx_layer *layer, dnk_value *const *outputs,
                              dnk_cache_port *port) {
    for (size_t half = 0; half < 2; half++) {
        const char *name = b->body->outputs[layer->present[half]].name;
        dnk_value *present = outputs[layer->present[half]];
        if (layer->past[0] == layer->past[1]) {
            present = dnk_slice(b->graph, name, present, 0, number(b, half), number(b, half + 1));
            if (present) present = dnk_squeeze(b->graph, name, present, dnk_int_vector(b->graph, (int64_t[]){0}, 1));
        }
        port->present[half] = present;
        dnk_graph_output(b->graph, name, present);
    }
    return dnk_graph_status(b->graph, b->err);
}

/* ---- The whole ---- */

static dnk_status add_logits(const builder *b, dnk_value *logits) {
    const dnk_type *type = &logits->type;
    const bool fits = (type->rank == 2 || type->rank == 3) && dnk_dtype_is_float(type->dtype) &&
                      dnk_dim_is_constant(type->dims[type->rank - 1], NULL) &&
                      !dnk_dim_is_constant(dnk_type_count(b->graph->dims, type), NULL);
    if (!fits) {
        return dnk_fail(b->err, DNK_UNSUPPORTED, "its logits are %s; only a row for each token is supported",
                        dnk_type_show(b->graph, type).text);
    }
    dnk_value *rows = dnk_reshape_to(b->graph, logits, 2, (const dnk_dim *[]){b->fresh, type->dims[type->rank - 1]});
    rows = dnk_cast(b->graph, "logits", rows, DNK_F32);
    dnk_decoder_end(b->graph, DNK_APPLY(b->graph, &dnk_op_select_rows, "logits", NULL, rows, b->ports.rows));
    return dnk_graph_status(b->graph, b->err);
}

static dnk_status add_inputs(builder *b, dnk_onnx_decoder *decoder) {
    dnk_graph *graph = b->graph;
    b->ports = dnk_decoder_begin(graph);
    b->one = number(b, 1);
    b->past = dnk_decoder_past(graph);
    b->inputs = dnk_graph_alloc(graph, b->body->input_count, sizeof *b->inputs);
    decoder->ports = dnk_graph_alloc(graph, b->roles.layer_count, sizeof *decoder->ports);
    DNK_TRY(dnk_graph_status(graph, b->err));
    b->fresh = b->ports.tokens->type.dims[0];
    b->total = dnk_dim_add(graph->dims, b->past, b->fresh);
    decoder->port_count = b->roles.layer_count;
    for (size_t i = 0; i < b->body->input_count; i++) DNK_TRY(add_input(b, i));
    for (size_t i = 0; i < decoder->port_count; i++) DNK_TRY(add_past(b, &b->roles.layers[i], &decoder->ports[i]));
    return DNK_OK;
}

static dnk_status build(builder *b, const dnk_onnx_model *model, dnk_onnx_decoder *decoder) {
    dnk_graph *graph = b->graph;
    dnk_status status = dnk_onnx_roles_find(b->body, b->settings, &graph->arena, &b->roles, b->err);
    if (status == DNK_OK) status = add_inputs(b, decoder);
    DNK_TRY(dnk_annotate(b->err, status, "it cannot run as a language model"));
    decoder->recognized = true;

    graph->context_limit = b->settings->context ? b->settings->context : DNK_MAX_CONTEXT;
    dnk_onnx_importer importer = {.model = model, .graph = graph, .watch = decoder->watch, .widen = true};
    dnk_value **outputs = dnk_onnx_import_graph(&importer, b->inputs);
    if (!outputs) return dnk_graph_status(graph, b->err);
    DNK_TRY(add_logits(b, outputs[b->roles.logits]));
    for (size_t i = 0; i < decoder->port_count; i++) {
        DNK_TRY(add_present(b, &b->roles.layers[i], outputs, &decoder->ports[i]));
    }
    graph->architecture = dnk_graph_name(graph, b->settings->architecture ? b->settings->architecture : "onnx");
    dnk_graph_tidy(graph);
    return dnk_onnx_limit_context(graph, b->err);
}

dnk_status dnk_onnx_import_decoder(const dnk_onnx_model *model, dnk_onnx_decoder *decoder, dnk_graph *graph,
                                   dnk_error *err) {
    dnk_path folder;
    dnk_path home;
    DNK_TRY(dnk_path_folder(model->files[0].path, &folder, err));
    DNK_TRY(dnk_onnx_home(folder.text, &home, err));
    dnk_onnx_settings settings = {0};
    dnk_status status = model->is_alone ? DNK_OK : dnk_onnx_settings_load(folder.text, home.text, &settings, err);
    if (status == DNK_OK) {
        status =
            build(&(builder){.graph = graph, .body = &model->graph, .settings = &settings, .err = err}, model, decoder);
        /* Dimensions that could not be made look like a fault of the model's. */
        if (dnk_graph_status(graph, NULL) == DNK_OUT_OF_MEMORY) status = dnk_fail_memory(err);
        status = dnk_annotate(err, status, "%s", model->files[0].path);
    }
    dnk_onnx_settings_free(&settings);
    return status;
}

dnk_status dnk_onnx_finish_decoder(const dnk_onnx_decoder *decoder, dnk_graph *graph, dnk_error *err) {
    DNK_TRY(dnk_pass_raise(graph, decoder->ports, decoder->port_count, err));
    return dnk_pass_optimize(graph, err);
}
