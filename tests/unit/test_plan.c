#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"
#include "graph/plan.h"
#include "support/check.h"
#include "support/probe_op.h"

enum { ROWS = 7, RANDOM_NODES = 120 };

static const dnk_range bounds[] = {{1, ROWS}};

static dnk_value *apply(dnk_graph *graph, int64_t width, dnk_value *a, dnk_value *b, dnk_value *c) {
    dnk_value *result = DNK_APPLY(graph, &probe_op, "probe", &(probe_attrs){.width = width}, a, b, c);
    require(result);
    return result;
}

/* ---- Random graphs, run with each word of the arena holding the id of the value that last wrote it ---- */

static size_t below(dnk_random *random, size_t limit) {
    return (size_t)(dnk_random_next(random) % limit);
}

static dnk_graph *random_graph(uint64_t seed) {
    dnk_random random = {seed};
    dnk_graph *graph = probe_graph_create();
    dnk_value *values[1 + 3 * RANDOM_NODES] = {graph->inputs[0].value};
    size_t count = 1;
    const size_t reach = 1 + below(&random, 40);
    for (size_t n = 0; n < RANDOM_NODES; n++) {
        dnk_value *inputs[3];
        for (size_t i = 0; i < 3; i++) inputs[i] = values[count - 1 - below(&random, dnk_min(count, reach))];
        if (below(&random, 3) == 0) inputs[1] = NULL;
        const probe_attrs attrs = {.width = (int64_t)below(&random, below(&random, 4) == 0 ? 200 : 12)};
        const dnk_node *node = dnk_graph_node(graph, &probe_op, "", inputs, 3, &attrs, 1 + below(&random, 3));
        require(node);
        for (size_t i = 0; i < node->output_count; i++) values[count++] = node->outputs[i];
    }
    dnk_graph_output(graph, "middle", values[count / 2]);
    dnk_graph_output(graph, "last", values[count - 1]);
    return graph;
}

static void visit_words(const dnk_graph *graph, const dnk_plan *plan, const dnk_value *value, uint32_t *arena,
                        bool write) {
    if (!value) return;
    const size_t offset = plan->offsets[value->id];
    const bool is_port = !value->producer || value == graph->outputs[0].value || value == graph->outputs[1].value;
    require(is_port == (offset == DNK_UNPLANNED));
    if (is_port) return;
    int64_t width = 0;
    require(dnk_dim_is_constant(value->type.dims[1], &width));
    const size_t words = ROWS * (size_t)width;
    require(offset % DNK_PLAN_ALIGNMENT == 0 && offset + 4 * words <= plan->bytes);
    for (size_t i = offset / 4; i < offset / 4 + words; i++) {
        if (write) arena[i] = (uint32_t)value->id;
        require(arena[i] == value->id);
    }
}

TEST(live_values_never_overlap) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        dnk_graph *graph = random_graph(seed);
        dnk_plan plan;
        assert_ok(dnk_plan_create(graph, bounds, &plan, &test_error));
        uint32_t *arena = calloc(plan.bytes, 1);
        require(arena);
        for (const dnk_node *node = graph->first; node; node = node->next) {
            for (size_t i = 0; i < node->output_count; i++) visit_words(graph, &plan, node->outputs[i], arena, true);
            for (size_t i = 0; i < node->output_count; i++) visit_words(graph, &plan, node->outputs[i], arena, false);
            for (size_t i = 0; i < node->input_count; i++) visit_words(graph, &plan, node->inputs[i], arena, false);
        }
        free(arena);
        dnk_plan_free(&plan);
        dnk_graph_destroy(graph);
    }
}

/* ---- Sizes ---- */

static size_t planned_bytes(dnk_graph *graph, int64_t rows) {
    dnk_plan plan;
    assert_ok(dnk_plan_create(graph, &(dnk_range){1, rows}, &plan, &test_error));
    const size_t bytes = plan.bytes;
    dnk_plan_free(&plan);
    dnk_graph_destroy(graph);
    return bytes;
}

/* The widths and data flow of an unfused Llama. */
static dnk_graph *transformer(size_t layers, int64_t hidden, int64_t keys, int64_t inner) {
    dnk_graph *graph = probe_graph_create();
    dnk_value *x = apply(graph, hidden, graph->inputs[0].value, NULL, NULL);
    dnk_value *angles = apply(graph, 64, graph->inputs[0].value, NULL, NULL);
    for (size_t layer = 0; layer < layers; layer++) {
        dnk_value *normed = apply(graph, hidden, x, NULL, NULL);
        dnk_value *q = apply(graph, hidden, normed, NULL, NULL);
        dnk_value *k = apply(graph, keys, normed, NULL, NULL);
        dnk_value *v = apply(graph, keys, normed, NULL, NULL);
        q = apply(graph, hidden, q, angles, NULL);
        k = apply(graph, keys, k, angles, NULL);
        x = apply(graph, hidden, x, apply(graph, hidden, apply(graph, hidden, q, k, v), NULL, NULL), NULL);
        normed = apply(graph, hidden, x, NULL, NULL);
        dnk_value *gate = apply(graph, inner, apply(graph, inner, normed, NULL, NULL), NULL, NULL);
        dnk_value *gated = apply(graph, inner, gate, apply(graph, inner, normed, NULL, NULL), NULL);
        x = apply(graph, hidden, x, apply(graph, hidden, gated, NULL, NULL), NULL);
    }
    dnk_graph_output(graph, "y", x);
    return graph;
}

TEST(a_transformer_needs_little_more_than_its_widest_moment) {
    static const int64_t shapes[][3] = {{576, 192, 1536}, {960, 320, 2560}, {2048, 2048, 8192}, {896, 128, 4864}};
    for (size_t i = 0; i < DNK_COUNT_OF(shapes); i++) {
        const size_t widest = (size_t)(shapes[i][0] + 64 + 3 * shapes[i][2]) * 512 * sizeof(float);
        const size_t bytes = planned_bytes(transformer(100, shapes[i][0], shapes[i][1], shapes[i][2]), 512);
        assert_in_range(bytes, widest, widest + widest / 4);
    }
}

TEST(a_large_graph_with_many_holes_reuses_them) {
    enum { PAIRS = 30000 };
    dnk_graph *graph = probe_graph_create();
    dnk_value *x = graph->inputs[0].value;
    dnk_value **values = dnk_graph_alloc(graph, 2 * PAIRS, sizeof *values);
    require(values);
    for (size_t i = 0; i < 2 * PAIRS; i++) values[i] = apply(graph, 16, x, NULL, NULL);
    for (size_t i = 0; i < PAIRS; i++) x = apply(graph, 16, x, values[2 * i], NULL);
    for (size_t i = 0; i < PAIRS; i++) x = apply(graph, 16, x, values[2 * i + 1], NULL);
    dnk_graph_output(graph, "y", x);
    assert_int_equal(planned_bytes(graph, 1), (2 * PAIRS + 1) * 64);
}

TEST(constants_and_matrices_take_no_room) {
    assert_int_equal(planned_bytes(probe_graph_sample(), 8), 2 * 64);
}

TEST(sizes_that_cannot_be_addressed_are_named) {
    dnk_graph *graph = probe_graph_create();
    dnk_value *x = graph->inputs[0].value;
    dnk_value *wide = apply(graph, 16, x, NULL, NULL);
    dnk_graph_output(graph, "y", apply(graph, 1, wide, apply(graph, 16, x, NULL, NULL), NULL));
    static const struct {
        dnk_range rows;
        const char *words;
    } cases[] = {
        {{1, INT64_MAX}, "'probe', F32[new, 16], is unbounded: new has no upper bound"},
        {{1, INT64_MAX / 2}, "'probe', F32[new, 16], can be too large"},
        {{1, PTRDIFF_MAX / 100}, "activations at node 'probe' can be too large"},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        dnk_plan plan;
        assert_fails(dnk_plan_create(graph, &cases[i].rows, &plan, &test_error), DNK_LIMIT_EXCEEDED, cases[i].words);
        assert_null(plan.offsets);
    }
    size_t bytes = 1;
    assert_ok(dnk_value_max_bytes(graph, apply(graph, 0, x, NULL, NULL), &cases[0].rows, &bytes, &test_error));
    assert_int_equal(bytes, 0);
    dnk_graph_destroy(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_values_never_overlap),
        cmocka_unit_test(a_transformer_needs_little_more_than_its_widest_moment),
        cmocka_unit_test(a_large_graph_with_many_holes_reuses_them),
        cmocka_unit_test(constants_and_matrices_take_no_room),
        cmocka_unit_test(sizes_that_cannot_be_addressed_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
