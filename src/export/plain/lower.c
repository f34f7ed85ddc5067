/* Walks the graph, and gives each node to its rule. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "export/plain/lowering.h"

static const dnk_lowering_rule *const tables[] = {dnk_elementwise_rules, dnk_reduction_rules, dnk_movement_rules,
                                                  dnk_indexing_rules, dnk_product_rules};

/* ---- Findings ---- */

void dnk_lower_report(dnk_lowering *l, dnk_finding_kind kind, const char *format, ...) {
    char text[sizeof l->first_refusal.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *op = l->net.op;
    if (kind == DNK_FINDING_REFUSAL && l->refusals++ == 0) {
        const bool is_port = strcmp(op, "input") == 0 || strcmp(op, "output") == 0;
        dnk_error_set(&l->first_refusal, "%s%s '%.150s': %s", op, is_port ? "" : " node", l->net.node, text);
    }
    l->job->report(l->job->context, &(dnk_finding){kind, l->net.node, op, text});
}

void dnk_lower_skip(dnk_lowering *l) {
    dnk_netlist_fail(&l->net, l->refusals ? DNK_OK : DNK_UNSUPPORTED, "it needs a value that nothing computes");
}

/* ---- Values ---- */

static dnk_cell *only_padding(dnk_lowering *l, const dnk_type *type) {
    const dnk_dtype dtype = dnk_dtype_is_float(type->dtype) ? DNK_F32 : type->dtype == DNK_BOOL ? DNK_BOOL : DNK_I32;
    return dnk_cell_expand(dnk_cell_cast(dnk_cell_int(&l->net, 0), dtype), dnk_lower_extent(l, type));
}

static dnk_cell *constant_cell(dnk_lowering *l, const dnk_value *value) {
    const dnk_dtype dtype = value->type.dtype;
    dnk_cell *stored = dnk_cell_constant(&l->net, dtype, dnk_lower_extent(l, &value->type), value->data);
    if (dnk_dtype_is_float(dtype)) return dnk_lower_tame(l, value, dnk_cell_cast(stored, DNK_F32));
    if (dtype == DNK_U64 && stored->range.low < 0) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "a U64 constant does not fit the NPU's 32-bit integers");
    }
    return dtype == DNK_BOOL ? stored : dnk_cell_cast(stored, dnk_range_is_narrow(stored->range) ? DNK_I32 : DNK_I64);
}

dnk_cell *dnk_lower_value(dnk_lowering *l, const dnk_value *value) {
    dnk_cell **cell = &l->values[value->id].cell;
    if (!*cell && dnk_type_is_empty(&value->type)) *cell = only_padding(l, &value->type);
    if (!*cell && value->data) *cell = constant_cell(l, value);
    if (!*cell) dnk_lower_skip(l);
    return *cell;
}

dnk_cell *dnk_lower_input(dnk_lowering *l, const dnk_node *node, size_t index) {
    const dnk_value *value = dnk_input(node, index);
    return value ? dnk_lower_value(l, value) : NULL;
}

/* Cells are exact, and the graph's integers wrap around. */
static dnk_cell *wrapped(dnk_lowering *l, dnk_cell *x, dnk_dtype dtype) {
    const dnk_range range = dnk_dtype_range(dtype);
    if (dnk_dtype_is_float(dtype) || (x->range.low >= range.low && x->range.high <= range.high)) return x;
    if (dtype == DNK_I32) return dnk_cell_cast(x, DNK_I32);
    if (dtype == DNK_U32 || dtype == DNK_U64) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "its %s result may wrap around, which the NPU's integers cannot do",
                         dnk_dtype_name(dtype));
    }
    const double count = (double)(range.high - range.low + 1);
    dnk_cell *low_bits = dnk_cell_remainder(x, dnk_cell_like(x, count), true);
    if (range.low == 0) return low_bits;
    dnk_cell *is_negative = dnk_cell_with("Greater", low_bits, (double)range.high);
    return dnk_cell_within(dnk_cell_where(is_negative, dnk_cell_with("Sub", low_bits, count), low_bits), range);
}

void dnk_lower_define(dnk_lowering *l, const dnk_value *value, dnk_cell *cell) {
    const dnk_type *type = &value->type;
    const bool has_axes = cell->shape.rank == type->rank;
    for (size_t axis = 0; has_axes && axis < type->rank; axis++) {
        dnk_lower_bound(l, type->dims[axis], cell->shape.dims[axis]);
        cell = dnk_cell_resize(cell, axis, dnk_lower_capacity(l, type->dims[axis]), 0);
    }
    const dnk_extent shape = dnk_lower_extent(l, type);
    if (dnk_extent_span(shape, 0, shape.rank) != dnk_cell_count(cell)) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "the sizes of its operands can never agree");
    }
    cell = wrapped(l, dnk_cell_view(cell, shape), type->dtype);
    l->values[value->id].cell = cell;
    dnk_lower_bind(l, value, cell);
}

/* ---- Nodes ---- */

static const dnk_lowering_rule *rule_for(dnk_lowering *l, const dnk_op *op) {
    for (size_t i = 0; i < DNK_COUNT_OF(tables); i++) {
        for (const dnk_lowering_rule *rule = tables[i]; rule->op; rule++) {
            if (rule->op == op) return rule;
        }
    }
    dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "the NPU lacks this op, and export has no rewrite for it");
}

static bool has_size(const dnk_value *value, const dnk_dim *size) {
    for (size_t axis = 0; value && axis < value->type.rank; axis++) {
        if (value->type.dims[axis] == size) return true;
    }
    return false;
}

/* Only of the node where a size first appears. */
static void report_shape(dnk_lowering *l, const dnk_node *node, const dnk_type *y) {
    for (size_t axis = 0; axis < y->rank; axis++) {
        bool inherited = dnk_dim_is_constant(y->dims[axis], NULL);
        for (size_t i = 0; i < node->input_count && !inherited; i++) {
            inherited = has_size(node->inputs[i], y->dims[axis]);
        }
        if (inherited) continue;
        dnk_lower_report(l, DNK_FINDING_REWRITE, "axis %zu is padded to %zu, with the run-time length %s", axis,
                         dnk_lower_capacity(l, y->dims[axis]), dnk_dim_show(l->graph->dims, y->dims[axis]).text);
    }
    if (y->rank > DNK_PORT_RANK) {
        dnk_lower_report(l, DNK_FINDING_REWRITE, "its %zu axes are joined into at most %d", y->rank, DNK_CELL_RANK);
    }
}

/* The NPU computes I64 cells in 32 bits. A sum of inputs that fit seldom outgrows them, unless the graph widened those
 * for it; a product does so easily. */
static void report_growth(dnk_lowering *l, const dnk_node *node, const dnk_cell *result) {
    if (result->dtype != DNK_I64 || node->op == &dnk_op_dims) return;
    bool was_narrow = node->outputs[0]->type.dtype == DNK_I64;
    for (size_t i = 0; i < node->input_count && was_narrow; i++) {
        const dnk_cell *x = node->inputs[i] ? l->values[node->inputs[i]->id].cell : NULL;
        was_narrow = !x || x->dtype == DNK_I32;
    }
    const dnk_op *op = node->op;
    if (was_narrow || op == &dnk_op_mul || op == &dnk_op_pow || op == &dnk_op_reduce_prod || op == &dnk_op_mat_mul) {
        dnk_lower_report(l, DNK_FINDING_CAVEAT, "a result past 32 bits is wrong on the NPU");
    }
}

static void lower_node(dnk_lowering *l, const void *item) {
    const dnk_node *node = item;
    const dnk_value *result = node->outputs[0];
    if (node->output_count == 1 && dnk_type_is_empty(&result->type) && !node->op->measure) return;
    const dnk_lowering_rule *rule = rule_for(l, node->op);
    dnk_cell *cell = dnk_lower_norm(l, node);
    if (!cell) cell = rule->lower(l, node);
    report_growth(l, node, cell);
    dnk_lower_define(l, result, cell);
    for (size_t i = 0; i < node->input_count && node->op != &dnk_op_softmax; i++) {
        if (node->inputs[i] && l->values[node->inputs[i]->id].masked) l->values[result->id].masked = true;
    }
    if (rule->rewrite) dnk_lower_report(l, DNK_FINDING_REWRITE, "%s", rule->rewrite);
    for (size_t i = 0; i < node->output_count; i++) report_shape(l, node, &node->outputs[i]->type);
}

/* ---- The walk ---- */

static void lower_input(dnk_lowering *l, const void *port) {
    dnk_lower_graph_input(l, port);
}

static void lower_output(dnk_lowering *l, const void *port) {
    dnk_lower_graph_output(l, port);
}

/* A refusal is reported, and is no failure yet. */
static dnk_status attempt(dnk_lowering *l, void (*step)(dnk_lowering *, const void *), const void *item, const char *op,
                          const char *name, dnk_error *err) {
    l->net.op = op;
    l->net.node = name;
    if (setjmp(l->net.escape) == 0) {
        step(l, item);
    } else if (l->net.status == DNK_UNSUPPORTED) {
        dnk_lower_report(l, DNK_FINDING_REFUSAL, "%s", l->net.error.message);
    } else if (l->net.status != DNK_OK) {
        return dnk_fail(err, l->net.status, "%s", l->net.error.message);
    }
    return DNK_OK;
}

static void begin(dnk_lowering *l, const void *unused) {
    (void)unused;
    const dnk_graph *graph = l->graph;
    const size_t symbols = dnk_symbol_count(graph->dims);
    l->values = dnk_netlist_alloc(&l->net, graph->value_count, sizeof *l->values);
    l->sources = dnk_netlist_alloc(&l->net, symbols, sizeof *l->sources);
    l->symbol_ranges = dnk_netlist_alloc(&l->net, symbols, sizeof *l->symbol_ranges);
    l->outputs = dnk_netlist_alloc(&l->net, 2 * graph->output_count, sizeof *l->outputs);
    for (size_t i = 0; i < symbols; i++) l->symbol_ranges[i] = dnk_symbol_range(graph->dims, i);
    for (size_t i = 0; i < graph->input_count + graph->output_count; i++) {
        dnk_port *port = i < graph->input_count ? &graph->inputs[i] : &graph->outputs[i - graph->input_count];
        const dnk_str name = dnk_str_of(port->name);
        if (!dnk_map_get(&l->ports, name) && !dnk_map_put(&l->ports, name, port)) {
            dnk_netlist_fail(&l->net, DNK_OUT_OF_MEMORY, "out of memory");
        }
    }
    dnk_lower_find_masks(l);
}

/* The NPU would drop the high bits. Such constants are common, as the ends of slices, but few are still read. */
static void refuse_wide_constants(dnk_lowering *l) {
    for (const dnk_cell *cell = l->net.first; cell; cell = cell->next) {
        if (!cell->live || !cell->data || cell->dtype != DNK_I64 || dnk_range_is_narrow(cell->range)) continue;
        l->net.node = cell->node;
        l->net.op = cell->op;
        dnk_lower_report(l, DNK_FINDING_REFUSAL, "the constant %" PRId64 " does not fit the NPU's 32-bit integers",
                         cell->range.high > INT32_MAX ? cell->range.high : cell->range.low);
    }
}

static dnk_status lower_graph(dnk_lowering *l, dnk_error *err) {
    const dnk_graph *graph = l->graph;
    DNK_TRY(attempt(l, begin, NULL, "", "", err));
    for (size_t i = 0; i < graph->input_count; i++) {
        DNK_TRY(attempt(l, lower_input, &graph->inputs[i], "input", graph->inputs[i].name, err));
    }
    for (const dnk_node *node = graph->first; node; node = node->next) {
        DNK_TRY(attempt(l, lower_node, node, node->op->name, node->name, err));
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        DNK_TRY(attempt(l, lower_output, &graph->outputs[i], "output", graph->outputs[i].name, err));
    }
    DNK_TRY(dnk_graph_status(graph, err));
    l->job->node_count = dnk_netlist_mark(&l->net);
    refuse_wide_constants(l);
    if (l->refusals > 1) {
        return dnk_fail(err, DNK_UNSUPPORTED, "the first of %zu refusals: %s", l->refusals, l->first_refusal.message);
    }
    if (l->refusals) return dnk_fail(err, DNK_UNSUPPORTED, "%s", l->first_refusal.message);
    return l->job->folder ? dnk_netlist_save(&l->net, &l->ports, l->outputs, l->output_count, l->job->folder, err)
                          : DNK_OK;
}

dnk_status dnk_export_plain(dnk_graph *graph, dnk_plain_export *job, dnk_error *err) {
    dnk_lowering l = {.graph = graph, .job = job};
    const dnk_status status = lower_graph(&l, err);
    dnk_map_free(&l.lengths);
    dnk_map_free(&l.ports);
    dnk_arena_free(&l.net.arena);
    return status;
}
