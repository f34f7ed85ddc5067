/* A graph's lifetime, its sticky error, and its values and ports. */
#include "graph/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

dnk_status dnk_graph_create(dnk_graph **out, dnk_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out) return dnk_fail_memory(err);
    (*out)->architecture = "";
    (*out)->dims = dnk_dims_create();
    if ((*out)->dims) return DNK_OK;
    free(*out);
    *out = NULL;
    return dnk_fail_memory(err);
}

void dnk_graph_destroy(dnk_graph *graph) {
    if (!graph) return;
    dnk_dims_destroy(graph->dims);
    dnk_arena_free(&graph->arena);
    free(graph->inputs);
    free(graph->outputs);
    free(graph->slots);
    free(graph);
}

dnk_status dnk_graph_status(const dnk_graph *graph, dnk_error *err) {
    if (graph->status != DNK_OK) return dnk_fail(err, graph->status, "%s", graph->error.message);
    return dnk_dims_status(graph->dims, err);
}

void dnk_graph_fail(dnk_graph *graph, dnk_status status, const char *format, ...) {
    if (dnk_graph_status(graph, NULL) != DNK_OK) return;
    graph->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(graph->error.message, sizeof graph->error.message, format, arguments);
    va_end(arguments);
}

void dnk_graph_fail_memory(dnk_graph *graph) {
    dnk_graph_fail(graph, DNK_OUT_OF_MEMORY, "out of memory");
}

void *dnk_graph_alloc(dnk_graph *graph, size_t count, size_t item_size) {
    void *memory = dnk_arena_alloc(&graph->arena, count, item_size);
    if (!memory) dnk_graph_fail_memory(graph);
    return memory;
}

void *dnk_graph_copy(dnk_graph *graph, const void *items, size_t count, size_t item_size) {
    void *copy = dnk_arena_copy(&graph->arena, items, count, item_size);
    if (!copy) dnk_graph_fail_memory(graph);
    return copy;
}

const char *dnk_graph_name(dnk_graph *graph, const char *name) {
    const char *copy = name && name[0] ? dnk_graph_copy(graph, name, strlen(name) + 1, 1) : NULL;
    return copy ? copy : "";
}

dnk_value *dnk_graph_value(dnk_graph *graph, const char *name) {
    if (dnk_graph_status(graph, NULL) != DNK_OK) return NULL;
    dnk_value *value = dnk_graph_alloc(graph, 1, sizeof *value);
    if (!value) return NULL;
    value->id = graph->value_count++;
    value->name = dnk_graph_name(graph, name);
    return value;
}

dnk_value *dnk_graph_input(dnk_graph *graph, const char *name, const dnk_type *type) {
    if (!DNK_RESERVE(graph->inputs, graph->input_capacity, graph->input_count + 1)) dnk_graph_fail_memory(graph);
    dnk_value *value = dnk_graph_value(graph, name);
    if (!value) return NULL;
    value->type = *type;
    graph->inputs[graph->input_count++] = (dnk_port){value->name, value};
    return value;
}

void dnk_graph_output(dnk_graph *graph, const char *name, dnk_value *value) {
    value = dnk_value_current(value);
    if (!value || value->matrix) {
        dnk_graph_fail(graph, DNK_INVALID_MODEL, "output '%s' is not a tensor", name);
    } else if (!DNK_RESERVE(graph->outputs, graph->output_capacity, graph->output_count + 1)) {
        dnk_graph_fail_memory(graph);
    } else {
        graph->outputs[graph->output_count++] = (dnk_port){dnk_graph_name(graph, name), value};
        value->uses++;
    }
}

static dnk_type fixed_type(dnk_graph *graph, dnk_dtype dtype, const size_t *sizes, size_t rank) {
    dnk_type type = {.dtype = dtype, .rank = rank};
    for (size_t axis = 0; axis < rank; axis++) type.dims[axis] = dnk_dim_constant(graph->dims, (int64_t)sizes[axis]);
    return type;
}

dnk_value *dnk_graph_constant(dnk_graph *graph, const char *name, const dnk_tensor *tensor) {
    dnk_value *value = dnk_graph_value(graph, name);
    if (!value) return NULL;
    const size_t size = dnk_dtype_size(tensor->dtype);
    const size_t count = dnk_tensor_count(tensor);
    const bool usable = count > DNK_MAX_ALIGNED || (count > 0 && (uintptr_t)tensor->data % size == 0);
    value->type = fixed_type(graph, tensor->dtype, tensor->dims, tensor->rank);
    value->data = usable ? tensor->data : dnk_graph_copy(graph, tensor->data, count, size);
    if (!value->data) return NULL;
    dnk_value_learn_elements(graph, value);
    return value;
}

dnk_value *dnk_graph_matrix(dnk_graph *graph, const char *name, const dnk_matrix *matrix) {
    const size_t sides[] = {matrix->channels, matrix->depth};
    if (sides[0] == 0 || sides[1] == 0 || sides[0] > DNK_MAX_MATRIX_SIDE || sides[1] > DNK_MAX_MATRIX_SIDE) {
        dnk_graph_fail(graph, DNK_LIMIT_EXCEEDED, "matrix '%s' is %zu by %zu; each side must be from 1 to %d", name,
                       sides[0], sides[1], DNK_MAX_MATRIX_SIDE);
    }
    dnk_value *value = dnk_graph_value(graph, name);
    if (!value) return NULL;
    value->type = fixed_type(graph, DNK_F32, sides, 2);
    value->matrix = dnk_graph_copy(graph, matrix, 1, sizeof *matrix);
    value->packing = (dnk_packing){.format = matrix->format, .group = matrix->group};
    return value->matrix ? value : NULL;
}

size_t dnk_graph_slot(dnk_graph *graph, dnk_slot slot) {
    if (!DNK_RESERVE(graph->slots, graph->slot_capacity, graph->slot_count + 1)) {
        dnk_graph_fail_memory(graph);
        return 0;
    }
    graph->slots[graph->slot_count] = slot;
    return graph->slot_count++;
}

dnk_value *dnk_port_find(const dnk_port *ports, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        if (strcmp(ports[i].name, name) == 0) return dnk_value_current(ports[i].value);
    }
    return NULL;
}

bool dnk_type_equal(const dnk_type *a, const dnk_type *b) {
    return a->dtype == b->dtype && a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

bool dnk_type_is_empty(const dnk_type *type) {
    for (size_t axis = 0; axis < type->rank; axis++) {
        if (dnk_dim_is(type->dims[axis], 0)) return true;
    }
    return false;
}

const dnk_dim *dnk_type_count(dnk_dims *dims, const dnk_type *type) {
    const dnk_dim *count = dnk_dim_constant(dims, 1);
    for (size_t axis = 0; axis < type->rank; axis++) count = dnk_dim_mul(dims, count, type->dims[axis]);
    return count;
}
