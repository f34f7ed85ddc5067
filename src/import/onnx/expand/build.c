#include "import/onnx/expand/build.h"

#include <inttypes.h>

#include "formats/onnx.h"
#include "graph/print.h"

static const dnk_attribute *read_attribute(dnk_composite *node, const char *name, dnk_field_kind kind) {
    for (size_t i = 0; i < node->attribute_count; i++) {
        dnk_attribute *attribute = &node->attributes[i];
        if (attribute->kind != kind || !dnk_str_is(attribute->name, name)) continue;
        attribute->read = true;
        return attribute;
    }
    return NULL;
}

int64_t dnk_attribute_int(dnk_composite *node, const char *name, int64_t absent) {
    const dnk_attribute *attribute = read_attribute(node, name, DNK_FIELD_INT);
    return attribute ? attribute->integer : absent;
}

float dnk_attribute_real(dnk_composite *node, const char *name, float absent) {
    const dnk_attribute *attribute = read_attribute(node, name, DNK_FIELD_FLOAT);
    return attribute ? attribute->real : absent;
}

dnk_str dnk_attribute_text(dnk_composite *node, const char *name, const char *absent) {
    const dnk_attribute *attribute = read_attribute(node, name, DNK_FIELD_STRING);
    return attribute ? attribute->text : dnk_str_of(absent);
}

dnk_ints dnk_attribute_ints(dnk_composite *node, const char *name) {
    const dnk_attribute *attribute = read_attribute(node, name, DNK_FIELD_INTS);
    return attribute ? attribute->ints : (dnk_ints){0};
}

dnk_status dnk_attribute_dtype(dnk_composite *node, const char *name, dnk_dtype *dtype, dnk_error *err) {
    const int64_t code = dnk_attribute_int(node, name, 0);
    if (code == 0 || dnk_onnx_dtype(code, dtype)) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "%s = %s is not supported", name, dnk_onnx_type_name(code));
}

dnk_status dnk_attribute_fixed(dnk_composite *node, const char *name, int64_t only, dnk_error *err) {
    const int64_t value = dnk_attribute_int(node, name, only);
    return value == only ? DNK_OK : dnk_fail(err, DNK_UNSUPPORTED, "%s = %" PRId64 " is not supported", name, value);
}

dnk_status dnk_operand_rank(const dnk_composite *node, size_t index, size_t least, size_t most, dnk_error *err) {
    const dnk_value *input = dnk_operand(node, index);
    if (!input || (input->type.rank >= least && input->type.rank <= most)) return DNK_OK;
    const bool few = input->type.rank < least;
    return dnk_fail(err, DNK_UNSUPPORTED, "input %zu is %s, but must have at %s %zu axes", index,
                    dnk_type_show(node->graph, &input->type).text, few ? "least" : "most", few ? least : most);
}

dnk_status dnk_operand_refuse(const dnk_composite *node, size_t index, const char *name, dnk_error *err) {
    return dnk_operand(node, index) ? dnk_fail(err, DNK_UNSUPPORTED, "the input %s is not supported", name) : DNK_OK;
}

dnk_value *dnk_emit_with(const dnk_composite *node, const dnk_op *op, dnk_value *x, double number) {
    return x ? DNK_FOLD(node->graph, op, node->name, NULL, x, dnk_scalar(node->graph, x->type.dtype, number)) : NULL;
}

dnk_value *dnk_emit_cast(const dnk_composite *node, dnk_value *x, dnk_dtype dtype) {
    return dnk_cast(node->graph, node->name, x, dtype);
}

dnk_value *dnk_emit_widen(const dnk_composite *node, dnk_value *x) {
    return x && (x->type.dtype == DNK_F16 || x->type.dtype == DNK_BF16) ? dnk_emit_cast(node, x, DNK_F32) : x;
}

dnk_value *dnk_emit_scale(const dnk_composite *node, dnk_value *x, double factor) {
    return factor == 1 ? x : dnk_emit_with(node, &dnk_op_mul, x, factor);
}

dnk_value *dnk_emit_plus(const dnk_composite *node, dnk_value *x, dnk_value *addend) {
    return addend ? DNK_EMIT(node, add, x, addend) : x;
}

dnk_value *dnk_emit_require(const dnk_composite *node, dnk_value *x, dnk_value *condition, const char *message) {
    const dnk_require_attrs attrs = {.message = message};
    return DNK_FOLD(node->graph, &dnk_op_require, node->name, &attrs, x, condition);
}

dnk_value *dnk_emit_concat(const dnk_composite *node, int64_t axis, dnk_value *first, dnk_value *second) {
    const dnk_axis_attrs attrs = {.axis = axis};
    return DNK_FOLD(node->graph, &dnk_op_concat, node->name, &attrs, first, second);
}

dnk_value *dnk_emit_part(const dnk_composite *node, dnk_value *x, int64_t axis, const dnk_dim *start,
                         const dnk_dim *count) {
    return dnk_slice(node->graph, node->name, x, axis, start, dnk_dim_add(node->graph->dims, start, count));
}

dnk_value *dnk_emit_axes(const dnk_composite *node, size_t first, size_t end) {
    int64_t axes[DNK_MAX_RANK] = {0};
    size_t count = 0;
    for (size_t axis = first; axis < end; axis++) axes[count++] = (int64_t)axis;
    return dnk_int_vector(node->graph, axes, count);
}

dnk_value *dnk_emit_range(const dnk_composite *node, const dnk_dim *start, const dnk_dim *count) {
    dnk_graph *graph = node->graph;
    dnk_value *first = dnk_dim_scalar(graph, start);
    dnk_value *limit = dnk_dim_scalar(graph, dnk_dim_add(graph->dims, start, count));
    return DNK_EMIT(node, range, first, limit, dnk_int_scalar(graph, 1));
}
