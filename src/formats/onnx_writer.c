/* The field numbers are those of onnx.proto. */
#include "formats/onnx_writer.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/protobuf.h"
#include "platform/file.h"

enum { IR_VERSION = 11, EXTERNAL = 1 };
enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION };
enum { GRAPH_NODE = 1, GRAPH_NAME, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP_TYPE, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_F, ATTRIBUTE_I, ATTRIBUTE_S, ATTRIBUTE_FLOATS = 7, ATTRIBUTE_INTS };
enum { ATTRIBUTE_TYPE = 20 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE, TENSOR_NAME = 8, TENSOR_RAW, TENSOR_EXTERNAL = 13, TENSOR_LOCATION };
enum { ENTRY_KEY = 1, ENTRY_VALUE };
enum {
    VALUE_NAME = 1,
    VALUE_TYPE,
    TYPE_TENSOR = 1,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE,
    SHAPE_DIM = 1,
    DIM_VALUE = 1,
    DIM_NAME
};

void dnk_onnx_writer_free(dnk_onnx_writer *writer) {
    dnk_buffer_free(&writer->graph);
    *writer = (dnk_onnx_writer){0};
}

int64_t dnk_onnx_type_of(dnk_dtype dtype) {
    int64_t type = 1;
    dnk_dtype found = DNK_F32;
    while (!dnk_onnx_dtype(type, &found) || found != dtype) type++;
    return type;
}

static void put_text(dnk_buffer *out, uint32_t field, const char *text) {
    dnk_proto_put_bytes(out, field, text ? text : "", text ? strlen(text) : 0);
}

static void put_attribute(dnk_buffer *out, const dnk_onnx_attribute *attribute) {
    const size_t start = dnk_proto_begin(out, NODE_ATTRIBUTE);
    put_text(out, ATTRIBUTE_NAME, attribute->name);
    dnk_proto_put_integer(out, ATTRIBUTE_TYPE, (uint64_t)attribute->type);
    switch (attribute->type) {
    case DNK_ONNX_FLOAT: dnk_proto_put_float(out, ATTRIBUTE_F, attribute->real); break;
    case DNK_ONNX_INT: dnk_proto_put_integer(out, ATTRIBUTE_I, (uint64_t)attribute->integer); break;
    case DNK_ONNX_STRING: dnk_proto_put_bytes(out, ATTRIBUTE_S, attribute->text.data, attribute->text.size); break;
    case DNK_ONNX_FLOATS:
        for (size_t i = 0; i < attribute->count; i++) {
            dnk_proto_put_float(out, ATTRIBUTE_FLOATS, ((const float *)attribute->items)[i]);
        }
        break;
    default:
        for (size_t i = 0; i < attribute->count; i++) {
            dnk_proto_put_integer(out, ATTRIBUTE_INTS, ((const uint64_t *)attribute->items)[i]);
        }
    }
    dnk_proto_end(out, start);
}

void dnk_onnx_write_node(dnk_onnx_writer *writer, const dnk_onnx_node *node) {
    dnk_buffer *out = &writer->graph;
    const size_t start = dnk_proto_begin(out, GRAPH_NODE);
    for (size_t i = 0; i < node->inputs.count; i++) put_text(out, NODE_INPUT, node->inputs.items[i]);
    for (size_t i = 0; i < node->outputs.count; i++) put_text(out, NODE_OUTPUT, node->outputs.items[i]);
    put_text(out, NODE_NAME, node->name);
    put_text(out, NODE_OP_TYPE, node->op_type);
    for (size_t i = 0; i < node->attribute_count; i++) put_attribute(out, &node->attributes[i]);
    if (node->domain && node->domain[0]) {
        put_text(out, NODE_DOMAIN, node->domain);
        writer->uses_contrib = true;
    }
    dnk_proto_end(out, start);
    writer->node_count++;
}

static size_t begin_initializer(dnk_buffer *out, const dnk_onnx_tensor *tensor) {
    const size_t start = dnk_proto_begin(out, GRAPH_INITIALIZER);
    for (size_t axis = 0; axis < tensor->rank; axis++) dnk_proto_put_integer(out, TENSOR_DIMS, tensor->dims[axis]);
    dnk_proto_put_integer(out, TENSOR_TYPE, (uint64_t)tensor->type);
    put_text(out, TENSOR_NAME, tensor->name);
    return start;
}

void dnk_onnx_write_initializer(dnk_onnx_writer *writer, const dnk_onnx_tensor *tensor) {
    const size_t start = begin_initializer(&writer->graph, tensor);
    dnk_proto_put_bytes(&writer->graph, TENSOR_RAW, tensor->raw.data, tensor->raw.size);
    dnk_proto_end(&writer->graph, start);
}

static void put_entry(dnk_buffer *out, const char *key, const char *value) {
    const size_t start = dnk_proto_begin(out, TENSOR_EXTERNAL);
    put_text(out, ENTRY_KEY, key);
    put_text(out, ENTRY_VALUE, value);
    dnk_proto_end(out, start);
}

static void put_number_entry(dnk_buffer *out, const char *key, uint64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    put_entry(out, key, digits);
}

void dnk_onnx_write_external(dnk_onnx_writer *writer, const dnk_onnx_tensor *tensor, const char *file, uint64_t offset,
                             uint64_t size) {
    dnk_buffer *out = &writer->graph;
    const size_t start = begin_initializer(out, tensor);
    put_entry(out, "location", file);
    put_number_entry(out, "offset", offset);
    put_number_entry(out, "length", size);
    dnk_proto_put_integer(out, TENSOR_LOCATION, EXTERNAL);
    dnk_proto_end(out, start);
}

static void put_port(dnk_buffer *out, uint32_t field, const dnk_onnx_tensor *tensor) {
    const size_t value = dnk_proto_begin(out, field);
    put_text(out, VALUE_NAME, tensor->name);
    const size_t type = dnk_proto_begin(out, VALUE_TYPE);
    const size_t tensor_type = dnk_proto_begin(out, TYPE_TENSOR);
    dnk_proto_put_integer(out, TYPE_ELEMENT, (uint64_t)tensor->type);
    const size_t shape = dnk_proto_begin(out, TYPE_SHAPE);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        const size_t dim = dnk_proto_begin(out, SHAPE_DIM);
        if (tensor->dims[axis] == DNK_ONNX_OPEN_DIM) {
            put_text(out, DIM_NAME, "sequence_length");
        } else {
            dnk_proto_put_integer(out, DIM_VALUE, tensor->dims[axis]);
        }
        dnk_proto_end(out, dim);
    }
    dnk_proto_end(out, shape);
    dnk_proto_end(out, tensor_type);
    dnk_proto_end(out, type);
    dnk_proto_end(out, value);
}

void dnk_onnx_write_input(dnk_onnx_writer *writer, const dnk_onnx_tensor *tensor) {
    put_port(&writer->graph, GRAPH_INPUT, tensor);
}

void dnk_onnx_write_output(dnk_onnx_writer *writer, const dnk_onnx_tensor *tensor) {
    put_port(&writer->graph, GRAPH_OUTPUT, tensor);
}

static void put_opset(dnk_buffer *out, const char *domain, int64_t version) {
    const size_t start = dnk_proto_begin(out, MODEL_OPSET);
    put_text(out, OPSET_DOMAIN, domain);
    dnk_proto_put_integer(out, OPSET_VERSION, (uint64_t)version);
    dnk_proto_end(out, start);
}

static void put_model(dnk_buffer *out, const dnk_onnx_writer *writer, const char *graph_name, int64_t opset) {
    dnk_proto_put_integer(out, MODEL_IR_VERSION, IR_VERSION);
    put_text(out, MODEL_PRODUCER, "dunnock");
    put_opset(out, "", opset);
    if (writer->uses_contrib) put_opset(out, "com.microsoft", 1);
    const size_t start = dnk_proto_begin(out, MODEL_GRAPH);
    put_text(out, GRAPH_NAME, graph_name);
    dnk_buffer_append(out, dnk_buffer_str(&writer->graph).data, writer->graph.size);
    dnk_proto_end(out, start);
}

dnk_status dnk_onnx_writer_save(const dnk_onnx_writer *writer, const char *graph_name, int64_t opset, const char *path,
                                dnk_error *err) {
    dnk_buffer model = {0};
    put_model(&model, writer, graph_name, opset);
    dnk_status status = DNK_OK;
    if (model.failed || writer->graph.failed) {
        status = dnk_fail_memory(err);
    } else if (model.size >= DNK_ONNX_MAX_BYTES) {
        status = dnk_fail(err, DNK_LIMIT_EXCEEDED, "%s would be over the limit of 2 GiB for an ONNX file", path);
    } else {
        status = dnk_file_save(path, dnk_buffer_bytes(&model), err);
    }
    dnk_buffer_free(&model);
    return status;
}
