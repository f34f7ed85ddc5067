#include "graph/verify.h"

#include <stdlib.h>

#include "base/size.h"
#include "graph/op.h"
#include "graph/print.h"

#define fail_invalid(v, ...) dnk_fail((v)->err, DNK_INVALID_MODEL, __VA_ARGS__)

typedef struct sighting {
    const dnk_value *value; /* NULL until it is made or, if it is a constant or a matrix, first read. */
    size_t uses;
} sighting;

typedef struct verifier {
    dnk_graph *graph;
    sighting *seen;    /* By value id. */
    dnk_arena scratch; /* Stand-ins for results, on which shape rules run. */
    dnk_error *err;
} verifier;

static bool type_is_whole(const dnk_type *type) {
    if ((unsigned)type->dtype >= DNK_DTYPE_COUNT || type->rank > DNK_MAX_RANK) return false;
    for (size_t axis = 0; axis < type->rank; axis++) {
        if (!type->dims[axis]) return false;
    }
    return true;
}

/* Whether the type of a constant or a matrix can describe its data. */
static bool type_fits_data(const dnk_value *value) {
    const dnk_type *type = &value->type;
    if (value->matrix) {
        return type->dtype == DNK_F32 && type->rank == 2 &&
               dnk_dim_is(type->dims[0], (int64_t)value->matrix->channels) &&
               dnk_dim_is(type->dims[1], (int64_t)value->matrix->depth);
    }
    for (size_t axis = 0; axis < type->rank && value->data; axis++) {
        if (!dnk_dim_is_constant(type->dims[axis], NULL)) return false;
    }
    return true;
}

static dnk_status define(verifier *v, const dnk_value *value, const dnk_node *producer) {
    const char *fault = NULL;
    if (value->id >= v->graph->value_count) {
        fault = "has an id out of range";
    } else if (v->seen[value->id].value) {
        fault = v->seen[value->id].value == value ? "is made twice" : "shares its id with another";
    } else if (value->producer != producer) {
        fault = "names the wrong producer";
    } else if ((producer != NULL) + (value->data != NULL) + (value->matrix != NULL) > 1) {
        fault = "is more than one of a result, a constant and a matrix";
    } else if (!type_is_whole(&value->type)) {
        fault = "has a malformed type";
    } else if (!type_fits_data(value)) {
        fault = "has a type that does not fit its data";
    }
    if (fault) return fail_invalid(v, "value %%%zu '%s' %s", value->id, value->name, fault);
    v->seen[value->id].value = value;
    return DNK_OK;
}

static dnk_status use(verifier *v, const dnk_value *value) {
    if (value->replacement) {
        return fail_invalid(v, "value %%%zu '%s' is read after being replaced", value->id, value->name);
    }
    if (value->id >= v->graph->value_count || v->seen[value->id].value != value) {
        if (!value->data && !value->matrix) {
            return fail_invalid(v, "value %%%zu '%s' is read before it is made", value->id, value->name);
        }
        DNK_TRY(define(v, value, NULL));
    }
    v->seen[value->id].uses++;
    return DNK_OK;
}

/* Runs the shape rule on a copy of the node, so that the graph keeps its types whatever the rule says. */
static dnk_status check_types(verifier *v, const dnk_node *node) {
    dnk_node copy = *node;
    dnk_value *results = dnk_arena_alloc(&v->scratch, node->output_count, sizeof *results);
    copy.outputs = dnk_arena_alloc(&v->scratch, node->output_count, sizeof *copy.outputs);
    if (!results || !copy.outputs) return dnk_fail_memory(v->err);
    for (size_t i = 0; i < node->output_count; i++) {
        results[i] = (dnk_value){.id = node->outputs[i]->id, .name = node->outputs[i]->name, .producer = &copy};
        copy.outputs[i] = &results[i];
    }
    DNK_TRY(node->op->infer(v->graph, &copy, v->err));
    DNK_TRY(dnk_graph_status(v->graph, v->err));
    for (size_t i = 0; i < node->output_count; i++) {
        const dnk_type *actual = &node->outputs[i]->type;
        if (dnk_type_equal(actual, &results[i].type)) continue;
        return fail_invalid(v, "result %zu is %s, but its op derives %s", i, dnk_type_show(v->graph, actual).text,
                            dnk_type_show(v->graph, &results[i].type).text);
    }
    return DNK_OK;
}

static dnk_status check_node(verifier *v, const dnk_node *node, const dnk_node *previous) {
    if (node->previous != previous) return fail_invalid(v, "its link to the previous node is wrong");
    if (node->op->attrs_size > 0 && !node->attrs) return fail_invalid(v, "its attributes are missing");
    DNK_TRY(dnk_node_check_signature(node, v->err));
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i]) DNK_TRY(use(v, node->inputs[i]));
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) return fail_invalid(v, "result %zu is missing", i);
        DNK_TRY(define(v, node->outputs[i], node));
    }
    return check_types(v, node);
}

/* A cycle ends the walk, since the node that is met again has the wrong link back. */
static dnk_status check_nodes(verifier *v) {
    const dnk_node *previous = NULL;
    size_t count = 0;
    for (const dnk_node *node = v->graph->first; node; previous = node, node = node->next, count++) {
        const dnk_status status = check_node(v, node, previous);
        if (status != DNK_OK) return dnk_annotate(v->err, status, "%s node '%s'", node->op->name, node->name);
    }
    if (v->graph->last != previous) return fail_invalid(v, "the graph's link to its last node is wrong");
    if (v->graph->node_count != count) {
        return fail_invalid(v, "the graph counts %zu nodes, but has %zu", v->graph->node_count, count);
    }
    return DNK_OK;
}

static dnk_status check_graph(verifier *v) {
    const dnk_graph *graph = v->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        const dnk_port *port = &graph->inputs[i];
        if (!port->value) return fail_invalid(v, "input '%s' has no value", port->name);
        DNK_TRY(define(v, port->value, NULL));
    }
    DNK_TRY(check_nodes(v));
    for (size_t i = 0; i < graph->output_count; i++) {
        const dnk_port *port = &graph->outputs[i];
        const dnk_status status = port->value ? use(v, port->value) : fail_invalid(v, "it has no value");
        if (status != DNK_OK) return dnk_annotate(v->err, status, "output '%s'", port->name);
    }
    for (size_t id = 0; id < graph->value_count; id++) {
        const dnk_value *value = v->seen[id].value;
        if (!value || value->uses == v->seen[id].uses) continue;
        return fail_invalid(v, "value %%%zu '%s' counts %zu uses, but has %zu", id, value->name, value->uses,
                            v->seen[id].uses);
    }
    return DNK_OK;
}

dnk_status dnk_graph_verify(dnk_graph *graph, dnk_error *err) {
    DNK_TRY(dnk_graph_status(graph, err));
    verifier v = {.graph = graph, .seen = calloc(dnk_max(graph->value_count, 1), sizeof *v.seen), .err = err};
    const dnk_status status = v.seen ? check_graph(&v) : dnk_fail_memory(err);
    dnk_arena_free(&v.scratch);
    free(v.seen);
    return status;
}
