/* The schema is in docs/dnk-format.md. A reader that fails the graph returns a harmless value, so the checks of the
 * graph's status come only between items. */
#include "import/graph_section.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "graph/decoder.h"
#include "graph/verify.h"
#include "ops/model.h"
#include "ops/registry.h"
#include "tensor/half.h"

typedef struct reader {
    const dnk_container *container;
    dnk_graph *graph;
    dnk_value **values; /* By their numbers in the file. */
    size_t value_count, value_capacity;
    size_t weight_count;
} reader;

/* ---- Single values ---- */

static void fail_invalid(reader *r, const char *what) {
    dnk_graph_fail(r->graph, DNK_INVALID_MODEL, "'%s' is missing or invalid", what);
}

/* Records the failure of a call that does not know the graph. */
static bool passed(reader *r, dnk_status status, const dnk_error *error, const char *name) {
    /* A section that the graph names and the file lacks is damage. */
    if (status == DNK_NOT_FOUND) status = DNK_INVALID_MODEL;
    if (status != DNK_OK) dnk_graph_fail(r->graph, status, "'%.200s': %s", name, error->message);
    return status == DNK_OK;
}

static const char *text_of(reader *r, const json_t *value, const char *what) {
    const char *text = dnk_json_text(value);
    if (!text) fail_invalid(r, what);
    return text ? text : "";
}

static int64_t integer_of(reader *r, const json_t *value, const char *what) {
    if (!json_is_integer(value)) fail_invalid(r, what);
    return json_integer_value(value);
}

static size_t size_of(reader *r, const json_t *value, const char *what, size_t least, size_t most) {
    size_t size = 0;
    if (dnk_json_size(value, &size) && size >= least && size <= most) return size;
    fail_invalid(r, what);
    return least;
}

static const char *get_text(reader *r, const json_t *object, const char *key) {
    return text_of(r, json_object_get(object, key), key);
}

static size_t get_size(reader *r, const json_t *object, const char *key, size_t least, size_t most) {
    return size_of(r, json_object_get(object, key), key, least, most);
}

static const json_t *get_list(reader *r, const json_t *object, const char *key, size_t most) {
    const json_t *list = json_object_get(object, key);
    if (json_is_array(list) && json_array_size(list) <= most) return list;
    fail_invalid(r, key);
    return NULL;
}

static dnk_dtype get_dtype(reader *r, const json_t *object) {
    dnk_dtype dtype = DNK_F32;
    if (!dnk_dtype_find(dnk_str_of(get_text(r, object, "dtype")), &dtype)) fail_invalid(r, "dtype");
    return dtype;
}

/* Empty after a failure. */
static dnk_dim_list dims_of(reader *r, const json_t *list, const char *what) {
    if (!json_is_array(list)) fail_invalid(r, what);
    const dnk_dim **items = dnk_graph_alloc(r->graph, json_array_size(list), sizeof *items);
    const size_t count = items ? json_array_size(list) : 0;
    for (size_t i = 0; i < count; i++) {
        dnk_error error;
        const dnk_str text = dnk_str_of(text_of(r, json_array_get(list, i), what));
        if (!passed(r, dnk_dim_parse(r->graph->dims, text, &items[i], &error), &error, what)) return (dnk_dim_list){0};
    }
    return (dnk_dim_list){items, count};
}

static void define(reader *r, dnk_value *value) {
    if (DNK_RESERVE(r->values, r->value_capacity, r->value_count + 1)) {
        r->values[r->value_count++] = value;
    } else {
        dnk_graph_fail(r->graph, DNK_OUT_OF_MEMORY, "out of memory");
    }
}

static dnk_value *value_of(reader *r, const json_t *number) {
    size_t index = 0;
    if (dnk_json_size(number, &index) && index < r->value_count) return r->values[index];
    dnk_graph_fail(r->graph, DNK_INVALID_MODEL, "a value is read before it is made");
    return NULL;
}

/* ---- Symbols, slots and ports ---- */

static void read_symbol(reader *r, json_t *item) {
    const dnk_range range = {integer_of(r, json_object_get(item, "low"), "low"),
                             integer_of(r, json_object_get(item, "high"), "high")};
    const dnk_str name = dnk_str_of(get_text(r, item, "name"));
    size_t taken = 0;
    if (range.low > range.high || dnk_symbol_find(r->graph->dims, name, &taken)) {
        fail_invalid(r, "symbols");
    } else {
        dnk_dim_symbol(r->graph->dims, name, range);
    }
}

static void read_slot(reader *r, json_t *item) {
    const size_t window = json_object_get(item, "window") ? get_size(r, item, "window", 0, DNK_MAX_CONTEXT) : 0;
    dnk_graph_slot(r->graph, (dnk_slot){get_size(r, item, "heads", 1, DNK_MAX_HEADS),
                                        get_size(r, item, "head_size", 1, DNK_MAX_HEAD_SIZE), window});
}

/* A symbol for each element of an input. */
static void read_elements(reader *r, const json_t *list, dnk_value *input) {
    const dnk_dim_list elements = dims_of(r, list, "elements");
    size_t count = 0;
    bool valid = !dnk_dtype_is_float(input->type.dtype) && dnk_type_is_small(&input->type, DNK_MAX_ELEMENTS, &count) &&
                 count == elements.count;
    for (size_t i = 0; valid && i < count; i++) valid = dnk_dim_is_symbol(elements.items[i], NULL);
    if (!valid) fail_invalid(r, "elements");
    input->elements = elements.items;
}

static void read_input(reader *r, json_t *item) {
    const char *name = get_text(r, item, "name");
    const dnk_dim_list dims = dims_of(r, get_list(r, item, "dims", DNK_MAX_RANK), name);
    dnk_type type = {.dtype = get_dtype(r, item), .rank = dims.count};
    for (size_t axis = 0; axis < type.rank; axis++) type.dims[axis] = dims.items[axis];
    dnk_value *input = dnk_graph_input(r->graph, name, &type);
    const json_t *elements = json_object_get(item, "elements");
    if (input && elements) read_elements(r, elements, input);
    define(r, input);
}

static void read_output(reader *r, json_t *item) {
    dnk_graph_output(r->graph, get_text(r, item, "name"), value_of(r, json_object_get(item, "value")));
}

/* ---- Weights ---- */

static dnk_value *read_matrix(reader *r, const json_t *item, const char *name, dnk_bytes data) {
    const char *format_name = get_text(r, item, "format");
    const dnk_format *format = dnk_format_find(dnk_str_of(format_name));
    if (!format) {
        dnk_graph_fail(r->graph, DNK_UNSUPPORTED, "the weight format '%.40s' is unknown to this version", format_name);
        return NULL;
    }
    const size_t group = get_size(r, item, "group", 0, SIZE_MAX);
    const size_t channels = get_size(r, item, "channels", 0, SIZE_MAX);
    const size_t depth = get_size(r, item, "depth", 0, SIZE_MAX);
    dnk_matrix matrix;
    dnk_error error;
    if (!passed(r, dnk_panels_open(format, group, channels, depth, data, &matrix, &error), &error, name)) return NULL;
    return dnk_graph_matrix(r->graph, name, &matrix);
}

static dnk_value *read_constant(reader *r, const json_t *item, const char *name, dnk_bytes data) {
    const json_t *dims = get_list(r, item, "dims", DNK_MAX_RANK);
    dnk_tensor tensor = {.dtype = get_dtype(r, item), .rank = json_array_size(dims), .data = (void *)data.data};
    size_t size = dnk_dtype_size(tensor.dtype);
    bool fits = true;
    for (size_t axis = 0; axis < tensor.rank && fits; axis++) {
        tensor.dims[axis] = size_of(r, json_array_get(dims, axis), "dims", 0, PTRDIFF_MAX);
        fits = dnk_size_mul(size, tensor.dims[axis], &size);
    }
    if (fits && size == data.size) return dnk_graph_constant(r->graph, name, &tensor);
    dnk_graph_fail(r->graph, DNK_INVALID_MODEL, "the shape of '%.200s' does not match its %zu bytes", name, data.size);
    return NULL;
}

static void read_weight(reader *r, json_t *item) {
    const char *name = get_text(r, item, "name");
    dnk_bytes data;
    dnk_error error;
    const dnk_status status =
        dnk_container_section(r->container, dnk_weight_section(r->weight_count++).text, &data, &error);
    if (!passed(r, status, &error, name)) return;
    define(r, json_object_get(item, "format") ? read_matrix(r, item, name, data) : read_constant(r, item, name, data));
}

/* ---- Nodes ---- */

static dnk_ints ints_of(reader *r, const json_t *list, const char *what) {
    if (json_is_null(list)) return (dnk_ints){0};
    if (!json_is_array(list)) fail_invalid(r, what);
    int64_t *items = dnk_graph_alloc(r->graph, json_array_size(list), sizeof *items);
    const size_t count = items ? json_array_size(list) : 0;
    for (size_t i = 0; i < count; i++) items[i] = integer_of(r, json_array_get(list, i), what);
    return (dnk_ints){items, count};
}

static void read_field(reader *r, const dnk_field *field, const json_t *value, void *member) {
    switch (field->kind) {
    case DNK_FIELD_INT: *(int64_t *)member = integer_of(r, value, field->name); break;
    case DNK_FIELD_FLOAT:
        *(float *)member = dnk_f32_from_bits((uint32_t)size_of(r, value, field->name, 0, UINT32_MAX));
        break;
    case DNK_FIELD_INTS: *(dnk_ints *)member = ints_of(r, value, field->name); break;
    case DNK_FIELD_DIMS: *(dnk_dim_list *)member = dims_of(r, value, field->name); break;
    case DNK_FIELD_STRING:
        *(const char **)member = json_is_null(value) ? NULL : dnk_graph_name(r->graph, text_of(r, value, field->name));
        break;
    }
}

/* A field that the file lacks keeps its default, so an op can gain fields without making older files invalid. */
static const void *read_attrs(reader *r, const dnk_op *op, json_t *given) {
    if (!json_is_object(given)) fail_invalid(r, "attrs");
    if (json_object_size(given) == 0) return NULL;
    char *attrs = dnk_graph_alloc(r->graph, 1, op->attrs_size);
    if (!attrs) return NULL;
    if (op->defaults) memcpy(attrs, op->defaults, op->attrs_size);
    for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at)) {
        const char *key = json_object_iter_key(at);
        const dnk_field *field = op->fields;
        while (field && field->name && strcmp(field->name, key) != 0) field++;
        if (!field || !field->name) {
            dnk_graph_fail(r->graph, DNK_UNSUPPORTED, "%s's attribute '%.80s' is unknown to this version", op->name,
                           key);
            return NULL;
        }
        read_field(r, field, json_object_iter_value(at), attrs + field->offset);
    }
    return attrs;
}

static void read_node(reader *r, json_t *item) {
    const char *name = get_text(r, item, "name");
    const char *op_name = get_text(r, item, "op");
    const dnk_op *op = dnk_op_find(dnk_str_of(op_name));
    if (!op) {
        dnk_graph_fail(r->graph, DNK_UNSUPPORTED, "node '%.200s' has the op '%.80s', which is unknown to this version",
                       name, op_name);
        return;
    }
    const json_t *numbers = get_list(r, item, "inputs", op->max_inputs);
    const size_t count = json_array_size(numbers);
    dnk_value **inputs = dnk_graph_alloc(r->graph, count, sizeof *inputs);
    if (!inputs) return;
    for (size_t i = 0; i < count; i++) {
        if (!json_is_null(json_array_get(numbers, i))) inputs[i] = value_of(r, json_array_get(numbers, i));
    }
    const void *attrs = read_attrs(r, op, json_object_get(item, "attrs"));
    const size_t output_count = get_size(r, item, "outputs", 1, dnk_min(dnk_max(op->max_outputs, 1), DNK_MAX_NODES));
    const dnk_node *node = dnk_graph_node(r->graph, op, name, inputs, count, attrs, output_count);
    for (size_t i = 0; node && i < node->output_count; i++) define(r, node->outputs[i]);
}

/* ---- The whole ---- */

static const struct {
    const char *key;
    void (*read)(reader *r, json_t *item);
} lists[] = {{"symbols", read_symbol}, {"slots", read_slot}, {"inputs", read_input},
             {"weights", read_weight}, {"nodes", read_node}, {"outputs", read_output}};

/* For a file that does not say: calibration is what puts q4 beside Q5_0 or Q6_K. */
static size_t infer_calibrated_group(const reader *r) {
    size_t group = 0;
    bool promoted = false;
    for (size_t i = 0; i < r->value_count; i++) {
        const dnk_matrix *matrix = r->values[i] ? r->values[i]->matrix : NULL;
        if (!matrix) continue;
        if (matrix->format == &dnk_format_q4) group = matrix->group;
        promoted |= matrix->format == &dnk_format_q5_0 || matrix->format == &dnk_format_q6_k;
    }
    return promoted ? group : 0;
}

static size_t read_calibrated_group(reader *r, const json_t *root) {
    static const char key[] = "calibrated_group";
    if (!json_object_get(root, key)) return infer_calibrated_group(r);
    const size_t group = get_size(r, root, key, 0, DNK_MAX_GROUP);
    if (group && !dnk_group_is_valid(group)) fail_invalid(r, key);
    return group;
}

static void read_graph(reader *r, const json_t *root) {
    dnk_error printable;
    dnk_error_set(&printable, "%.80s", get_text(r, root, "architecture"));
    r->graph->architecture = dnk_graph_name(r->graph, printable.message);
    r->graph->context_limit = get_size(r, root, "context_limit", 1, DNK_MAX_CONTEXT);
    r->graph->identity = (uint64_t)json_integer_value(json_object_get(root, "identity"));
    for (size_t which = 0; which < DNK_COUNT_OF(lists); which++) {
        const json_t *list = get_list(r, root, lists[which].key, DNK_MAX_NODES);
        for (size_t i = 0; i < json_array_size(list) && dnk_graph_status(r->graph, NULL) == DNK_OK; i++) {
            lists[which].read(r, json_array_get(list, i));
        }
    }
    r->graph->calibrated_group = read_calibrated_group(r, root);
}

dnk_status dnk_graph_section_read(const dnk_container *container, dnk_graph *graph, dnk_error *err) {
    dnk_bytes text;
    if (dnk_container_section(container, DNK_SECTION_GRAPH, &text, err) != DNK_OK) return DNK_INVALID_MODEL;
    json_t *root = NULL;
    dnk_status status = dnk_json_parse_limited(text, JSON_REJECT_DUPLICATES, &root, err);
    if (status == DNK_OK) {
        reader r = {.container = container, .graph = graph};
        read_graph(&r, root);
        free(r.values);
        json_decref(root);
        status = dnk_graph_status(graph, err);
    }
    if (status == DNK_OK) {
        dnk_graph_tidy(graph);
        status = dnk_graph_verify(graph, err);
    }
    return dnk_annotate(err, status, "in the graph");
}
