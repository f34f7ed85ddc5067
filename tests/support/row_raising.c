#include "support/row_raising.h"

#include <math.h>
#include <stdlib.h>

#include "backend/reference/reference.h"
#include "graph/verify.h"
#include "passes/raise/rows.h"
#include "support/check.h"
#include "support/playback.h"

dnk_value *batch_of(sketch *s, dnk_value *x, size_t heads) {
    dnk_dims *dims = s->graph->dims;
    const dnk_dim *count = heads ? dnk_dim_constant(dims, (int64_t)heads) : x->type.dims[1];
    const dnk_dim *shape[] = {dnk_dim_constant(dims, 1), x->type.dims[0], count,
                              dnk_dim_div(dims, x->type.dims[1], count)};
    return dnk_reshape_to(s->graph, x, heads ? 4 : 3, shape);
}

static recording run(const sketch *s) {
    static const cue cues[] = {{.count = 4, .wanted = 4}, {.position = 4, .count = 1, .wanted = 1}, {0}};
    assert_ok(dnk_graph_verify(s->graph, &test_error));
    return play(&dnk_backend_reference, (dnk_program_options){.kv = DNK_F32}, s->graph, cues);
}

static void assert_ops(const dnk_graph *graph, const char *expected) {
    dnk_buffer names = {0};
    for (const dnk_node *node = graph->first; node != graph->last; node = node->next) {
        if (node->op == &dnk_op_reshape || node->op == &dnk_op_dims) continue;
        dnk_buffer_printf(&names, "%s%s", names.size ? " " : "", node->op->name);
    }
    assert_string_equal(dnk_buffer_str(&names).data, expected);
    dnk_buffer_free(&names);
}

void raise_sketch(sketch *s, dnk_value *y, const char *ops) {
    dnk_graph *graph = s->graph;
    assert_ok(dnk_graph_status(graph, &test_error));
    const dnk_dim *rows = s->ports.tokens->type.dims[0];
    const dnk_dim *shape[] = {rows, dnk_dim_div(graph->dims, dnk_type_count(graph->dims, &y->type), rows)};
    sketch_end(s, dnk_reshape_to(graph, y, 2, shape));
    dnk_graph_tidy(graph);
    const recording before = run(s);
    require(isfinite(before.values[0]));
    assert_ok(dnk_raise_rows(graph, &test_error));
    assert_ok(dnk_raise_pairwise(graph, &test_error));
    if (ops) assert_ops(graph, ops);
    assert_plays_alike(run(s), &before, 2e-6);
    free(before.values);
}

const dnk_node *first_node(const sketch *s, const dnk_op *op) {
    const dnk_node *node = s->graph->first;
    while (node && node->op != op) node = node->next;
    return node;
}
