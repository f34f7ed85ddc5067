/* The tracer's reads of constants, and of values whose elements are expressions. */
#include "graph/decoder.h"
#include "ops/element.h"
#include "passes/raise/trace.h"

enum { MAX_STAIRS = 1024 };

dnk_element dnk_element_of(dnk_tracer *tracer, dnk_dtype dtype, int64_t number) {
    if (dnk_dtype_is_float(dtype)) return (dnk_element){.constant = (double)number};
    return (dnk_element){.integer = dnk_dim_constant(tracer->dims, number)};
}

/* Element `offset` of integers that rise in even steps, such as 0, 0, 2, 2, 4, 4. NULL for any others. */
static const dnk_dim *read_stairs(dnk_tracer *tracer, const dnk_value *value, const dnk_dim *offset) {
    const dnk_dtype dtype = value->type.dtype;
    size_t count = 0;
    if (!value->data || !dnk_type_is_small(&value->type, MAX_STAIRS, &count) || count == 0) return NULL;
    const int64_t first = dnk_integer_load(dtype, value->data, 0);
    size_t run = 1;
    while (run < count && dnk_integer_load(dtype, value->data, run) == first) run++;
    const int64_t second = dnk_integer_load(dtype, value->data, run % count);
    if (first < 0 || second < first || second > DNK_MAX_CONTEXT) return NULL;
    for (size_t i = run; i < count; i++) {
        if (dnk_integer_load(dtype, value->data, i) != first + (int64_t)(i / run) * (second - first)) return NULL;
    }
    dnk_dims *dims = tracer->dims;
    const dnk_dim *stair = dnk_dim_div(dims, offset, dnk_trace_number(tracer, run));
    return dnk_dim_add(dims, dnk_dim_constant(dims, first),
                       dnk_dim_mul(dims, stair, dnk_dim_constant(dims, second - first)));
}

/* Whether a matrix has one number on and under its diagonal and one above, as a stored causal mask has. */
static bool is_triangle(const dnk_tensor *matrix) {
    const size_t side = dnk_tensor_width(matrix);
    const size_t size = dnk_dtype_size(matrix->dtype);
    if (side < 2 || dnk_tensor_rows(matrix) != side || matrix->dims[matrix->rank - 2] != side) return false;
    if (memcmp(dnk_element_at(matrix, 1), dnk_element_at(matrix, 2), (side - 2) * size) != 0) return false;
    for (size_t row = 1; row < side; row++) { /* Each is the one before, moved on by one. */
        const uint8_t *first = dnk_element_at(matrix, row * side);
        if (memcmp(first, matrix->data, size) != 0 ||
            memcmp(first + size, first - side * size, (side - 1) * size) != 0) {
            return false;
        }
    }
    return true;
}

/* The number of an element that is equal to the one at `place`. */
static bool find_element(dnk_tracer *tracer, const dnk_place *place, const dnk_tensor *tensor, int64_t *out) {
    if (dnk_dim_is_constant(dnk_place_offset(tracer, place), out)) {
        return *out >= 0 && (size_t)*out < dnk_tensor_count(tensor);
    }
    if (!tensor->data || !is_triangle(tensor)) return false;
    const dnk_truth lower = dnk_trace_order(tracer, place->at[tensor->rank - 1], place->at[tensor->rank - 2]);
    *out = lower == DNK_TRUE ? 0 : 1;
    return lower != DNK_UNDECIDED;
}

bool dnk_trace_known(dnk_tracer *tracer, const dnk_place *place, dnk_element *out) {
    const dnk_value *value = place->value;
    const bool real = dnk_dtype_is_float(value->type.dtype);
    dnk_tensor tensor;
    int64_t index = 0;
    if (value->type.dtype == DNK_U64 || !dnk_value_tensor(value, &tensor)) return false;
    if (!find_element(tracer, place, &tensor, &index)) {
        const dnk_wave entry = {DNK_WAVE_TABLE, dnk_place_offset(tracer, place), value, .gain = 1};
        *out = real ? (dnk_element){.count = 1, .products = {{.factor = 1, .wave = entry}}}
                    : (dnk_element){.integer = read_stairs(tracer, value, entry.at)};
    } else if (real) {
        *out = (dnk_element){.constant = dnk_load_real(&tensor, (size_t)index)};
    } else if (value->elements) {
        *out = (dnk_element){.integer = dnk_trace_size(tracer, value->elements[index])};
    } else {
        *out = dnk_element_of(tracer, tensor.dtype, dnk_load_int(&tensor, (size_t)index));
    }
    return real || out->integer;
}
