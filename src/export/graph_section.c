/* The schema is in docs/dnk-format.md. Jansson turns a NULL value into a failure of whatever receives it. */
#include "export/graph_section.h"

#include <stdlib.h>

#include "formats/json.h"
#include "graph/op.h"
#include "tensor/half.h"

typedef struct writer {
    const dnk_graph *graph;
    dnk_graph_section *section;
    size_t *numbers; /* By value id: 1 + the value's number in the file, or 0. */
    size_t count;
    bool failed;
} writer;

static void append(writer *w, json_t *list, json_t *item) {
    if (json_array_append_new(list, item) != 0) w->failed = true;
}

static void put(writer *w, json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0) w->failed = true;
}

/* ---- Values are numbered: the inputs, then the weights, then the nodes' results ---- */

static void define(writer *w, const dnk_value *value) {
    w->numbers[value->id] = ++w->count;
}

static void define_weight(writer *w, const dnk_value *value) {
    if (!value || w->numbers[value->id] || !(value->data || value->matrix)) return;
    define(w, value);
    w->section->weights[w->section->weight_count++] = value;
}

static void number_values(writer *w) {
    const dnk_graph *graph = w->graph;
    for (size_t i = 0; i < graph->input_count; i++) define(w, graph->inputs[i].value);
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) define_weight(w, dnk_input(node, i));
    }
    for (size_t i = 0; i < graph->output_count; i++) define_weight(w, graph->outputs[i].value);
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->output_count; i++) define(w, node->outputs[i]);
    }
}

static json_t *reference_to(const writer *w, const dnk_value *value) {
    return value ? json_integer((json_int_t)w->numbers[value->id] - 1) : json_null();
}

/* ---- Items ---- */

static json_t *describe_symbol(const dnk_dims *dims, size_t symbol) {
    const dnk_range range = dnk_symbol_range(dims, symbol);
    return json_pack("{s:s,s:I,s:I}", "name", dnk_symbol_name(dims, symbol), "low", (json_int_t)range.low, "high",
                     (json_int_t)range.high);
}

static json_t *describe_slot(dnk_slot slot) {
    return json_pack("{s:I,s:I,s:I}", "heads", (json_int_t)slot.heads, "head_size", (json_int_t)slot.head_size,
                     "window", (json_int_t)slot.window);
}

static json_t *describe_dim(const writer *w, const dnk_dim *dim, bool as_text) {
    int64_t size = 0;
    if (!as_text && dnk_dim_is_constant(dim, &size)) return json_integer(size);
    dnk_buffer text = {0};
    dnk_dim_print(w->graph->dims, dim, &text);
    json_t *result = text.failed ? NULL : json_string(dnk_buffer_str(&text).data);
    dnk_buffer_free(&text);
    return result;
}

static json_t *describe_dims(writer *w, dnk_dim_list list, bool as_text) {
    json_t *dims = json_array();
    for (size_t i = 0; i < list.count; i++) append(w, dims, describe_dim(w, list.items[i], as_text));
    return dims;
}

/* An input, whose dimensions are expressions, or a constant, whose dimensions are numbers. */
static json_t *describe_tensor(writer *w, const char *name, const dnk_value *value) {
    json_t *dims = describe_dims(w, (dnk_dim_list){value->type.dims, value->type.rank}, !value->data);
    json_t *item = json_pack("{s:s,s:s,s:o}", "name", name, "dtype", dnk_dtype_name(value->type.dtype), "dims", dims);
    size_t count = 0;
    if (!value->data && value->elements && dnk_type_is_small(&value->type, DNK_MAX_ELEMENTS, &count)) {
        put(w, item, "elements", describe_dims(w, (dnk_dim_list){value->elements, count}, true));
    }
    return item;
}

static json_t *describe_weight(writer *w, const dnk_value *value) {
    if (!value->matrix) return describe_tensor(w, value->name, value);
    return json_pack("{s:s,s:s,s:I,s:I,s:I}", "name", value->name, "format", value->packing.format->name, "group",
                     (json_int_t)value->packing.group, "channels", (json_int_t)value->matrix->channels, "depth",
                     (json_int_t)value->matrix->depth);
}

static json_t *describe_ints(writer *w, const dnk_ints *ints) {
    if (!ints->items) return json_null();
    json_t *list = json_array();
    for (size_t i = 0; i < ints->count; i++) append(w, list, json_integer(ints->items[i]));
    return list;
}

/* A float is written as its bits: that is exact, owes nothing to the locale, and covers infinities. */
static json_t *describe_field(writer *w, dnk_field_kind kind, const void *member) {
    switch (kind) {
    case DNK_FIELD_INT: return json_integer(*(const int64_t *)member);
    case DNK_FIELD_FLOAT: return json_integer(dnk_f32_bits(*(const float *)member));
    case DNK_FIELD_INTS: return describe_ints(w, member);
    case DNK_FIELD_DIMS: return describe_dims(w, *(const dnk_dim_list *)member, true);
    case DNK_FIELD_STRING: break;
    }
    const char *text = *(const char *const *)member;
    return text ? json_string(text) : json_null();
}

static json_t *describe_node(writer *w, const dnk_node *node) {
    json_t *inputs = json_array();
    json_t *attrs = json_object();
    for (size_t i = 0; i < node->input_count; i++) append(w, inputs, reference_to(w, dnk_input(node, i)));
    for (const dnk_field *field = node->op->fields; field && field->name; field++) {
        put(w, attrs, field->name, describe_field(w, field->kind, (const char *)node->attrs + field->offset));
    }
    return json_pack("{s:s,s:s,s:o,s:I,s:o}", "op", node->op->name, "name", node->name, "inputs", inputs, "outputs",
                     (json_int_t)node->output_count, "attrs", attrs);
}

/* ---- The whole ---- */

static json_t *add_list(writer *w, json_t *root, const char *key) {
    put(w, root, key, json_array());
    return json_object_get(root, key);
}

static json_t *describe_graph(writer *w) {
    const dnk_graph *graph = w->graph;
    json_t *root = json_pack("{s:s,s:I}", "architecture", graph->architecture ? graph->architecture : "",
                             "context_limit", (json_int_t)graph->context_limit);
    put(w, root, "calibrated_group", json_integer((json_int_t)graph->calibrated_group));
    if (graph->identity) put(w, root, "identity", json_integer((json_int_t)graph->identity));
    json_t *list = add_list(w, root, "symbols");
    for (size_t i = 0; i < dnk_symbol_count(graph->dims); i++) append(w, list, describe_symbol(graph->dims, i));
    list = add_list(w, root, "slots");
    for (size_t i = 0; i < graph->slot_count; i++) append(w, list, describe_slot(graph->slots[i]));
    list = add_list(w, root, "inputs");
    for (size_t i = 0; i < graph->input_count; i++) {
        append(w, list, describe_tensor(w, graph->inputs[i].name, graph->inputs[i].value));
    }
    list = add_list(w, root, "weights");
    for (size_t i = 0; i < w->section->weight_count; i++) append(w, list, describe_weight(w, w->section->weights[i]));
    list = add_list(w, root, "nodes");
    for (const dnk_node *node = graph->first; node; node = node->next) append(w, list, describe_node(w, node));
    list = add_list(w, root, "outputs");
    for (size_t i = 0; i < graph->output_count; i++) {
        const dnk_port *port = &graph->outputs[i];
        append(w, list, json_pack("{s:s,s:o}", "name", port->name, "value", reference_to(w, port->value)));
    }
    return root;
}

static dnk_status write_text(writer *w, dnk_error *err) {
    number_values(w);
    for (size_t i = 0; i < w->section->weight_count; i++) {
        const dnk_value *value = w->section->weights[i];
        if (value->matrix && !value->packing.format) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "no weight format was chosen for '%s'", value->name);
        }
    }
    json_t *root = describe_graph(w);
    const bool written = !w->failed && dnk_json_write(root, &w->section->text);
    json_decref(root);
    return written ? DNK_OK : dnk_fail_memory(err);
}

dnk_status dnk_graph_section_write(const dnk_graph *graph, dnk_graph_section *out, dnk_error *err) {
    *out = (dnk_graph_section){.weights = calloc(graph->value_count + 1, sizeof *out->weights)};
    writer w = {.graph = graph, .section = out, .numbers = calloc(graph->value_count + 1, sizeof *w.numbers)};
    const dnk_status status = out->weights && w.numbers ? write_text(&w, err) : dnk_fail_memory(err);
    free(w.numbers);
    return status;
}

void dnk_graph_section_free(dnk_graph_section *section) {
    dnk_buffer_free(&section->text);
    free(section->weights);
    *section = (dnk_graph_section){0};
}
