/* Any graph, with the inputs and outputs that the file declares. Only the inputs' types are believed. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "import/onnx/importer.h"
#include "ops/element.h"

typedef struct input {
    const dnk_onnx_value *declared;
    const dnk_tensor *given; /* NULL unless this is a run. */
    bool has_default;        /* And is not given, so the initializer stands in. */
    dnk_type type;
} input;

typedef struct plain {
    dnk_graph *graph;
    const dnk_onnx_model *model;
    const dnk_onnx_graph *body;
    dnk_onnx_plain *options;
    input *inputs;
    dnk_value **values;
    bool *sizes_used;
    dnk_map sizes;    /* From a named size to its first_use. */
    int64_t *symbols; /* In a run: the value of each so far. */
    size_t symbol_capacity;
    dnk_error *err;
} plain;

/* ---- Matching what is given to what is declared ---- */

static dnk_status refuse_stranger(const plain *p, const char *name) {
    dnk_buffer names = {0};
    for (size_t i = 0; i < p->body->input_count && names.size < sizeof p->err->message; i++) {
        dnk_buffer_printf(&names, "%s%s", i ? ", " : "", p->body->inputs[i].name);
    }
    dnk_error_set(p->err, "the graph has no input '%.100s'; its inputs are: %s", name,
                  names.size ? names.data : "none");
    dnk_buffer_free(&names);
    return DNK_INVALID_ARGUMENT;
}

static bool is_setting(const dnk_onnx_value *declared, const dnk_onnx_tensor *fallback) {
    dnk_dtype dtype = DNK_F32;
    bool fits = declared->has_shape && declared->rank == fallback->rank && declared->type == fallback->type &&
                dnk_onnx_dtype(fallback->type, &dtype);
    size_t count = 1;
    for (size_t axis = 0; fits && axis < fallback->rank; axis++) {
        fits = (uint64_t)declared->dims[axis].size == fallback->dims[axis] &&
               dnk_size_mul(count, fallback->dims[axis], &count) && count <= DNK_MAX_ELEMENTS;
    }
    return fits;
}

static void match_defaults(plain *p, const dnk_map *by_name) {
    bool kept = p->options->keeps_defaulted && p->model->has_defaults;
    for (size_t i = 0; i < p->body->initializer_count; i++) {
        const dnk_onnx_tensor *tensor = &p->body->initializers[i];
        const input *match = dnk_map_get(by_name, dnk_str_of(tensor->name));
        if (!match) continue;
        p->options->defaulted[match - p->inputs] = true;
        kept = kept && is_setting(match->declared, tensor);
    }
    for (size_t i = 0; i < p->body->input_count; i++) {
        p->inputs[i].has_default = p->options->defaulted[i] && !p->inputs[i].given && !kept;
    }
}

static dnk_status match_by_name(plain *p, dnk_map *by_name) {
    for (size_t i = 0; i < p->body->input_count; i++) {
        p->inputs[i].declared = &p->body->inputs[i];
        const dnk_str name = dnk_str_of(p->body->inputs[i].name);
        if (dnk_map_get(by_name, name)) {
            return dnk_fail(p->err, DNK_INVALID_MODEL, "'%.*s' is defined twice", DNK_STR_ARG(name));
        }
        if (!dnk_map_put(by_name, name, &p->inputs[i])) return dnk_fail_memory(p->err);
    }
    for (size_t i = 0; i < p->options->input_count; i++) {
        const dnk_onnx_input *given = &p->options->inputs[i];
        input *match = dnk_map_get(by_name, dnk_str_of(given->name));
        if (!match) return refuse_stranger(p, given->name);
        if (match->given) return dnk_fail(p->err, DNK_INVALID_ARGUMENT, "input '%.150s' is given twice", given->name);
        match->given = &given->tensor;
    }
    match_defaults(p, by_name);
    return DNK_OK;
}

static dnk_status check_given(const input *in, dnk_error *err) {
    const dnk_onnx_value *declared = in->declared;
    const dnk_tensor *given = in->given;
    if (!given) return dnk_fail(err, DNK_INVALID_ARGUMENT, "it is not given");
    if (given->dtype != in->type.dtype) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "it is given as %s, and the graph takes %s",
                        dnk_dtype_name(given->dtype), dnk_dtype_name(in->type.dtype));
    }
    if (!declared->has_shape) return DNK_OK;
    if (given->rank != declared->rank) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "it is given with rank %zu, and the graph takes %zu", given->rank,
                        declared->rank);
    }
    for (size_t axis = 0; axis < given->rank; axis++) {
        const int64_t size = declared->dims[axis].size;
        if (size < 0 || (uint64_t)size == given->dims[axis]) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "its axis %zu is given as %zu, and the graph takes %" PRId64, axis,
                        given->dims[axis], size);
    }
    return DNK_OK;
}

static dnk_status check_input(const plain *p, input *in) {
    const dnk_onnx_value *declared = in->declared;
    DNK_TRY(dnk_onnx_declared_dtype(declared, "input", &in->type.dtype, p->err));
    dnk_status status = DNK_OK;
    if (declared->rank > DNK_MAX_RANK) {
        status = dnk_fail(p->err, DNK_LIMIT_EXCEEDED, "its rank of %zu is over the limit of %d", declared->rank,
                          DNK_MAX_RANK);
    } else if (p->options->inputs) {
        status = check_given(in, p->err);
    } else if (!declared->has_shape) {
        status =
            dnk_fail(p->err, DNK_UNSUPPORTED, "the file does not declare its rank, so only a run can tell its shape");
    }
    in->type.rank = in->given ? in->given->rank : declared->rank;
    return dnk_annotate(p->err, status, "input '%.150s'", declared->name);
}

/* ---- Sizes ---- */

typedef struct first_use {
    const input *in;
    size_t axis;
} first_use;

static const dnk_onnx_size *fixed_size(const plain *p, const char *symbol) {
    for (size_t i = 0; i < p->options->size_count; i++) {
        if (strcmp(p->options->sizes[i].symbol, symbol) != 0) continue;
        p->sizes_used[i] = true;
        return &p->options->sizes[i];
    }
    return NULL;
}

static dnk_status new_size(plain *p, input *in, size_t axis, const char *name) {
    char own[256];
    snprintf(own, sizeof own, "%.200s_axis%zu", in->declared->name, axis);
    if (!name) name = own;
    const dnk_onnx_size *fixed = fixed_size(p, name);
    if (fixed && fixed->value < 0) {
        return dnk_fail(p->err, DNK_INVALID_ARGUMENT, "the size '%.100s' cannot be negative", name);
    }
    const size_t symbol = dnk_symbol_count(p->graph->dims);
    if (!DNK_RESERVE(p->symbols, p->symbol_capacity, symbol + 1)) return dnk_fail_memory(p->err);
    p->symbols[symbol] = in->given ? (int64_t)in->given->dims[axis] : 0;
    const dnk_dim *dim = dnk_dim_symbol(p->graph->dims, dnk_str_of(name), (dnk_range){0, INT32_MAX});
    in->type.dims[axis] = fixed ? dnk_dim_constant(p->graph->dims, fixed->value) : dim;
    return dnk_graph_status(p->graph, p->err);
}

static dnk_status named_size(plain *p, input *in, size_t axis, const char *name) {
    const first_use *first = dnk_map_get(&p->sizes, dnk_str_of(name));
    if (!first) {
        first_use *use = dnk_graph_copy(p->graph, &(first_use){in, axis}, 1, sizeof *use);
        if (!use || !dnk_map_put(&p->sizes, dnk_str_of(name), use)) return dnk_fail_memory(p->err);
        return new_size(p, in, axis, name);
    }
    in->type.dims[axis] = first->in->type.dims[first->axis];
    if (!in->given || in->given->dims[axis] == first->in->given->dims[first->axis]) return DNK_OK;
    return dnk_fail(
        p->err, DNK_INVALID_ARGUMENT, "the size '%.100s' is %zu in input '%.100s' and %zu in input '%.100s'", name,
        first->in->given->dims[first->axis], first->in->declared->name, in->given->dims[axis], in->declared->name);
}

/* Parses the text with each fixed symbol as its number. NULL if it is not an expression over known symbols. */
static const dnk_dim *parse_expression(const plain *p, const char *text) {
    dnk_buffer filled = {0};
    while (*text) {
        const dnk_str word = {text, dnk_max(strcspn(text, "+-*/(), "), 1)};
        const dnk_onnx_size *fixed = NULL;
        for (size_t i = 0; i < p->options->size_count; i++) {
            if (dnk_str_is(word, p->options->sizes[i].symbol)) fixed = &p->options->sizes[i];
        }
        if (fixed) dnk_buffer_printf(&filled, "%" PRId64, fixed->value);
        if (!fixed) dnk_buffer_append(&filled, word.data, word.size);
        text += word.size;
    }
    const dnk_dim *dim = NULL;
    if (filled.failed) dnk_graph_fail_memory(p->graph);
    dnk_dim_parse(p->graph->dims, dnk_buffer_str(&filled), &dim, NULL);
    dnk_buffer_free(&filled);
    return dim && dnk_dim_range(dim).high >= 0 ? dim : NULL;
}

/* Exporters write such names as comments: older ones say "past + 1" where any number of new tokens will do. */
static dnk_status expression_size(plain *p, input *in, size_t axis, const char *text) {
    const dnk_dim *dim = parse_expression(p, text);
    if (!dim || p->options->names_expressions) return named_size(p, in, axis, text);
    int64_t size = 0;
    if (in->given && (!dnk_dim_evaluate(dim, p->symbols, &size) || (uint64_t)size != in->given->dims[axis])) {
        dnk_error note;
        dnk_error_set(&note, "axis %zu of input '%.100s' is %zu, though the file declares %.200s, which is %" PRId64,
                      axis, in->declared->name, in->given->dims[axis], text, size);
        dnk_buffer_printf(p->options->notes, "%s\n", note.message);
        return new_size(p, in, axis, NULL);
    }
    in->type.dims[axis] = dim;
    return DNK_OK;
}

/* Expressions come in a second round, when the symbols in them exist. */
static dnk_status size_axes(plain *p, input *in, bool expressions) {
    for (size_t axis = 0; axis < in->type.rank; axis++) {
        dnk_onnx_dim dim = in->declared->has_shape ? in->declared->dims[axis] : (dnk_onnx_dim){-1, ""};
        if (in->given && (p->options->specialize || !in->declared->has_shape)) {
            dim = (dnk_onnx_dim){(int64_t)in->given->dims[axis], ""};
        }
        if (expressions != (strpbrk(dim.name, "+-*/(") != NULL)) continue;
        if (dim.size >= 0) {
            in->type.dims[axis] = dnk_dim_constant(p->graph->dims, dim.size);
        } else if (!dim.name[0] || strcmp(dim.name, "?") == 0) {
            DNK_TRY(new_size(p, in, axis, NULL));
        } else {
            DNK_TRY((expressions ? expression_size : named_size)(p, in, axis, dim.name));
        }
    }
    return DNK_OK;
}

/* ---- Values ---- */

static dnk_status fix_elements(const plain *p, dnk_value *value) {
    size_t count = 0;
    if (!value->elements || !dnk_type_is_small(&value->type, DNK_MAX_ELEMENTS, &count)) return DNK_OK;
    const dnk_dim **elements = dnk_graph_copy(p->graph, value->elements, count, sizeof *elements);
    for (size_t i = 0, symbol = 0; elements && i < count; i++) {
        if (!dnk_dim_is_symbol(elements[i], &symbol)) continue;
        const dnk_onnx_size *fixed = fixed_size(p, dnk_symbol_name(p->graph->dims, symbol));
        if (!fixed) continue;
        const dnk_range range = dnk_symbol_range(p->graph->dims, symbol);
        if (fixed->value < range.low || fixed->value > range.high) {
            return dnk_fail(p->err, DNK_INVALID_ARGUMENT, "'%.100s' is %s, which cannot be %" PRId64, fixed->symbol,
                            dnk_dtype_name(value->type.dtype), fixed->value);
        }
        elements[i] = dnk_dim_constant(p->graph->dims, fixed->value);
    }
    value->elements = elements;
    return DNK_OK;
}

static dnk_status add_value(const plain *p, const input *in, dnk_value **out) {
    if (in->given && p->options->specialize && dnk_tensor_count(in->given) <= DNK_MAX_FOLDED) {
        *out = dnk_graph_constant(p->graph, in->declared->name, in->given);
        return DNK_OK;
    }
    *out = dnk_graph_input(p->graph, in->declared->name, &in->type);
    dnk_value_learn_elements(p->graph, *out);
    return *out ? fix_elements(p, *out) : dnk_graph_status(p->graph, p->err);
}

static dnk_status check_sizes_used(const plain *p) {
    for (size_t i = 0; i < p->options->size_count; i++) {
        if (p->sizes_used[i]) continue;
        dnk_buffer names = {0};
        for (size_t s = 0; s < dnk_symbol_count(p->graph->dims) && names.size < sizeof p->err->message; s++) {
            dnk_buffer_printf(&names, "%s%s", s ? ", " : "", dnk_symbol_name(p->graph->dims, s));
        }
        dnk_error_set(p->err, "the graph has no symbol '%.100s'; its symbols are: %s", p->options->sizes[i].symbol,
                      names.size ? names.data : "none");
        dnk_buffer_free(&names);
        return DNK_INVALID_ARGUMENT;
    }
    return DNK_OK;
}

static dnk_status record_run(const plain *p) {
    const size_t count = dnk_symbol_count(p->graph->dims);
    int64_t *symbols = dnk_graph_alloc(p->graph, count + 1, sizeof *symbols);
    if (!symbols) return dnk_fail_memory(p->err);
    for (size_t i = 0; i < p->body->input_count; i++) {
        const dnk_tensor *given = p->inputs[i].given;
        const dnk_value *value = p->values[i];
        size_t symbol = 0;
        if (!given || !value) continue;
        for (size_t axis = 0; axis < given->rank; axis++) {
            if (dnk_dim_is_symbol(value->type.dims[axis], &symbol)) symbols[symbol] = (int64_t)given->dims[axis];
        }
        for (size_t k = 0; value->elements && k < dnk_tensor_count(given); k++) {
            if (dnk_dim_is_symbol(value->elements[k], &symbol)) symbols[symbol] = dnk_load_int(given, k);
        }
    }
    p->graph->run_symbols = symbols;
    p->graph->run_symbol_count = count;
    return DNK_OK;
}

static dnk_status add_inputs(plain *p, dnk_map *by_name) {
    DNK_TRY(match_by_name(p, by_name));
    const input *end = p->inputs + p->body->input_count;
    for (input *in = p->inputs; in < end; in++) {
        if (in->has_default) continue;
        DNK_TRY(check_input(p, in));
        DNK_TRY(size_axes(p, in, false));
    }
    for (input *in = p->inputs; in < end; in++) DNK_TRY(size_axes(p, in, true));
    for (const input *in = p->inputs; in < end; in++) {
        if (!in->has_default) DNK_TRY(add_value(p, in, &p->values[in - p->inputs]));
    }
    if (p->options->inputs) DNK_TRY(record_run(p));
    return check_sizes_used(p);
}

dnk_status dnk_onnx_import_plain(const dnk_onnx_model *model, dnk_onnx_plain *options, dnk_graph *graph,
                                 dnk_error *err) {
    const dnk_onnx_graph *body = &model->graph;
    plain p = {.graph = graph, .model = model, .body = body, .options = options, .err = err};
    p.inputs = dnk_graph_alloc(graph, body->input_count, sizeof *p.inputs);
    p.values = dnk_graph_alloc(graph, body->input_count, sizeof *p.values);
    p.sizes_used = dnk_graph_alloc(graph, options->size_count, sizeof *p.sizes_used);
    options->defaulted = dnk_graph_alloc(graph, body->input_count, sizeof *options->defaulted);
    if (!p.inputs || !p.values || !p.sizes_used || !options->defaulted) return dnk_fail_memory(err);
    dnk_map by_name = {0};
    const dnk_status status = add_inputs(&p, &by_name);
    dnk_map_free(&by_name);
    dnk_map_free(&p.sizes);
    free(p.symbols);
    DNK_TRY(status);

    dnk_onnx_importer importer = {.model = model, .graph = graph, .watch = options->watch};
    dnk_value **outputs = dnk_onnx_import_graph(&importer, p.values);
    options->guessed = importer.guessed;
    for (size_t i = 0; outputs && i < body->output_count; i++) {
        dnk_graph_output(graph, body->outputs[i].name, outputs[i]);
    }
    DNK_TRY(dnk_graph_status(graph, err));
    dnk_graph_tidy(graph);
    return DNK_OK;
}
