/* Folding: the idioms of exporters leave nothing behind, and what cannot be proven stays a node. */
#include "base/size.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "passes/fold.h"
#include "support/check.h"
#include "support/trial.h"

/* These use the test's `t`. */
#define OP(op, ...) DNK_FOLD(t.graph, &dnk_op_##op, NULL, NULL, __VA_ARGS__)
#define CAST(to, x) DNK_FOLD(t.graph, &dnk_op_cast, NULL, &(dnk_cast_attrs){to}, x)
#define FIXED(text) trial_constant(&t, text)
#define SIZE(x, axis) OP(gather, OP(shape, x), dnk_int_scalar(t.graph, axis))
#define VECTOR(x) dnk_unsqueeze(t.graph, NULL, x, FIXED("I64[1] 0"))
#define assert_shows(value, text) assert_string_equal(trial_show(&t, value), text)

TEST(a_computed_shape_leaves_one_dims_node) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[m, n, 576]");
    dnk_value *shape = OP(concat, VECTOR(SIZE(x, 0)), VECTOR(SIZE(x, -2)), FIXED("I64[2] -1 64"));
    assert_shows(shape, "I64[4] m; n; -1; 64");
    assert_shows(trial_output(&t, OP(reshape, x, shape)), "F32[m, n, 9, 64]");
    assert_string_equal(trial_ops(&t), "Dims Reshape");
    trial_end(&t);
}

TEST(pytorchs_expand_folds_to_its_shape) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[m, 1, n]");
    dnk_value *shape = OP(concat, VECTOR(SIZE(x, 0)), FIXED("I64[2] 3 -1"));
    dnk_value *ones = OP(expand, FIXED("I64[] 1"), OP(shape, shape));
    shape = OP(where, OP(equal, shape, OP(mul, ones, FIXED("I64[] -1"))), ones, shape);
    assert_shows(shape, "I64[3] m; 3; 1");
    assert_shows(trial_output(&t, OP(expand, x, shape)), "F32[m, 3, n]");
    assert_string_equal(trial_ops(&t), "Dims Expand");
    trial_end(&t);
}

TEST(ops_that_change_nothing_give_their_input) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[n, m + n]");
    dnk_value *axis = FIXED("I64[1] 1");
    assert_ptr_equal(OP(slice, x, FIXED("I64[1] 0"), FIXED("I64[1] 9223372036854775807"), axis), x);
    assert_ptr_equal(OP(slice, x, FIXED("I64[1] 0"), VECTOR(SIZE(x, 1)), axis), x);
    assert_ptr_equal(OP(expand, x, OP(shape, x)), x);
    assert_ptr_equal(OP(tile, x, FIXED("I64[2] 1 1")), x);
    assert_ptr_equal(OP(concat, trial_input(&t, "none", "F32[0, m + n]"), x), x);
    assert_ptr_equal(CAST(DNK_F32, x), x);
    assert_ptr_equal(dnk_transpose(t.graph, NULL, x, (int64_t[]){0, 1}), x);
    assert_ptr_equal(dnk_squeeze(t.graph, NULL, dnk_unsqueeze(t.graph, NULL, x, axis), axis), x);
    assert_ptr_equal(dnk_reshape_to(t.graph, dnk_flatten(t.graph, NULL, x, 0), 2, x->type.dims), x);
    assert_string_equal(trial_ops(&t), "");
    trial_end(&t);
}

TEST(ops_that_keep_the_type_may_still_change_the_data) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[n, n]");
    dnk_value *minus_one = FIXED("I64[1] -1");
    dnk_value *flipped = OP(slice, x, minus_one, FIXED("I64[1] -9223372036854775807"), minus_one, minus_one);
    assert_shows(flipped, "F32[n, n]");
    dnk_value *y = trial_output(&t, OP(transpose, flipped));
    assert_ok(TRIAL_RUN(&t, "F32[2, 2]"));
    assert_shows(y, "F32[2, 2] 1 3 0 2");
    trial_end(&t);
}

TEST(slices_of_slices_keep_a_short_size) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[m]");
    for (size_t i = 0; i < 20; i++) x = OP(slice, x, FIXED("I64[1] 1"), FIXED("I64[1] -1"));
    trial_output(&t, x);
    assert_ok(TRIAL_RUN(&t, "F32[42]"));
    assert_shows(x, "F32[2] 20 21");
    assert_ok(TRIAL_RUN(&t, "F32[7]"));
    assert_shows(x, "F32[0]");
    trial_end(&t);
}

TEST(a_reshape_that_may_not_fit_keeps_its_check) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[n]");
    trial_output(&t, dnk_reshape_to(t.graph, OP(reshape, x, FIXED("I64[2] -1 2")), 1, x->type.dims));
    assert_ok(dnk_pass_reshapes(t.graph, &test_error));
    assert_ok(TRIAL_RUN(&t, "F32[4]"));
    assert_fails(TRIAL_RUN(&t, "F32[5]"), DNK_INVALID_ARGUMENT, "differ: 5 and 4");
    trial_end(&t);
}

TEST(the_pass_cancels_reshapes_that_a_rewrite_brings_together) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[n, 4]");
    dnk_value *flat = dnk_flatten(t.graph, NULL, x, 0);
    dnk_value *between = OP(neg, flat);
    trial_output(&t, OP(abs, dnk_reshape_to(t.graph, between, 2, x->type.dims)));
    dnk_graph_replace(t.graph, between, flat);
    assert_string_equal(trial_ops(&t), "Dims Reshape Dims Reshape Abs");
    assert_ok(dnk_pass_reshapes(t.graph, &test_error));
    assert_string_equal(trial_ops(&t), "Abs");
    trial_end(&t);
}

TEST(a_large_weight_is_never_copied) {
    trial t = trial_begin();
    dnk_value *weight = FIXED("F16[300, 300]");
    require(weight);
    const dnk_value *view = OP(reshape, weight, FIXED("I64[1] -1"));
    require(view);
    assert_ptr_equal(view->data, weight->data);
    assert_shows(OP(slice, weight, FIXED("I64[2] 1 0"), FIXED("I64[2] 2 2")), "F16[1, 2] 300 301");
    trial_output(&t, OP(transpose, weight));
    trial_output(&t, CAST(DNK_F32, weight));
    trial_output(&t, OP(expand, FIXED("F32[] 1"), FIXED("I64[2] 1000000 1000000")));
    assert_string_equal(trial_ops(&t), "Transpose Cast Expand");
    trial_end(&t);
}

TEST(floats_from_fixed_sizes_are_constants) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[n, 64]");
    assert_shows(OP(div, FIXED("F32[] 1"), OP(sqrt, CAST(DNK_F32, SIZE(x, -1)))), "F32[] 0.125");
    dnk_value *y = trial_output(&t, OP(range, FIXED("F32[] 0"), CAST(DNK_F32, SIZE(x, 0)), FIXED("F32[] 1")));
    assert_shows(y, "F32[n]");
    assert_ok(TRIAL_RUN(&t, "F32[3, 64]"));
    assert_shows(y, "F32[3] 0 1 2");
    trial_end(&t);
}

TEST(a_mask_of_ones_sums_to_its_length) {
    trial t = trial_begin();
    dnk_value *mask = OP(expand, FIXED("I64[] 1"), OP(shape, trial_input(&t, "x", "F32[1, m + n]")));
    assert_shows(OP(sub, OP(reduce_sum, mask, FIXED("I64[1] 1")), FIXED("I64[] 1")), "I64[1, 1] n + m - 1");
    trial_end(&t);
}

TEST(what_may_wrap_around_stays_a_node) {
    trial t = trial_begin();
    dnk_value *size = SIZE(trial_input(&t, "x", "BOOL[n, 0]"), 0);
    dnk_value *narrow = trial_output(&t, CAST(DNK_I8, size));
    dnk_value *next = trial_output(&t, OP(add, trial_input(&t, "i", "I64[]"), FIXED("I64[] 1")));
    dnk_value *huge = trial_output(&t, OP(less, OP(mul, size, FIXED("I64[] 4611686018427387904")), FIXED("I64[] 0")));
    assert_ok(TRIAL_RUN(&t, "BOOL[130, 0]", "I64[] 9223372036854775807"));
    assert_shows(narrow, "I8[] -126");
    assert_shows(next, "I64[] -9223372036854775808");
    assert_shows(huge, "BOOL[] 1");
    trial_end(&t);
}

TEST(an_expression_past_its_limits_stays_a_node) {
    trial t = trial_begin();
    dnk_value *bit = CAST(DNK_I64, trial_input(&t, "bit", "BOOL[]"));
    dnk_value *power = bit;
    for (size_t i = 0; i < DNK_MAX_DIM_DEGREE; i++) power = OP(mul, power, bit);
    trial_output(&t, power);
    assert_string_equal(trial_ops(&t), "Dims Dims Mul");
    trial_end(&t);
}

TEST(two_symbolic_sizes_broadcast_whichever_is_one) {
    trial t = trial_begin();
    dnk_value *a = trial_input(&t, "a", "F32[n]");
    dnk_value *y = trial_output(&t, OP(add, a, trial_input(&t, "b", "F32[m]")));
    const char *const runs[][3] = {{"F32[1] 5", "F32[2]", "F32[2] 5 6"},
                                   {"F32[2]", "F32[1] 5", "F32[2] 5 6"},
                                   {"F32[2]", "F32[2]", "F32[2] 0 2"},
                                   {"F32[1]", "F32[0]", "F32[0]"}};
    for (size_t i = 0; i < DNK_COUNT_OF(runs); i++) {
        assert_ok(trial_run(&t, runs[i]));
        assert_shows(y, runs[i][2]);
    }
    assert_fails(TRIAL_RUN(&t, "F32[2]", "F32[3]"), DNK_INVALID_ARGUMENT, "2 and 3 do not broadcast");
    assert_fails(TRIAL_RUN(&t, "F32[2]", "F32[0]"), DNK_INVALID_ARGUMENT, "2 and 0 do not broadcast");

    a = trial_input(&t, "c", "F32[n + 1]");
    assert_null(OP(add, a, trial_input(&t, "d", "F32[n + 2]")));
    assert_fails(dnk_graph_status(t.graph, &test_error), DNK_INVALID_MODEL, "n + 1 and n + 2 do not broadcast");
    trial_end(&t);
}

static void check_causal_mask(const char *fresh_type, const char *past_type, bool vector_limit, const char *type) {
    trial t = trial_begin();
    dnk_value *fresh = SIZE(trial_input(&t, "ids", fresh_type), 1);
    dnk_value *past = SIZE(trial_input(&t, "past", past_type), 1);
    dnk_value *total = OP(add, past, fresh);
    dnk_value *limit = vector_limit ? VECTOR(total) : total;
    dnk_value *one = FIXED("I64[] 1");
    dnk_value *queries = dnk_unsqueeze(t.graph, NULL, OP(range, past, limit, one), FIXED("I64[1] 1"));
    dnk_value *allowed = OP(less_or_equal, OP(range, FIXED("I64[] 0"), limit, one), queries);
    dnk_value *shape = OP(concat, VECTOR(fresh), VECTOR(total));
    dnk_value *mask = OP(where, allowed, FIXED("F32[] 0"), OP(expand, FIXED("F32[] -9"), shape));
    mask = trial_output(&t, OP(expand, mask, OP(concat, FIXED("I64[1] 1"), shape)));
    require(mask);
    assert_int_equal(mask->data != NULL, !strchr(fresh_type, 'n'));
    assert_shows(mask, type);
    assert_ok(TRIAL_RUN(&t, "F32[1, 3]", "F32[1, 2]"));
    assert_shows(mask, "F32[1, 3, 5] 0 0 0 -9 -9 0 0 0 0 -9 0 0 0 0 0");
    trial_end(&t);
}

TEST(a_causal_mask_is_followed_through_its_shapes_R39) {
    for (int vector_limit = 0; vector_limit < 2; vector_limit++) {
        check_causal_mask("F32[1, n]", "F32[1, m]", vector_limit, "F32[1, n, n + m]");
        check_causal_mask("F32[1, 3]", "F32[1, 2]", vector_limit, "F32[1, 3, 5] 0 0 0 -9 -9 0 0 0 0 -9 0 0 0 0 0");
    }
}

TEST(squeeze_does_not_guess_which_axes_are_one) {
    trial t = trial_begin();
    assert_shows(dnk_squeeze(t.graph, NULL, trial_input(&t, "x", "F32[1, n + 1, 1]"), NULL), "F32[n + 1]");
    assert_null(dnk_squeeze(t.graph, "it", trial_input(&t, "y", "F32[1, n]"), NULL));
    assert_fails(dnk_graph_status(t.graph, &test_error), DNK_UNSUPPORTED, "Squeeze node 'it'");
    assert_true(t.graph->needs_constant);
    trial_end(&t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_computed_shape_leaves_one_dims_node),
        cmocka_unit_test(pytorchs_expand_folds_to_its_shape),
        cmocka_unit_test(ops_that_change_nothing_give_their_input),
        cmocka_unit_test(ops_that_keep_the_type_may_still_change_the_data),
        cmocka_unit_test(slices_of_slices_keep_a_short_size),
        cmocka_unit_test(a_reshape_that_may_not_fit_keeps_its_check),
        cmocka_unit_test(the_pass_cancels_reshapes_that_a_rewrite_brings_together),
        cmocka_unit_test(a_large_weight_is_never_copied),
        cmocka_unit_test(floats_from_fixed_sizes_are_constants),
        cmocka_unit_test(a_mask_of_ones_sums_to_its_length),
        cmocka_unit_test(what_may_wrap_around_stays_a_node),
        cmocka_unit_test(an_expression_past_its_limits_stays_a_node),
        cmocka_unit_test(two_symbolic_sizes_broadcast_whichever_is_one),
        cmocka_unit_test(a_causal_mask_is_followed_through_its_shapes_R39),
        cmocka_unit_test(squeeze_does_not_guess_which_axes_are_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
