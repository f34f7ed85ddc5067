/* The movement ops: results worked out by hand, what is refused at load, and what must be checked again in a run. */
#include <inttypes.h>
#include <stdio.h>

#include "base/size.h"
#include "graph/print.h"
#include "ops/element.h"
#include "ops/movement.h"
#include "passes/fold.h"
#include "support/check.h"
#include "support/trial.h"

#define LEAST "I64[1] -9223372036854775808"
#define MOST "I64[1] 9223372036854775807"
#define AXIS(n) \
    &(const dnk_axis_attrs) { \
        n \
    }
#define MODE(name) \
    &(const dnk_pad_attrs) { \
        name \
    }
#define REDUCTION(name) \
    &(const dnk_scatter_nd_attrs) { \
        name \
    }

enum { MOST_INPUTS = 5 };

typedef struct example {
    const dnk_op *op;
    const void *attrs;
    const char *inputs[MOST_INPUTS];
    const char *expected; /* The result, or words of the error. */
} example;

static const example results[] = {
    {&dnk_op_shape, &(const dnk_shape_attrs){-2, 9}, {"F32[2, 0, 4]"}, "I64[2] 0 4"},
    {&dnk_op_size, NULL, {"F32[2, 3]"}, "I64[] 6"},
    {&dnk_op_reshape, NULL, {"F16[2, 3]", "I64[3] 0 -1 1"}, "F16[2, 3, 1] 0 1 2 3 4 5"},
    {&dnk_op_reshape, &(const dnk_reshape_attrs){1}, {"F32[0, 3]", "I64[2] 5 0"}, "F32[5, 0]"},
    {&dnk_op_transpose, NULL, {"F64[2, 3]"}, "F64[3, 2] 0 3 1 4 2 5"},
    {&dnk_op_transpose,
     &(const dnk_transpose_attrs){{(const int64_t[]){1, 0, 2}, 3}},
     {"U8[2, 2, 2]"},
     "U8[2, 2, 2] 0 1 4 5 2 3 6 7"},
    {&dnk_op_expand, NULL, {"BF16[2, 1]", "I64[3] 2 1 2"}, "BF16[2, 2, 2] 0 0 1 1 0 0 1 1"},
    {&dnk_op_expand, NULL, {"F32[1]", "I64[2] 3 0"}, "F32[3, 0]"},
    {&dnk_op_tile, NULL, {"I8[2, 2]", "I64[2] 2 2"}, "I8[4, 4] 0 1 0 1 2 3 2 3 0 1 0 1 2 3 2 3"},
    {&dnk_op_tile, NULL, {"I8[2, 2]", "I64[2] 2 0"}, "I8[4, 0]"},
    {&dnk_op_concat, AXIS(-1), {"F32[2, 1] 8 9", "F32[2, 0]", "F32[2, 2]"}, "F32[2, 3] 8 0 1 9 2 3"},
    {&dnk_op_slice, NULL, {"F32[2, 4]", "I32[2] 1 -3", "I32[2] 9 4"}, "F32[1, 3] 5 6 7"},
    {&dnk_op_slice, NULL, {"F32[5]", "I64[1] -1", LEAST, "I64[1] 0", "I64[1] -2"}, "F32[3] 4 2 0"},
    {&dnk_op_slice, NULL, {"F32[5]", MOST, LEAST, "I64[1] 0", LEAST}, "F32[1] 4"},
    {&dnk_op_slice, NULL, {"F32[5]", LEAST, MOST, "I64[1] 0", MOST}, "F32[1] 0"},
    {&dnk_op_slice, NULL, {"F32[0]", "I64[1] -1", "I64[1] -9", "I64[1] 0", "I64[1] -1"}, "F32[0]"},
    {&dnk_op_gather, AXIS(1), {"F32[2, 3]", "I32[1, 2] -1 0"}, "F32[2, 1, 2] 2 0 5 3"},
    {&dnk_op_gather, NULL, {"F32[0, 3]", "I64[0]"}, "F32[0, 3]"},
    {&dnk_op_gather_elements, AXIS(0), {"F32[2, 3]", "I64[2, 2] 1 0 0 -1"}, "F32[2, 2] 3 1 0 4"},
    {&dnk_op_gather_nd, NULL, {"F32[2, 3]", "I64[2, 2] 1 -1 0 1"}, "F32[2] 5 1"},
    {&dnk_op_gather_nd, &(const dnk_gather_nd_attrs){1}, {"F32[2, 2, 2]", "I64[2, 1] 1 0"}, "F32[2, 2] 2 3 4 5"},
    {&dnk_op_scatter_nd, NULL, {"F32[2, 2]", "I64[1, 1] -1", "F32[1, 2] 8 9"}, "F32[2, 2] 0 1 8 9"},
    {&dnk_op_scatter_nd, REDUCTION("add"), {"I8[2]", "I64[2, 1] 1 1", "I8[2] 100 100"}, "I8[2] 0 -55"},
    {&dnk_op_scatter_nd, REDUCTION("mul"), {"F32[3]", "I64[2, 1] 2 2", "F32[2] 3 5"}, "F32[3] 0 1 30"},
    {&dnk_op_scatter_nd, REDUCTION("max"), {"F32[3]", "I64[2, 1] 0 2", "F32[2] 1 1"}, "F32[3] 1 1 2"},
    {&dnk_op_scatter_nd, REDUCTION("min"), {"I32[3]", "I64[2, 1] 0 2", "I32[2] 1 1"}, "I32[3] 0 1 1"},
    {&dnk_op_range, NULL, {"I32[] 10", "I32[] 3", "I32[] -3"}, "I32[3] 10 7 4"},
    {&dnk_op_range, NULL, {"I64[] 10", "I64[] 3", "I64[] 1"}, "I64[0]"},
    {&dnk_op_range, NULL, {"F32[] 0.5", "F32[] 1.6", "F32[] 0.5"}, "F32[3] 0.5 1 1.5"},
    {&dnk_op_trilu, NULL, {"F32[2, 3]", "I64[] 1"}, "F32[2, 3] 0 1 2 0 0 5"},
    {&dnk_op_trilu, &(const dnk_trilu_attrs){0}, {"F32[2, 2, 2]"}, "F32[2, 2, 2] 0 0 2 3 4 0 6 7"},
    {&dnk_op_trilu, &(const dnk_trilu_attrs){0}, {"F32[2, 2]", MOST}, "F32[2, 2] 0 1 2 3"},
    {&dnk_op_trilu, NULL, {"F32[2, 2]", LEAST}, "F32[2, 2] 0 1 2 3"},
    {&dnk_op_pad, NULL, {"F32[2, 2]", "I64[2] -1 1", "F32[] 9", "I64[1] -1"}, "F32[2, 2] 1 9 3 9"},
    {&dnk_op_pad, MODE("reflect"), {"F32[3]", "I64[2] 3 2"}, "F32[8] 1 2 1 0 1 2 1 0"},
    {&dnk_op_pad, MODE("edge"), {"F32[3]", "I64[2] 1 2"}, "F32[6] 0 0 1 2 2 2"},
    {&dnk_op_pad, MODE("wrap"), {"F32[3]", "I64[2] 4 1"}, "F32[8] 2 0 1 2 0 1 2 0"},
    {&dnk_op_non_zero, NULL, {"F32[2, 2] 0 nan -0 3"}, "I64[2, 2] 0 1 1 1"},
    {&dnk_op_non_zero, NULL, {"BOOL[2, 0]"}, "I64[2, 0]"},
};

/* Only the first input is an input of the graph, unless the op is to fold. */
static dnk_value *apply(trial *t, const example *e, bool constant) {
    dnk_value *inputs[MOST_INPUTS] = {0};
    for (size_t i = 0; i < MOST_INPUTS && e->inputs[i]; i++) inputs[i] = trial_constant(t, e->inputs[i]);
    require(inputs[0]);
    if (!constant) inputs[0] = dnk_graph_input(t->graph, "x", &inputs[0]->type);
    return dnk_fold(t->graph, e->op, "node", inputs, MOST_INPUTS, e->attrs);
}

TEST(ops_give_the_same_results_folded_and_running) {
    for (size_t i = 0; i < 2 * DNK_COUNT_OF(results); i++) {
        const example *e = &results[i / 2];
        trial t = trial_begin();
        const dnk_value *y = trial_output(&t, apply(&t, e, i % 2 || e->op == &dnk_op_range));
        if (i % 2) assert_string_equal(trial_ops(&t), e->op == &dnk_op_non_zero ? "NonZero" : "");
        assert_ok(TRIAL_RUN(&t, e->inputs[0]));
        assert_string_equal(trial_show(&t, y), e->expected);
        trial_end(&t);
    }
}

static const example refusals[] = {
    {&dnk_op_reshape, NULL, {"F32[2, 3]", "I64[2] 4 -1"}, "differ: 6 and 4"},
    {&dnk_op_reshape, NULL, {"F32[2, 3]", "I64[2] -1 -1"}, "-1 twice"},
    {&dnk_op_reshape, NULL, {"F32[2, 3]", "I64[2] -2 -3"}, "negative size -2"},
    {&dnk_op_reshape, NULL, {"F32[1]", "I64[2] 1 0"}, "copies axis 1 of 1"},
    {&dnk_op_reshape, NULL, {"F32[1]", "F32[1] 1"}, "not a vector of I64"},
    {&dnk_op_transpose,
     &(const dnk_transpose_attrs){{(const int64_t[]){1, 1}, 2}},
     {"F32[2, 2]"},
     "each of the 2 axes once"},
    {&dnk_op_expand, NULL, {"F32[2]", "I64[1] 3"}, "2 and 3 do not broadcast"},
    {&dnk_op_tile, NULL, {"F32[2]", "I64[2] 1 1"}, "2 repeats for 1 axes"},
    {&dnk_op_concat, AXIS(2), {"F32[2, 2]"}, "axis 2 is not among 2"},
    {&dnk_op_concat, NULL, {"F32[2]", "F64[2]"}, "F32 and F64"},
    {&dnk_op_concat, NULL, {"F32[2]", "F32[2, 2]"}, "ranks differ"},
    {&dnk_op_slice, NULL, {"F32[2]", "I64[1]", "I64[1]", "I64[1]", "I64[1] 0"}, "a step is 0"},
    {&dnk_op_slice, NULL, {"F32[2, 2]", "I64[2]", "I64[2]", "I64[2] 1 -1"}, "named twice"},
    {&dnk_op_slice, NULL, {"F32[2, 2]", "I64[2]", "I64[1]"}, "equally long"},
    {&dnk_op_gather, NULL, {"F32[2]", "F32[1]"}, "I32 or I64"},
    {&dnk_op_gather, NULL, {"F32[2]", "I64[] 2"}, "index 2 is outside an axis of 2"},
    {&dnk_op_gather, NULL, {"F32[2, 0]", LEAST}, "index -9223372036854775808"},
    {&dnk_op_gather_elements, NULL, {"F32[2]", "I64[1] -3"}, "index -3"},
    {&dnk_op_gather_elements, NULL, {"F32[1, 1]", "I64[1, 2] 0 0"}, "axis 1 of indices"},
    {&dnk_op_gather_nd, NULL, {"F32[2]", "I64[2] 0 0"}, "from 1 to 1"},
    {&dnk_op_gather_nd, NULL, {"F32[2, 3]", "I64[2] 0 3"}, "index 3"},
    {&dnk_op_scatter_nd, NULL, {"F32[2]", "I64[1] 2", "F32[]"}, "index 2"},
    {&dnk_op_scatter_nd, NULL, {"F32[2, 2]", "I64[1] 0", "F32[3]"}, "differ: 3 and 2"},
    {&dnk_op_range, NULL, {"I64[] 0", "I64[] 3", "I64[] 0"}, "delta is 0"},
    {&dnk_op_range, NULL, {"F32[] 0", "F32[] inf", "F32[] 1"}, "never reaches"},
    {&dnk_op_range, NULL, {"I64[] 0", "I64[2]", "I64[] 1"}, "'limit' is I64[2]"},
    {&dnk_op_trilu, NULL, {"F32[2]"}, "two axes"},
    {&dnk_op_pad, MODE("edge"), {"F32[0]", "I64[2] 1 1"}, "no element to repeat"},
    {&dnk_op_pad, MODE("edge"), {"F32[2]", "I64[2] -3 5"}, "crops more"},
};

TEST(bad_nodes_are_refused_by_name) {
    for (size_t i = 0; i < DNK_COUNT_OF(refusals); i++) {
        trial t = trial_begin();
        assert_null(apply(&t, &refusals[i], true));
        assert_fails(dnk_graph_status(t.graph, &test_error), DNK_INVALID_MODEL, refusals[i].expected);
        assert_fails(dnk_graph_status(t.graph, &test_error), DNK_INVALID_MODEL, "node 'node'");
        trial_end(&t);
    }
}

/* ---- Symbolic sizes ---- */

/* The op takes inputs of these types. `inputs` are what a run gives them, if the load passes. */
typedef struct clash {
    example run;
    const char *types[3];
} clash;

static const clash clashes[] = {
    {{&dnk_op_concat, NULL, {NULL}, "differ: n and n + 1"}, {"F32[1, n]", "F32[1, n + 1]"}},
    {{&dnk_op_concat, NULL, {"F32[1, 2]", "F32[1, 3]"}, "differ: 2 and 3"}, {"F32[1, n]", "F32[1, m]"}},
    {{&dnk_op_reshape, NULL, {"F32[3]", "I64[1] 4"}, NULL}, {"F32[n]", "I64[1]"}},
    {{&dnk_op_gather, NULL, {"F32[0]", "I64[1] 0"}, "index 0"}, {"F32[m]", "I64[n]"}},
    {{&dnk_op_gather_elements, NULL, {"F32[1, 1]", "I64[1, 2] 0 0"}, "axis 1"}, {"F32[1, n]", "I64[1, m]"}},
    {{&dnk_op_gather_nd, &(const dnk_gather_nd_attrs){1}, {"F32[1, 1]", "I64[2, 1] 0 0"}, "differ: 1 and 2"},
     {"F32[n, 1]", "I64[m, 1]"}},
    {{&dnk_op_scatter_nd, NULL, {"F32[3]", "I64[2, 1]", "F32[1]"}, "differ: 1 and 2"},
     {"F32[3]", "I64[n, 1]", "F32[m]"}},
    {{&dnk_op_expand, NULL, {"F32[3]", "I64[1] 2"}, "3 and 2 do not"}, {"F32[3]", "I64[1]"}},
};

TEST(sizes_that_clash_fail_at_load_or_else_in_the_run) {
    for (const clash *c = clashes; c < clashes + DNK_COUNT_OF(clashes); c++) {
        trial t = trial_begin();
        dnk_value *inputs[3] = {0};
        for (size_t i = 0; i < 3 && c->types[i]; i++) inputs[i] = trial_input(&t, "x", c->types[i]);
        dnk_value *y = dnk_fold(t.graph, c->run.op, "node", inputs, 3, c->run.attrs);
        assert_int_equal(t.graph->needs_constant, !c->run.expected);
        if (!c->run.expected) {
            assert_fails(dnk_graph_status(t.graph, &test_error), DNK_UNSUPPORTED,
                         "'shape', which is not known at load");
        } else if (!c->run.inputs[0]) {
            assert_fails(dnk_graph_status(t.graph, &test_error), DNK_INVALID_MODEL, c->run.expected);
        } else {
            trial_output(&t, y);
            assert_fails(trial_run(&t, c->run.inputs), DNK_INVALID_ARGUMENT, c->run.expected);
        }
        trial_end(&t);
    }
}

TEST(split_checks_its_sizes_in_each_run) {
    trial t = trial_begin();
    dnk_value *inputs[] = {trial_input(&t, "x", "F32[2, n]"), trial_constant(&t, "I64[2] 1 2")};
    dnk_value *given[2];
    dnk_value *even[2];
    require(dnk_fold_node(t.graph, &dnk_op_split, NULL, inputs, 2, &(dnk_split_attrs){-1, 0}, given, 2));
    require(dnk_fold_node(t.graph, &dnk_op_split, NULL, inputs, 1, &(dnk_split_attrs){-1, 2}, even, 2));
    trial_output(&t, given[1]);
    trial_output(&t, even[1]);
    assert_ok(TRIAL_RUN(&t, "F32[2, 3]"));
    assert_string_equal(trial_show(&t, given[1]), "F32[2, 2] 1 2 4 5");
    assert_string_equal(trial_show(&t, even[1]), "F32[2, 1] 2 5");
    assert_fails(TRIAL_RUN(&t, "F32[2, 2]"), DNK_INVALID_ARGUMENT, "differ: 2 and 3");
    trial_end(&t);
}

TEST(a_slice_follows_a_start_that_is_an_input_R35) {
    trial t = trial_begin();
    dnk_value *data = trial_input(&t, "data", "I16[1, 1, 1, 100]");
    dnk_value *y =
        trial_output(&t, DNK_FOLD(t.graph, &dnk_op_slice, NULL, NULL, data, trial_input(&t, "start", "I64[1]"),
                                  trial_constant(&t, MOST), trial_constant(&t, "I64[1] 3")));
    assert_non_null(strstr(dnk_type_show(t.graph, &y->type).text, "start"));
    const int64_t far[] = {INT64_MIN, INT64_MIN + 1, INT32_MIN, INT32_MAX, INT64_MAX - 1, INT64_MAX};
    for (size_t i = 0; i < 210 + DNK_COUNT_OF(far); i++) {
        const int64_t start = i < 210 ? (int64_t)i - 105 : far[i - 210];
        char text[40];
        snprintf(text, sizeof text, "I64[1] %" PRId64, start);
        assert_ok(TRIAL_RUN(&t, "I16[1, 1, 1, 100]", text));
        const dnk_tensor *result = &t.frame.tensors[y->id];
        size_t kept = 0;
        for (int64_t value = 0; value < 100; value++) {
            if ((start < 0 ? value - 100 : value) >= start) assert_int_equal(dnk_load_int(result, kept++), value);
        }
        assert_int_equal(result->dims[3], kept);
    }
    trial_end(&t);
}

/* ---- Sizes that depend on data ---- */

TEST(sizes_after_non_zero_follow_the_data) {
    trial t = trial_begin();
    dnk_value *places = DNK_FOLD(t.graph, &dnk_op_non_zero, NULL, NULL, trial_input(&t, "x", "F32[n]"));
    /* One less than the count, which is negative until the count is known. */
    dnk_value *rest = DNK_FOLD(t.graph, &dnk_op_pad, NULL, NULL, places, trial_constant(&t, "I64[4] 0 0 0 -1"));
    dnk_value *again = DNK_FOLD(t.graph, &dnk_op_non_zero, NULL, NULL, trial_output(&t, rest));
    dnk_value *shape = trial_output(&t, DNK_FOLD(t.graph, &dnk_op_shape, NULL, NULL, again));
    assert_ok(TRIAL_RUN(&t, "F32[5] 1 0 1 1 1"));
    assert_string_equal(trial_show(&t, rest), "I64[1, 3] 0 2 3");
    assert_string_equal(trial_show(&t, shape), "I64[2] 2 2");
    assert_fails(TRIAL_RUN(&t, "F32[2] 0 0"), DNK_INVALID_ARGUMENT, "negative");
    trial_end(&t);
}

TEST(non_zero_cannot_set_a_symbol_that_is_in_use) {
    trial t = trial_begin();
    const dnk_dim *n = trial_dim(&t, "n");
    dnk_value *x = trial_input(&t, "x", "F32[n]");
    trial_output(&t, DNK_APPLY(t.graph, &dnk_op_non_zero, NULL, &((dnk_non_zero_attrs){{&n, 1}}), x));
    assert_fails(TRIAL_RUN(&t, "F32[3]"), DNK_INVALID_MODEL, "not a new symbol");
    trial_end(&t);
}

TEST(a_real_is_rounded_to_half_precision_once) {
    uint16_t half = 0;
    const dnk_tensor tensor = {.dtype = DNK_F16, .data = &half};
    dnk_store_real(&tensor, 0, 1 + 0x1p-11 + 0x1p-40); /* Just past a tie, by less than a float can show. */
    assert_int_equal(half, 0x3C01);
    dnk_store_real(&tensor, 0, -1e300);
    assert_int_equal(half, 0xFC00);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ops_give_the_same_results_folded_and_running),
        cmocka_unit_test(bad_nodes_are_refused_by_name),
        cmocka_unit_test(sizes_that_clash_fail_at_load_or_else_in_the_run),
        cmocka_unit_test(split_checks_its_sizes_in_each_run),
        cmocka_unit_test(a_slice_follows_a_start_that_is_an_input_R35),
        cmocka_unit_test(sizes_after_non_zero_follow_the_data),
        cmocka_unit_test(non_zero_cannot_set_a_symbol_that_is_in_use),
        cmocka_unit_test(a_real_is_rounded_to_half_precision_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
