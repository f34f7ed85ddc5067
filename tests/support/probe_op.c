#include "support/probe_op.h"

#include "support/check.h"

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const probe_attrs *attrs = node->attrs;
    if (attrs->width < 0) return dnk_fail(err, DNK_INVALID_MODEL, "the width is negative");
    const dnk_type type = {DNK_F32, 2, {node->inputs[0]->type.dims[0], dnk_dim_constant(graph->dims, attrs->width)}};
    for (size_t i = 0; i < node->output_count; i++) node->outputs[i]->type = type;
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(probe_attrs, width, INT),
                                   DNK_FIELD(probe_attrs, scale, FLOAT),
                                   DNK_FIELD(probe_attrs, axes, INTS),
                                   DNK_FIELD(probe_attrs, mode, STRING),
                                   {0}};

const dnk_op probe_op = {.name = "Probe",
                         .min_inputs = 1,
                         .max_inputs = 4,
                         .max_outputs = 3,
                         .matrix_inputs = 1U << 3,
                         .fields = fields,
                         .attrs_size = sizeof(probe_attrs),
                         .infer = infer};

dnk_graph *probe_graph_create(void) {
    dnk_graph *graph = NULL;
    assert_ok(dnk_graph_create(&graph, &test_error));
    const dnk_dim *rows = dnk_dim_symbol(graph->dims, dnk_str_of("new"), (dnk_range){1, INT64_MAX});
    require(dnk_graph_input(graph, "x", &(dnk_type){DNK_F32, 2, {rows, dnk_dim_constant(graph->dims, 4)}}));
    return graph;
}

dnk_graph *probe_graph_sample(void) {
    static const float zeros[8] = {0};
    static const int64_t axes[] = {0, -1};
    dnk_graph *graph = probe_graph_create();
    dnk_graph_slot(graph, (dnk_slot){.heads = 3, .head_size = 64});
    const dnk_tensor gain = {.dtype = DNK_F32, .rank = 1, .dims = {4}, .data = (void *)zeros};
    const dnk_matrix matrix = {
        .layout = &dnk_layout_rows, .channels = 2, .depth = 4, .data = {(const uint8_t *)zeros, sizeof zeros}};
    dnk_value *inputs[] = {graph->inputs[0].value, NULL, NULL, NULL};
    inputs[1] = dnk_graph_constant(graph, "gain", &gain);
    inputs[3] = dnk_graph_matrix(graph, "layer.weights", &matrix);
    const probe_attrs attrs = {.width = 2, .scale = 0.125F, .axes = {axes, 2}, .mode = "two\nlines"};
    const dnk_node *first = dnk_graph_node(graph, &probe_op, "first", inputs, 4, &attrs, 2);
    require(first);
    const probe_attrs plain = {.width = 8, .scale = 1.0000001F};
    dnk_graph_output(graph, "y", DNK_APPLY(graph, &probe_op, "second", &plain, first->outputs[0], first->outputs[1]));
    assert_ok(dnk_graph_status(graph, &test_error));
    return graph;
}
