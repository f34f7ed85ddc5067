/* Values whose elements are known at load, as numbers or as expressions. */
#include <stdio.h>

#include "graph/graph.h"

dnk_range dnk_dtype_range(dnk_dtype dtype) {
    switch (dtype) {
    case DNK_BOOL: return (dnk_range){0, 1};
    case DNK_I8: return (dnk_range){INT8_MIN, INT8_MAX};
    case DNK_I16: return (dnk_range){INT16_MIN, INT16_MAX};
    case DNK_I32: return (dnk_range){INT32_MIN, INT32_MAX};
    case DNK_U8: return (dnk_range){0, UINT8_MAX};
    case DNK_U16: return (dnk_range){0, UINT16_MAX};
    case DNK_U32: return (dnk_range){0, UINT32_MAX};
    case DNK_U64: return (dnk_range){0, INT64_MAX};
    default: return (dnk_range){INT64_MIN, INT64_MAX};
    }
}

bool dnk_value_tensor(const dnk_value *value, dnk_tensor *out) {
    *out = (dnk_tensor){value->type.dtype, value->type.rank, .data = (void *)value->data, .matrix = value->matrix};
    for (size_t axis = 0; axis < out->rank; axis++) {
        int64_t size = 0;
        if (!dnk_dim_is_constant(value->type.dims[axis], &size) || size < 0) return false;
        out->dims[axis] = (size_t)size;
    }
    return true;
}

bool dnk_type_is_small(const dnk_type *type, size_t most, size_t *out_count) {
    size_t count = 1;
    for (size_t axis = 0; axis < type->rank; axis++) {
        int64_t size = 0;
        if (!dnk_dim_is_constant(type->dims[axis], &size) || (uint64_t)size > most) return false;
        if (__builtin_mul_overflow(count, (size_t)size, &count) || count > most) return false;
    }
    *out_count = count;
    return true;
}

static const dnk_dim *input_symbol(dnk_graph *graph, const dnk_value *input, size_t index, size_t count) {
    char name[DNK_MAX_SYMBOL_NAME];
    const int length = (int)sizeof name / 2;
    if (count == 1) {
        snprintf(name, sizeof name, "%.*s", length, input->name);
    } else {
        snprintf(name, sizeof name, "%.*s_%zu", length, input->name, index);
    }
    return dnk_dim_symbol(graph->dims, dnk_str_of(name), dnk_dtype_range(input->type.dtype));
}

static void learn(dnk_graph *graph, dnk_value *value, size_t most) {
    size_t count = 0;
    if (value->elements || dnk_dtype_is_float(value->type.dtype)) return;
    if (!dnk_type_is_small(&value->type, most, &count)) return;
    const dnk_dtype dtype = value->type.dtype;
    /* A symbol that is never negative counts as a size, which these are too large for. */
    if ((dtype == DNK_U32 || dtype == DNK_U64) && !value->data) return;
    const dnk_dim **elements = dnk_graph_alloc(graph, count, sizeof *elements);
    for (size_t i = 0; elements && i < count; i++) {
        const int64_t number = value->data ? dnk_integer_load(dtype, value->data, i) : 0;
        if (dtype == DNK_U64 && number < 0) return;
        elements[i] = value->data ? dnk_dim_constant(graph->dims, number) : input_symbol(graph, value, i, count);
    }
    value->elements = elements;
}

void dnk_value_learn_elements(dnk_graph *graph, dnk_value *value) {
    if (value && !value->producer) learn(graph, value, DNK_MAX_ELEMENTS);
}

void dnk_value_trace_elements(dnk_graph *graph, dnk_value *value) {
    if (value->elements) return;
    learn(graph, value, (size_t)2 * DNK_MAX_RANK); /* As many as a Pad takes. */
    value->uses += value->elements != NULL;
}
