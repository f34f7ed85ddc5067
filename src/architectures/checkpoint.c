#include "architectures/checkpoint.h"

#include <math.h>

#include "base/size.h"
#include "platform/file.h"

enum { COMPARED_BYTES = 4 << 20 };

dnk_status dnk_checkpoint_add(dnk_checkpoint *checkpoint, const char *name, const dnk_tensor *tensor, dnk_error *err) {
    if (dnk_checkpoint_find(checkpoint, name)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "tensor '%.200s' is in another of the model's files too", name);
    }
    dnk_weight *weight = dnk_arena_alloc(&checkpoint->arena, 1, sizeof *weight);
    const char *copy = dnk_arena_string(&checkpoint->arena, dnk_str_of(name));
    if (!weight || !copy || !dnk_map_put(&checkpoint->by_name, dnk_str_of(copy), weight)) return dnk_fail_memory(err);
    *weight = (dnk_weight){.name = copy, .tensor = *tensor};
    *(checkpoint->last ? &checkpoint->last->next : &checkpoint->first) = weight;
    checkpoint->last = weight;
    return DNK_OK;
}

dnk_status dnk_checkpoint_add_matrix(dnk_checkpoint *checkpoint, const char *name, const dnk_matrix *matrix,
                                     dnk_error *err) {
    const dnk_tensor shape = {.dtype = DNK_F32, .rank = 2, .dims = {matrix->channels, matrix->depth}};
    DNK_TRY(dnk_checkpoint_add(checkpoint, name, &shape, err));
    checkpoint->last->matrix = *matrix;
    return DNK_OK;
}

void dnk_checkpoint_free(dnk_checkpoint *checkpoint) {
    dnk_map_free(&checkpoint->by_name);
    dnk_arena_free(&checkpoint->arena);
    *checkpoint = (dnk_checkpoint){0};
}

dnk_weight *dnk_checkpoint_find(const dnk_checkpoint *checkpoint, const char *name) {
    return dnk_map_get(&checkpoint->by_name, dnk_str_of(name));
}

static bool same_shape(const dnk_tensor *a, const dnk_tensor *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

static dnk_bytes bytes_of(const dnk_weight *weight) {
    return weight->matrix.layout ? weight->matrix.data
                                 : (dnk_bytes){weight->tensor.data, dnk_tensor_bytes(&weight->tensor)};
}

bool dnk_weight_is_copy(const dnk_checkpoint *checkpoint, const dnk_weight *a, const dnk_weight *b) {
    const size_t size = bytes_of(a).size;
    bool same = a->tensor.dtype == b->tensor.dtype && same_shape(&a->tensor, &b->tensor) && size == bytes_of(b).size &&
                a->matrix.layout == b->matrix.layout && a->matrix.dtype == b->matrix.dtype &&
                a->matrix.detail == b->matrix.detail;
    for (size_t done = 0; done < size && same; done += COMPARED_BYTES) {
        const dnk_bytes left = {bytes_of(a).data + done, dnk_min(COMPARED_BYTES, size - done)};
        const dnk_bytes right = {bytes_of(b).data + done, left.size};
        same = memcmp(left.data, right.data, left.size) == 0;
        dnk_file_evict_around(checkpoint->mappings, checkpoint->mapping_count, left);
        dnk_file_evict_around(checkpoint->mappings, checkpoint->mapping_count, right);
    }
    return same;
}

static void print_shape(const dnk_tensor *tensor, dnk_buffer *out) {
    dnk_buffer_printf(out, "[");
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        dnk_buffer_printf(out, "%s%zu", axis ? ", " : "", tensor->dims[axis]);
    }
    dnk_buffer_printf(out, "]");
}

static void fail_shape(dnk_graph *graph, const dnk_weight *weight, const dnk_tensor *expected) {
    dnk_buffer shapes = {0};
    print_shape(&weight->tensor, &shapes);
    dnk_buffer_printf(&shapes, ", but the configuration calls for ");
    print_shape(expected, &shapes);
    dnk_graph_fail(graph, DNK_INVALID_MODEL, "tensor '%s' has the shape %s", weight->name,
                   dnk_buffer_str(&shapes).data);
    dnk_buffer_free(&shapes);
}

static const dnk_weight *take(dnk_checkpoint *checkpoint, dnk_graph *graph, const char *name,
                              const dnk_tensor *expected) {
    dnk_weight *weight = dnk_checkpoint_find(checkpoint, name);
    if (!weight) {
        dnk_graph_fail(graph, DNK_INVALID_MODEL, "tensor '%s' is missing, though the configuration calls for it", name);
    } else if (!dnk_dtype_is_float(weight->tensor.dtype)) {
        dnk_graph_fail(graph, DNK_UNSUPPORTED, "tensor '%s' has the type %s; weights must be F32, F16 or BF16", name,
                       dnk_dtype_name(weight->tensor.dtype));
    } else if (!same_shape(&weight->tensor, expected)) {
        fail_shape(graph, weight, expected);
    } else {
        weight->used = true;
        return weight;
    }
    return NULL;
}

bool dnk_checkpoint_matrix(dnk_checkpoint *checkpoint, dnk_graph *graph, const char *name, size_t channels,
                           size_t depth, bool transposed, dnk_matrix *out) {
    const dnk_tensor shape = {.rank = 2, .dims = {transposed ? depth : channels, transposed ? channels : depth}};
    const dnk_weight *weight = take(checkpoint, graph, name, &shape);
    if (!weight) return false;
    const dnk_matrix plain = {transposed ? &dnk_layout_columns : &dnk_layout_rows,
                              channels,
                              depth,
                              bytes_of(weight),
                              .dtype = weight->tensor.dtype,
                              .stride = transposed ? channels : 0};
    *out = weight->matrix.layout ? weight->matrix : plain;
    return true;
}

float *dnk_checkpoint_vector(dnk_checkpoint *checkpoint, dnk_graph *graph, const char *name, size_t size) {
    const dnk_weight *weight = take(checkpoint, graph, name, &(dnk_tensor){.rank = 1, .dims = {size}});
    float *values = weight ? dnk_graph_alloc(graph, size, sizeof *values) : NULL;
    if (!values) return NULL;
    dnk_floats_load(weight->tensor.dtype, weight->tensor.data, 0, size, values);
    dnk_file_evict_around(checkpoint->mappings, checkpoint->mapping_count, bytes_of(weight));
    for (size_t i = 0; i < size; i++) {
        if (isfinite(values[i])) continue;
        dnk_graph_fail(graph, DNK_INVALID_MODEL, "tensor '%s' holds a weight that is not finite", name);
        return NULL;
    }
    return values;
}
