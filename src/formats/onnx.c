/* The messages of onnx.proto, a function for each. Fields that do not change what a model computes are skipped. */
#include "formats/onnx.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "formats/onnx_reader.h"
#include "formats/placeholder.h"
#include "platform/file.h"

static void read_graph(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_graph *out);

static const char *read_domain(dnk_onnx_reader *r, const dnk_proto_field *field) {
    const char *domain = dnk_onnx_text(r, field);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static void read_name(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_names *names) {
    names->items[names->count++] = dnk_onnx_text(r, field);
}

/* ---- Attributes and nodes ---- */

enum { ATTR_NAME = 1, ATTR_F, ATTR_I, ATTR_S, ATTR_T, ATTR_G, ATTR_FLOATS, ATTR_INTS, ATTR_TYPE = 20, ATTR_REFERENCE };

static void read_list(dnk_onnx_reader *r, dnk_bytes message, dnk_onnx_attribute *out) {
    const bool floats = out->type == DNK_ONNX_FLOATS;
    const uint32_t number = floats ? ATTR_FLOATS : ATTR_INTS;
    const dnk_wire_type wire = floats ? DNK_WIRE_32 : DNK_WIRE_VARINT;
    const size_t item_size = floats ? sizeof(float) : sizeof(int64_t);
    const size_t count = dnk_onnx_numbers(message, number, wire, 0, NULL);
    if (count == SIZE_MAX) {
        DNK_ONNX_FAIL(r, DNK_INVALID_MODEL, "the list of attribute '%.100s' is malformed", out->name);
    }
    void *items = dnk_onnx_alloc(r, count, item_size);
    if (items) out->count = dnk_onnx_numbers(message, number, wire, item_size, items);
    out->items = items;
}

static void read_attribute_value(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_attribute *out) {
    if (field->number == ATTR_I) {
        out->integer = dnk_onnx_integer(r, field);
    } else if (field->number == ATTR_F) {
        if (field->wire != DNK_WIRE_32) DNK_ONNX_FAIL(r, DNK_INVALID_MODEL, "a float attribute is malformed");
        memcpy(&out->real, &field->value, sizeof out->real);
    } else if (field->number == ATTR_S) {
        const dnk_bytes text = dnk_onnx_bytes(r, field);
        out->text = (dnk_str){(const char *)text.data, text.size};
    } else if (field->number == ATTR_T && dnk_onnx_tally(r, &r->tensors, 1, DNK_ONNX_MAX_TENSORS, "tensors")) {
        dnk_onnx_tensor *tensor = dnk_onnx_alloc(r, 1, sizeof *tensor);
        if (tensor) dnk_onnx_read_tensor(r, field, tensor);
        out->tensor = tensor;
    } else if (field->number == ATTR_G && !out->graph) {
        dnk_onnx_graph *graph = dnk_onnx_alloc(r, 1, sizeof *graph);
        if (graph) read_graph(r, field, graph);
        out->graph = graph;
    }
}

static void read_attribute(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_attribute *out) {
    *out = (dnk_onnx_attribute){.name = "", .reference = "", .text = {"", 0}};
    for (dnk_onnx_fields m = dnk_onnx_message(r, field); dnk_onnx_next(r, &m);) {
        switch (m.field.number) {
        case ATTR_NAME: out->name = dnk_onnx_text(r, &m.field); break;
        case ATTR_REFERENCE: out->reference = dnk_onnx_text(r, &m.field); break;
        case ATTR_TYPE: out->type = dnk_onnx_integer(r, &m.field); break;
        default: read_attribute_value(r, &m.field, out); break;
        }
    }
    if (out->type == DNK_ONNX_FLOATS || out->type == DNK_ONNX_INTS) read_list(r, field->bytes, out);
    const bool is_empty =
        (out->type == DNK_ONNX_TENSOR && !out->tensor) || (out->type == DNK_ONNX_GRAPH && !out->graph);
    if (!out->reference[0] && (is_empty || out->type == 0)) {
        DNK_ONNX_FAIL(r, DNK_INVALID_MODEL, "attribute '%.100s' has no %s", out->name, is_empty ? "value" : "type");
    }
}

static void read_node(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_node *out) {
    enum { INPUT = 1, OUTPUT, NAME, OP_TYPE, ATTRIBUTE, DOMAIN = 7, OVERLOAD };
    dnk_onnx_fields m = dnk_onnx_message(r, field);
    *out = (dnk_onnx_node){.name = "", .op_type = "", .domain = "", .overload = ""};
    out->inputs.items = dnk_onnx_room(r, m, INPUT, sizeof(char *));
    out->outputs.items = dnk_onnx_room(r, m, OUTPUT, sizeof(char *));
    out->attributes = dnk_onnx_room(r, m, ATTRIBUTE, sizeof *out->attributes);
    while (dnk_onnx_next(r, &m)) {
        switch (m.field.number) {
        case INPUT: read_name(r, &m.field, &out->inputs); break;
        case OUTPUT: read_name(r, &m.field, &out->outputs); break;
        case NAME: out->name = dnk_onnx_text(r, &m.field); break;
        case OP_TYPE: out->op_type = dnk_onnx_text(r, &m.field); break;
        case ATTRIBUTE: read_attribute(r, &m.field, &out->attributes[out->attribute_count++]); break;
        case DOMAIN: out->domain = read_domain(r, &m.field); break;
        case OVERLOAD: out->overload = dnk_onnx_text(r, &m.field); break;
        default: break;
        }
    }
}

static dnk_onnx_node *room_for_nodes(dnk_onnx_reader *r, dnk_onnx_fields message, uint32_t number) {
    dnk_onnx_tally(r, &r->nodes, dnk_onnx_count(message, number), DNK_ONNX_MAX_NODES, "nodes");
    return dnk_onnx_room(r, message, number, sizeof(dnk_onnx_node));
}

/* ---- Declared types ---- */

static void read_dim(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_dim *out) {
    enum { VALUE = 1, PARAM };
    *out = (dnk_onnx_dim){-1, ""};
    for (dnk_onnx_fields m = dnk_onnx_message(r, field); dnk_onnx_next(r, &m);) {
        if (m.field.number == VALUE) *out = (dnk_onnx_dim){dnk_onnx_integer(r, &m.field), ""};
        if (m.field.number == PARAM) *out = (dnk_onnx_dim){-1, dnk_onnx_text(r, &m.field)};
    }
}

static void read_shape(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_value *out) {
    enum { DIM = 1 };
    dnk_onnx_fields m = dnk_onnx_message(r, field);
    out->has_shape = true;
    out->rank = 0;
    out->dims = dnk_onnx_room(r, m, DIM, sizeof *out->dims);
    while (dnk_onnx_next(r, &m)) {
        if (m.field.number == DIM) read_dim(r, &m.field, &out->dims[out->rank++]);
    }
}

static void read_tensor_type(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_value *out) {
    enum { ELEMENT_TYPE = 1, SHAPE };
    out->kind = NULL;
    for (dnk_onnx_fields m = dnk_onnx_message(r, field); dnk_onnx_next(r, &m);) {
        if (m.field.number == ELEMENT_TYPE) out->type = dnk_onnx_integer(r, &m.field);
        if (m.field.number == SHAPE) read_shape(r, &m.field, out);
    }
}

static void read_type(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_value *out) {
    enum { TENSOR = 1, SEQUENCE = 4, MAP, OPAQUE = 7, SPARSE, OPTIONAL };
    for (dnk_onnx_fields m = dnk_onnx_message(r, field); dnk_onnx_next(r, &m);) {
        switch (m.field.number) {
        case TENSOR: read_tensor_type(r, &m.field, out); break;
        case SEQUENCE: out->kind = "a sequence"; break;
        case MAP: out->kind = "a map"; break;
        case OPAQUE: out->kind = "an opaque value"; break;
        case SPARSE: out->kind = "a sparse tensor"; break;
        case OPTIONAL: out->kind = "an optional value"; break;
        default: break;
        }
    }
}

static void read_value(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_value *out) {
    enum { NAME = 1, TYPE };
    out->name = "";
    for (dnk_onnx_fields m = dnk_onnx_message(r, field); dnk_onnx_next(r, &m);) {
        if (m.field.number == NAME) out->name = dnk_onnx_text(r, &m.field);
        if (m.field.number == TYPE) read_type(r, &m.field, out);
    }
}

/* ---- Graphs, functions and the model ---- */

static void read_graph(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_graph *out) {
    enum { NODE = 1, INITIALIZER = 5, INPUT = 11, OUTPUT, SPARSE_INITIALIZER = 15 };
    dnk_onnx_fields m = dnk_onnx_message(r, field);
    *out = (dnk_onnx_graph){.nodes = room_for_nodes(r, m, NODE)};
    dnk_onnx_tally(r, &r->tensors, dnk_onnx_count(m, INITIALIZER), DNK_ONNX_MAX_TENSORS, "tensors");
    out->initializers = dnk_onnx_room(r, m, INITIALIZER, sizeof *out->initializers);
    out->inputs = dnk_onnx_room(r, m, INPUT, sizeof *out->inputs);
    out->outputs = dnk_onnx_room(r, m, OUTPUT, sizeof *out->outputs);
    while (dnk_onnx_next(r, &m)) {
        switch (m.field.number) {
        case NODE: read_node(r, &m.field, &out->nodes[out->node_count++]); break;
        case INITIALIZER: dnk_onnx_read_tensor(r, &m.field, &out->initializers[out->initializer_count++]); break;
        case INPUT: read_value(r, &m.field, &out->inputs[out->input_count++]); break;
        case OUTPUT: read_value(r, &m.field, &out->outputs[out->output_count++]); break;
        case SPARSE_INITIALIZER: DNK_ONNX_FAIL(r, DNK_UNSUPPORTED, "sparse initializers are not supported"); break;
        default: break;
        }
    }
}

static void read_opset(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_opsets *opsets) {
    enum { DOMAIN = 1, VERSION };
    struct dnk_onnx_opset *out = &opsets->items[opsets->count++];
    out->domain = "";
    for (dnk_onnx_fields m = dnk_onnx_message(r, field); dnk_onnx_next(r, &m);) {
        if (m.field.number == DOMAIN) out->domain = read_domain(r, &m.field);
        if (m.field.number == VERSION) out->version = dnk_onnx_integer(r, &m.field);
    }
}

static void read_function(dnk_onnx_reader *r, const dnk_proto_field *field, dnk_onnx_function *out) {
    enum { NAME = 1, INPUT = 4, OUTPUT, NODE = 7, OPSET = 9, DOMAIN, DEFAULT, OVERLOAD = 13 };
    dnk_onnx_fields m = dnk_onnx_message(r, field);
    *out = (dnk_onnx_function){.name = "", .domain = "", .overload = "", .body.nodes = room_for_nodes(r, m, NODE)};
    out->inputs.items = dnk_onnx_room(r, m, INPUT, sizeof(char *));
    out->outputs.items = dnk_onnx_room(r, m, OUTPUT, sizeof(char *));
    out->defaults = dnk_onnx_room(r, m, DEFAULT, sizeof *out->defaults);
    out->opsets.items = dnk_onnx_room(r, m, OPSET, sizeof *out->opsets.items);
    while (dnk_onnx_next(r, &m)) {
        switch (m.field.number) {
        case NAME: out->name = dnk_onnx_text(r, &m.field); break;
        case INPUT: read_name(r, &m.field, &out->inputs); break;
        case OUTPUT: read_name(r, &m.field, &out->outputs); break;
        case NODE: read_node(r, &m.field, &out->body.nodes[out->body.node_count++]); break;
        case OPSET: read_opset(r, &m.field, &out->opsets); break;
        case DOMAIN: out->domain = read_domain(r, &m.field); break;
        case DEFAULT: read_attribute(r, &m.field, &out->defaults[out->default_count++]); break;
        case OVERLOAD: out->overload = dnk_onnx_text(r, &m.field); break;
        default: break;
        }
    }
}

static void read_model(dnk_onnx_reader *r, dnk_bytes file) {
    enum { IR_VERSION = 1, GRAPH = 7, OPSET, FUNCTION = 25 };
    dnk_onnx_model *out = r->model;
    dnk_onnx_fields m = {.cursor = {.rest = file}};
    out->opsets.items = dnk_onnx_room(r, m, OPSET, sizeof *out->opsets.items);
    out->functions = dnk_onnx_room(r, m, FUNCTION, sizeof *out->functions);
    size_t graphs = 0;
    while (dnk_onnx_next(r, &m)) {
        if (m.field.number == IR_VERSION) out->has_defaults = dnk_onnx_integer(r, &m.field) >= 4;
        if (m.field.number == GRAPH && graphs++ == 0) read_graph(r, &m.field, &out->graph);
        if (m.field.number == OPSET) read_opset(r, &m.field, &out->opsets);
        if (m.field.number == FUNCTION) read_function(r, &m.field, &out->functions[out->function_count++]);
    }
    if (graphs > 1) DNK_ONNX_FAIL(r, DNK_INVALID_MODEL, "it holds %zu graphs, where a model has one", graphs);
    if (graphs == 0 || out->opsets.count == 0) {
        DNK_ONNX_FAIL(r, DNK_INVALID_MODEL, "it is cut short, or not an ONNX file: it has no %s",
                      graphs ? "opset" : "graph");
    }
}

bool dnk_onnx_has_signature(dnk_bytes file) {
    /* The keys of fields 2 to 8: producer, its version, domain, model version, description, graph and opsets. */
    static const char next_keys[] = {0x12, 0x1A, 0x22, 0x28, 0x32, 0x3A, 0x42};
    return file.size > 3 && file.data[0] == 0x08 && file.data[1] < 0x80 &&
           memchr(next_keys, file.data[2], sizeof next_keys);
}

static dnk_status read_file(const char *folder, dnk_onnx_model *out, dnk_error *err) {
    const dnk_onnx_file file = out->files[0];
    dnk_onnx_reader r = {
        .model = out, .folder = folder, .status = dnk_refuse_placeholder(file.mapping, err), .err = err};
    read_model(&r, file.mapping);
    dnk_map_free(&r.locations);
    return dnk_annotate(err, r.status, "%s", file.path);
}

dnk_status dnk_onnx_open(const char *path, dnk_onnx_model *out, dnk_error *err) {
    *out = (dnk_onnx_model){0};
    dnk_bytes file;
    dnk_path folder;
    DNK_TRY(dnk_path_folder(path, &folder, err));
    DNK_TRY(dnk_onnx_map(out, path, DNK_ONNX_MAX_BYTES, &file, err));
    return read_file(folder.text, out, err);
}

dnk_status dnk_onnx_open_alone(const char *name, dnk_bytes mapping, dnk_onnx_model *out, dnk_error *err) {
    *out = (dnk_onnx_model){.is_alone = true};
    const char *copy = dnk_arena_string(&out->arena, dnk_str_of(name));
    if (!copy || !DNK_RESERVE(out->files, out->file_capacity, 1)) {
        dnk_file_unmap(mapping);
        return dnk_fail_memory(err);
    }
    out->files[out->file_count++] = (dnk_onnx_file){copy, mapping};
    if (mapping.size <= DNK_ONNX_MAX_BYTES) return read_file(NULL, out, err);
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%s has %zu bytes, over the limit of 2 GiB for an ONNX file", name,
                    mapping.size);
}

void dnk_onnx_close(dnk_onnx_model *model) {
    for (size_t i = 0; i < model->file_count; i++) dnk_file_unmap(model->files[i].mapping);
    free(model->files);
    dnk_arena_free(&model->arena);
    *model = (dnk_onnx_model){0};
}
