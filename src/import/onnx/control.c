/* If and the model's own functions. Both are inlined, so the graph has no control flow. */
#include "graph/print.h"
#include "import/onnx/importer.h"
#include "ops/math.h"
#include "ops/movement.h"

/* ---- If ---- */

static void import_branch(const dnk_onnx_call *call, const dnk_onnx_graph *body, dnk_value **outputs) {
    if (body->input_count > 0 || body->output_count != call->node->outputs.count) {
        dnk_onnx_refuse(call, DNK_INVALID_MODEL, "a branch must have no inputs, and the node's %zu outputs",
                        call->node->outputs.count);
        return;
    }
    dnk_onnx_scope scope = *call->scope;
    scope.body = body;
    scope.outer = call->scope;
    scope.names = (dnk_map){0};
    dnk_onnx_scope_finish(&scope, outputs);
}

/* Whether they are float matrices that differ just in their fixed counts of rows, as LongRoPE's tables do. */
static bool are_unequal_tables(const dnk_type *a, const dnk_type *b) {
    return a->dtype == b->dtype && dnk_dtype_is_float(a->dtype) && a->rank == 2 && b->rank == 2 &&
           a->dims[1] == b->dims[1] && a->dims[0] != b->dims[0] && dnk_dim_is_constant(a->dims[0], NULL) &&
           dnk_dim_is_constant(b->dims[0], NULL);
}

/* The shorter table is padded for Where, and the result is cut to the rows of the one that the condition picks. The
 * padding is not folded in, so that raising can see where that table ends. */
static dnk_value *pick_table(const dnk_onnx_call *call, dnk_value *condition, dnk_value *then, dnk_value *other) {
    dnk_graph *graph = call->graph;
    dnk_dims *dims = graph->dims;
    const dnk_dim *surplus = dnk_dim_sub(dims, then->type.dims[0], other->type.dims[0]);
    const dnk_dim *rows = dnk_dim_add(dims, other->type.dims[0], dnk_dim_mul(dims, condition->elements[0], surplus));
    const dnk_dim *zero = dnk_dim_constant(dims, 0);
    const dnk_dim *gap[] = {dnk_dim_max(dims, surplus, dnk_dim_sub(dims, zero, surplus)), then->type.dims[1]};
    dnk_value *padding = dnk_expand_to(graph, call->name, dnk_scalar(graph, then->type.dtype, 0), 2, gap);
    dnk_value **shorter = gap[0] == surplus ? &other : &then;
    *shorter = DNK_APPLY(graph, &dnk_op_concat, call->name, &(dnk_axis_attrs){0}, *shorter, padding);
    dnk_value *padded = DNK_FOLD(graph, &dnk_op_where, call->name, NULL, condition, then, other);
    return padded ? dnk_slice(graph, call->name, padded, 0, zero, rows) : NULL;
}

static void import_both(dnk_onnx_call *call, const dnk_onnx_graph *then_body, const dnk_onnx_graph *else_body) {
    dnk_onnx_importer *importer = call->scope->importer;
    const size_t count = call->node->outputs.count;
    dnk_value **others = dnk_onnx_scratch(importer, count, sizeof *others);
    dnk_value *condition = dnk_reshape_to(call->graph, call->inputs[0], 0, call->inputs[0]->type.dims);
    if (!others || !condition) return;
    importer->guessed = true;
    import_branch(call, then_body, call->outputs);
    import_branch(call, else_body, others);
    for (size_t i = 0; i < count && !dnk_onnx_failed(importer); i++) {
        const dnk_type *type = &call->outputs[i]->type;
        if (condition->elements && are_unequal_tables(type, &others[i]->type)) {
            call->outputs[i] = pick_table(call, condition, call->outputs[i], others[i]);
            continue;
        }
        if (!dnk_type_equal(type, &others[i]->type)) {
            dnk_onnx_refuse(call, DNK_UNSUPPORTED,
                            "its condition is not known at load, and its branches give %s and %s",
                            dnk_type_show(call->graph, type).text, dnk_type_show(call->graph, &others[i]->type).text);
        }
        call->outputs[i] =
            DNK_FOLD(call->graph, &dnk_op_where, call->name, NULL, condition, call->outputs[i], others[i]);
    }
    /* What failed may be in the branch that a run would not take. */
    if (dnk_onnx_failed(importer)) call->graph->needs_constant = true;
}

void dnk_onnx_build_if(dnk_onnx_call *call) {
    const dnk_onnx_attribute *then_branch = dnk_onnx_take(call, "then_branch", DNK_ONNX_GRAPH);
    const dnk_onnx_attribute *else_branch = dnk_onnx_take(call, "else_branch", DNK_ONNX_GRAPH);
    if (!dnk_onnx_expect_inputs(call, 1, 1)) return;
    const dnk_value *condition = call->inputs[0];
    int64_t known = 0;
    if (!then_branch || !else_branch || condition->type.dtype != DNK_BOOL) {
        dnk_onnx_refuse(call, DNK_INVALID_MODEL, "it needs a BOOL condition, a then_branch and an else_branch");
    } else if (condition->elements && dnk_dim_is(dnk_type_count(call->graph->dims, &condition->type), 1) &&
               dnk_dim_is_constant(condition->elements[0], &known)) {
        import_branch(call, known ? then_branch->graph : else_branch->graph, call->outputs);
    } else {
        import_both(call, then_branch->graph, else_branch->graph);
    }
}

/* ---- Functions ---- */

static dnk_str function_key(dnk_onnx_importer *importer, const char *domain, const char *name, const char *overload) {
    const size_t size = strlen(domain) + strlen(name) + strlen(overload) + 3;
    dnk_onnx_charge(importer, 0, size / 64);
    char *key = dnk_onnx_scratch(importer, size, 1);
    if (!key) return dnk_str_of("");
    stpcpy(stpcpy(stpcpy(key, domain) + 1, name) + 1, overload);
    return (dnk_str){key, size};
}

static const dnk_onnx_function *find_function(dnk_onnx_importer *importer, const dnk_onnx_node *node) {
    return dnk_map_get(&importer->functions, function_key(importer, node->domain, node->op_type, node->overload));
}

/* The nodes that inlining is sure to bring, so without those of branches. `known` has each function's count plus 1. */
static size_t count_inlined(dnk_onnx_importer *importer, const dnk_onnx_graph *body, size_t *known, size_t depth) {
    size_t count = body->node_count;
    for (size_t i = 0; i < body->node_count && count <= DNK_ONNX_MAX_NODES && depth < DNK_ONNX_MAX_NESTING; i++) {
        const dnk_onnx_function *function = find_function(importer, &body->nodes[i]);
        if (!function) continue;
        size_t *own = &known[function - importer->model->functions];
        if (*own == 0) {
            *own = 1; /* It may call itself. */
            *own = 1 + count_inlined(importer, &function->body, known, depth + 1);
        }
        count += *own - 1;
    }
    return count;
}

void dnk_onnx_index_functions(dnk_onnx_importer *importer) {
    for (size_t i = 0; i < importer->model->function_count; i++) {
        const dnk_onnx_function *function = &importer->model->functions[i];
        const dnk_str key = function_key(importer, function->domain, function->name, function->overload);
        if (dnk_map_get(&importer->functions, key)) {
            dnk_graph_fail(importer->graph, DNK_INVALID_MODEL, "function '%.200s' is defined twice", function->name);
        }
        dnk_onnx_put(importer, &importer->functions, key, function);
    }
    /* A few small functions can multiply into gigabytes before the import meets the limit. */
    if (importer->model->function_count == 0) return;
    size_t *known = dnk_onnx_scratch(importer, importer->model->function_count, sizeof *known);
    const size_t nodes = known ? count_inlined(importer, &importer->model->graph, known, 0) : 0;
    if (nodes > DNK_ONNX_MAX_NODES) dnk_onnx_charge(importer, nodes, 0);
}

bool dnk_onnx_inline_function(dnk_onnx_call *call) {
    dnk_onnx_importer *importer = call->scope->importer;
    const dnk_onnx_node *node = call->node;
    const dnk_onnx_function *function = find_function(importer, node);
    if (!function) return false;
    if (call->input_count > function->inputs.count || node->outputs.count > function->outputs.count) {
        dnk_onnx_refuse(call, DNK_INVALID_MODEL, "its function has only %zu inputs and %zu outputs",
                        function->inputs.count, function->outputs.count);
        return true;
    }
    dnk_onnx_scope scope = {.importer = importer,
                            .body = &function->body,
                            .opset = call->scope->opset,
                            .contrib_opset = call->scope->contrib_opset,
                            .caller = call,
                            .function = function};
    dnk_onnx_scope_use(&scope, function->opsets);
    dnk_onnx_charge(importer, 0, function->inputs.count);
    for (size_t i = 0; i < function->inputs.count; i++) {
        dnk_onnx_scope_define(&scope, function->inputs.items[i], i < call->input_count ? call->inputs[i] : NULL);
    }
    dnk_onnx_scope_run(&scope);
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (node->outputs.items[i][0]) call->outputs[i] = dnk_onnx_scope_get(&scope, function->outputs.items[i], NULL);
    }
    dnk_map_free(&scope.names);
    return true;
}
