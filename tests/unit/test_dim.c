/* Dimensions, by example. test_dim_properties.c has the random expressions. */
#include "base/size.h"
#include "graph/dim.h"
#include "support/check.h"

static const dnk_range any = {INT64_MIN, INT64_MAX};

static dnk_dims *create_table(void) {
    static const struct {
        const char *name;
        dnk_range range;
    } symbols[] = {
        {"batch", {1, INT64_MAX}},     {"past", {0, INT64_MAX}},          {"new", {1, INT64_MAX}},
        {"total", {1, 4096}},          {"start", {INT64_MIN, INT64_MAX}}, {"a", {INT64_MIN, INT64_MAX}},
        {"b", {INT64_MIN, INT64_MAX}}, {"c", {INT64_MIN, INT64_MAX}},
    };
    dnk_dims *dims = dnk_dims_create();
    require(dims);
    for (size_t i = 0; i < DNK_COUNT_OF(symbols); i++) {
        dnk_dim_symbol(dims, dnk_str_of(symbols[i].name), symbols[i].range);
    }
    return dims;
}

static const dnk_dim *parse(dnk_dims *dims, const char *text) {
    const dnk_dim *dim = NULL;
    assert_ok(dnk_dim_parse(dims, dnk_str_of(text), &dim, &test_error));
    return dim;
}

static void assert_refused(const char *text, dnk_status status, const char *words) {
    dnk_dims *dims = create_table();
    const dnk_dim *dim = NULL;
    assert_fails(dnk_dim_parse(dims, dnk_str_of(text), &dim, &test_error), status, words);
    assert_null(dim);
    dnk_dims_destroy(dims);
}

TEST(expressions_reach_their_canonical_form) {
    static const char *const cases[][2] = {
        {"(total - new) + new", "total"},
        {"new + past", "past + new"},
        {"(a + b)*(a - b)", "a*a - b*b"},
        {"-start + 100", "100 - start"},
        {"(batch*new*576)//(batch*new*9)", "64"},
        {"(batch*new*576)//(batch*128)", "(9*new)//2"},
        {"(batch*new*576)//(batch*total)", "(576*new)//total"},
        {"(past + new)*64//(past + new)", "64"},
        {"batch*(past + new)*192//(batch*(past + new)*3)", "64"},
        {"(new*new + 2*new*past + past*past)//(past + new)", "past + new"},
        {"((new + 3)*a + 2)//(new + 3)", "a"},
        {"64*past//past", "64*min(past, 1)"},
        {"64*a//a", "(64*a)//a"},
        {"(64*a + 3)//64", "a"},
        {"(64*a - 3)//64", "a - 1"},
        {"(6*a + 3)//4", "(3*a + 1)//2"},
        {"a//4//8", "a//32"},
        {"(a//4 + 1)//8", "(a + 4)//32"},
        {"a//-2", "(-a)//2"},
        {"-(a//2)", "-(a//2)"},
        {"-7//2", "-4"},
        {"a//0", "0"},
        {"total//5000", "0"},
        {"min(past + new, past)", "past"},
        {"max(new, 1)", "new"},
        {"max(batch*new, new)", "batch*new"},
        {"min(new//2, new)", "new//2"},
        {"min(min(a, b), a)", "min(a, b)"},
        {"min(c, min(b, a))", "min(min(a, b), c)"},
        {"min(min(a, 5), min(b, 3))", "min(min(a, b), 3)"},
        {"max(a, min(a, b))", "a"},
        {"min(max(0, min(start, 100)), 100)", "max(min(start, 100), 0)"},
        {"min(64, past)//8 + new*2", "2*new + min(past, 64)//8"},
        {"min(a, 9223372036854775807)", "a"},
        {"min(past + new, 9223372036854775807)", "past + new"},
        {"max(a - 5, -9223372036854775808)", "a - 5"},
        {"min(a, -9223372036854775808)", "-9223372036854775808"},
        {"max(-9223372036854775808, 9223372036854775807)", "9223372036854775807"},
        {"max(a - 5, 9223372036854775806)", "max(a - 5, 9223372036854775806)"},
        {"max(total + -9223372036854775808, -1)", "-1"},
        {"a + b*-9223372036854775808", "a + -9223372036854775808*b"},
    };
    dnk_dims *dims = create_table();
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        const dnk_dim *dim = parse(dims, cases[i][0]);
        const dnk_dim_text shown = dnk_dim_show(dims, dim);
        assert_string_equal(shown.text, cases[i][1]);
        assert_ptr_equal(parse(dims, cases[i][1]), dim);
    }
    dnk_dims_destroy(dims);
}

TEST(order_is_proven_one_way_only) {
    static const char *const cases[][2] = {
        {"min(a, b)", "a"},
        {"a", "max(a, b)"},
        {"min(a, b)", "max(a, c)"},
        {"min(min(a, b), c)", "min(a, c)"},
        {"min(a, b) + 1", "min(a + 2, b + 1)"},
        {"past + 1", "past + new"},
        {"past + new", "batch*(past + new)"},
        {"8*(a//8)", "a"},
        {"a", "8*((a + 7)//8)"},
        {"a - 8*(a//8)", "7"},
        {"past//new", "past"},
        {"0", "new - min(new, max(start, 0))"},
        {"batch*min(new, 64)", "batch*new"},
        {"-9223372036854775808", "a + 1"},
        {"a - 2", "9223372036854775807"},
    };
    dnk_dims *dims = create_table();
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        const dnk_dim *less = parse(dims, cases[i][0]);
        const dnk_dim *more = parse(dims, cases[i][1]);
        if (!dnk_dim_at_most(dims, less, more) || dnk_dim_at_most(dims, more, less)) fail_msg("%s", cases[i][0]);
    }
    assert_ok(dnk_dims_status(dims, &test_error));
    dnk_dims_destroy(dims);
}

static void assert_range(dnk_range actual, int64_t low, int64_t high) {
    assert_int_equal(actual.low, low);
    assert_int_equal(actual.high, high);
}

TEST(ranges_are_tight_for_slices_and_sizes) {
    dnk_dims *dims = create_table();
    assert_range(dnk_dim_range(parse(dims, "100 - max(0, min(100, start))")), 0, 100);
    assert_range(dnk_dim_range(parse(dims, "1 - new")), INT64_MIN, 0);
    assert_range(dnk_dim_range(parse(dims, "total//new")), 0, 4096);
    const dnk_range box[] = {{1, 2}, {0, 100}, {1, 8}};
    assert_range(dnk_dim_bound(parse(dims, "batch*(past + new)//2"), box), 0, 108);
    dnk_dims_destroy(dims);
}

TEST(evaluation_reports_overflow) {
    dnk_dims *dims = create_table();
    const int64_t values[] = {2, INT64_MAX, 1, 1, 0, INT64_MIN, -1, 0};
    int64_t result = 0;
    assert_true(dnk_dim_evaluate(parse(dims, "past - new"), values, &result));
    assert_int_equal(result, INT64_MAX - 1);
    assert_false(dnk_dim_evaluate(parse(dims, "past + new"), values, &result));
    assert_false(dnk_dim_evaluate(parse(dims, "past*batch"), values, &result));
    assert_false(dnk_dim_evaluate(parse(dims, "a//b"), values, &result));
    dnk_dims_destroy(dims);
}

TEST(any_text_can_name_a_symbol) {
    static const char *const cases[][2] = {
        {"past_sequence_length + 1", "\"past_sequence_length + 1\""},
        {"onnx::Slice_3", "\"onnx::Slice_3\""},
        {"", "\"\""},
        {"12", "\"12\""},
        {"min", "min"},
        {"a\"b\\\n", "\"a\\\"b\\\\\\x0a\""},
        {"\xe9\x95\xbf\xff", "\"\xe9\x95\xbf\\xff\""},
        {"new_2", "new_2"},
        {"new", "new_3"},
        {"new", "new_4"},
    };
    dnk_dims *dims = create_table();
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        const dnk_dim *symbol = dnk_dim_symbol(dims, dnk_str_of(cases[i][0]), any);
        const dnk_dim_text shown = dnk_dim_show(dims, symbol);
        assert_string_equal(shown.text, cases[i][1]);
        assert_ptr_equal(parse(dims, shown.text), symbol);
    }
    dnk_dims_destroy(dims);
}

TEST(long_text_is_cut_between_characters) {
    dnk_dims *dims = create_table();
    dnk_buffer name = {0};
    for (int i = 0; i < 100; i++) dnk_buffer_printf(&name, "\xe9\x95\xbf");
    const dnk_dim_text shown = dnk_dim_show(dims, dnk_dim_symbol(dims, dnk_buffer_str(&name), any));
    assert_string_equal(shown.text + 1 + 3 * 50, "\xe9\x95\xbf...");
    dnk_buffer_free(&name);
    dnk_dims_destroy(dims);
}

TEST(bad_symbols_are_refused) {
    char name[DNK_MAX_SYMBOL_NAME + 1];
    memset(name, 'n', sizeof name);
    const struct {
        dnk_str name;
        dnk_range range;
        dnk_status status;
        const char *words;
    } cases[] = {
        {{"n", 1}, {1, 0}, DNK_INVALID_MODEL, "empty range"},
        {{"n\0m", 3}, any, DNK_INVALID_MODEL, "NUL"},
        {{name, DNK_MAX_SYMBOL_NAME + 1}, any, DNK_LIMIT_EXCEEDED, "bytes in a name"},
        {{name, DNK_MAX_SYMBOL_NAME}, any, DNK_LIMIT_EXCEEDED, "bytes in a name"}, /* Taken, so it needs a suffix. */
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        dnk_dims *dims = create_table();
        dnk_dim_symbol(dims, (dnk_str){name, DNK_MAX_SYMBOL_NAME}, any);
        assert_ok(dnk_dims_status(dims, &test_error));
        assert_non_null(dnk_dim_symbol(dims, cases[i].name, cases[i].range));
        assert_fails(dnk_dims_status(dims, &test_error), cases[i].status, cases[i].words);
        dnk_dims_destroy(dims);
    }
}

TEST(bad_text_is_refused) {
    static const char *const cases[][2] = {
        {"", "a number or a name at byte 0"},
        {"a +", "a number or a name at byte 3"},
        {"a b", "an operator at byte 2"},
        {"a / 2", "an operator"},
        {"(a", "closing bracket"},
        {"min(a)", "comma"},
        {"\"a", "closing quote"},
        {"\"a\\x4", "escape"},
        {"width", "unknown symbol 'width'"},
        {"9223372036854775808", "fits 64 bits"},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) assert_refused(cases[i][0], DNK_INVALID_MODEL, cases[i][1]);
    assert_refused("9223372036854775807 + 1", DNK_LIMIT_EXCEEDED, "overflows");
    assert_refused("-9223372036854775808//-1", DNK_LIMIT_EXCEEDED, "overflows");
    assert_refused("4294967296*a*4294967296", DNK_LIMIT_EXCEEDED, "overflows");
}

TEST(endless_text_is_refused) {
    static const char *const cases[][2] = {
        {"(", "levels of brackets"}, {"-", "levels of brackets"}, {"a+", "operands"}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        dnk_buffer text = {0};
        for (int repeat = 0; repeat < 100000; repeat++) dnk_buffer_printf(&text, "%s", cases[i][0]);
        assert_refused(text.data, DNK_LIMIT_EXCEEDED, cases[i][1]);
        dnk_buffer_free(&text);
    }
}

typedef const dnk_dim *operation(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b);

static const dnk_dim *nest(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    return dnk_dim_sub(dims, dnk_dim_constant(dims, -1), dnk_dim_div(dims, b, a));
}

static const dnk_dim *double_up(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    return dnk_dim_div(dims, dnk_dim_div(dims, a, b), a);
}

TEST(each_limit_admits_its_last_expression_and_no_more) {
    static const struct {
        operation *grow;
        size_t steps;
        const char *words;
    } cases[] = {
        {dnk_dim_add, DNK_MAX_DIM_TERMS - 1, "terms in one sum"},
        {dnk_dim_mul, DNK_MAX_DIM_DEGREE - 1, "factors in one product"},
        {dnk_dim_min, DNK_MAX_DIM_DEPTH, "levels of nesting"},
        {nest, DNK_MAX_DIM_DEPTH, "levels of nesting"},
        {double_up, 10, "parts in one expression"}, /* 4 * 2^steps - 3 parts. */
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        dnk_dims *dims = create_table();
        const dnk_dim *dim = parse(dims, "a");
        for (size_t step = 0; step < cases[i].steps; step++) {
            dim = cases[i].grow(dims, dim, dnk_dim_symbol(dims, dnk_str_of("x"), any));
        }
        dnk_buffer text = {0};
        dnk_dim_print(dims, dim, &text);
        assert_ptr_equal(parse(dims, text.data), dim);
        assert_non_null(cases[i].grow(dims, dim, dnk_dim_symbol(dims, dnk_str_of("x"), any)));
        assert_fails(dnk_dims_status(dims, &test_error), DNK_LIMIT_EXCEEDED, cases[i].words);
        dnk_buffer_free(&text);
        dnk_dims_destroy(dims);
    }
}

TEST(endless_simplification_is_refused) {
    dnk_dims *dims = create_table();
    const dnk_dim *sums[2];
    for (size_t side = 0; side < 2; side++) {
        sums[side] = dnk_dim_constant(dims, 0);
        for (int term = 0; term < 16; term++) {
            const dnk_dim *fresh = dnk_dim_symbol(dims, dnk_str_of("x"), any);
            sums[side] = dnk_dim_add(dims, sums[side], dnk_dim_max(dims, fresh, parse(dims, "a")));
        }
    }
    for (int i = 0; i < 100000; i++) dnk_dim_min(dims, sums[0], sums[1]);
    assert_fails(dnk_dims_status(dims, &test_error), DNK_LIMIT_EXCEEDED, "steps to simplify");
    dnk_dims_destroy(dims);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_reach_their_canonical_form),
        cmocka_unit_test(order_is_proven_one_way_only),
        cmocka_unit_test(ranges_are_tight_for_slices_and_sizes),
        cmocka_unit_test(evaluation_reports_overflow),
        cmocka_unit_test(any_text_can_name_a_symbol),
        cmocka_unit_test(long_text_is_cut_between_characters),
        cmocka_unit_test(bad_symbols_are_refused),
        cmocka_unit_test(bad_text_is_refused),
        cmocka_unit_test(endless_text_is_refused),
        cmocka_unit_test(each_limit_admits_its_last_expression_and_no_more),
        cmocka_unit_test(endless_simplification_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
