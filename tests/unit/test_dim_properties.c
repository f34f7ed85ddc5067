/* Seeded random expressions. Each is built twice: as a dimension, and as plain arithmetic at some points. */
#include "base/random.h"
#include "base/size.h"
#include "graph/dim.h"
#include "support/check.h"

enum { SYMBOLS = 3, POINTS = 24, EXPRESSIONS = 24, TRIALS = 1500 };
enum { ADD, SUB, MUL, DIV, MIN, MAX, OPERATIONS };

typedef struct expression {
    const dnk_dim *dim;
    int64_t values[POINTS];
} expression;

typedef struct trial {
    dnk_random random;
    bool extreme; /* Numbers near the ends of 64 bits take part. */
    dnk_dims *dims;
    dnk_range box[SYMBOLS]; /* Just holds the points. */
    int64_t points[POINTS][SYMBOLS];
    expression pool[EXPRESSIONS];
    size_t count;
} trial;

static size_t below(trial *t, size_t limit) {
    return (size_t)(dnk_random_next(&t->random) % limit);
}

static int64_t pick_number(trial *t) {
    static const int64_t edges[] = {INT64_MIN, INT64_MIN + 1, INT64_MIN / 2, INT64_MAX / 2, INT64_MAX - 1, INT64_MAX};
    return t->extreme && below(t, 3) == 0 ? edges[below(t, DNK_COUNT_OF(edges))] : (int64_t)below(t, 17) - 6;
}

static void add_symbol(trial *t, size_t symbol) {
    static const dnk_range ranges[] = {{1, INT64_MAX}, {0, INT64_MAX}, {INT64_MIN, INT64_MAX}, {1, 8},        {0, 1},
                                       {-5, 5},        {3, 3},         {INT64_MIN, -1},        {2, INT64_MAX}};
    const dnk_range range = ranges[below(t, DNK_COUNT_OF(ranges))];
    expression *made = &t->pool[t->count++];
    made->dim = dnk_dim_symbol(t->dims, dnk_str_of(symbol == 0 ? "n" : "n + 1"), range);
    dnk_range *box = &t->box[symbol];
    for (size_t p = 0; p < POINTS; p++) {
        int64_t value = pick_number(t);
        value = value < range.low ? range.low : value > range.high ? range.high : value;
        made->values[p] = t->points[p][symbol] = value;
        if (p == 0 || value < box->low) box->low = value;
        if (p == 0 || value > box->high) box->high = value;
    }
}

/* False on overflow. */
static bool compute(size_t operation, int64_t a, int64_t b, int64_t *out) {
    switch (operation) {
    case ADD: return !__builtin_add_overflow(a, b, out);
    case SUB: return !__builtin_sub_overflow(a, b, out);
    case MUL: return !__builtin_mul_overflow(a, b, out);
    case MIN: *out = a < b ? a : b; return true;
    case MAX: *out = a < b ? b : a; return true;
    default:
        if (b == -1) return !__builtin_sub_overflow(0, a, out);
        *out = b == 0 ? 0 : a / b;
        if (b != 0 && (b > 0 ? *out * b > a : *out * b < a)) --*out;
        return true;
    }
}

/* False if the table reached a limit, which only arithmetic may cause. */
static bool add_operation(trial *t) {
    static const dnk_dim *(*const operations[])(dnk_dims *, const dnk_dim *, const dnk_dim *) = {
        dnk_dim_add, dnk_dim_sub, dnk_dim_mul, dnk_dim_div, dnk_dim_min, dnk_dim_max};
    const size_t operation = below(t, OPERATIONS);
    const expression *a = &t->pool[t->count - 1 - below(t, dnk_min(t->count, 6))];
    const expression *b = &t->pool[below(t, t->count)];
    expression *made = &t->pool[t->count];
    for (size_t p = 0; p < POINTS; p++) {
        if (!compute(operation, a->values[p], b->values[p], &made->values[p])) return true;
    }
    made->dim = operations[operation](t->dims, a->dim, b->dim);
    if (dnk_dims_status(t->dims, NULL) != DNK_OK) {
        assert_true(operation < MIN);
        return false;
    }
    t->count++;
    return true;
}

static bool begin_trial(trial *t, uint64_t seed) {
    *t = (trial){.random = {seed}, .extreme = seed % 4 == 0, .dims = dnk_dims_create()};
    require(t->dims);
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++) add_symbol(t, symbol);
    for (int i = 0; i < 3; i++) {
        expression *made = &t->pool[t->count++];
        const int64_t value = pick_number(t);
        made->dim = dnk_dim_constant(t->dims, value);
        for (size_t p = 0; p < POINTS; p++) made->values[p] = value;
    }
    while (t->count < EXPRESSIONS) {
        if (!add_operation(t)) return false;
    }
    return true;
}

static void for_each_expression(void (*check)(trial *, const expression *)) {
    size_t finished = 0;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        trial t;
        if (begin_trial(&t, seed)) {
            for (size_t i = 0; i < t.count; i++) check(&t, &t.pool[i]);
            assert_ok(dnk_dims_status(t.dims, &test_error));
            finished++;
        }
        dnk_dims_destroy(t.dims);
    }
    assert_true(finished > TRIALS * 9 / 10);
}

static void check_values(trial *t, const expression *e) {
    for (size_t p = 0; p < POINTS; p++) {
        int64_t value = 0;
        /* Multiplying out can overflow where the original did not, but only with extreme numbers. */
        const bool right = dnk_dim_evaluate(e->dim, t->points[p], &value) ? value == e->values[p] : t->extreme;
        if (!right) fail_msg("%s has the wrong value", dnk_dim_show(t->dims, e->dim).text);
    }
}

static void check_ranges(trial *t, const expression *e) {
    const dnk_range ranges[] = {dnk_dim_range(e->dim), dnk_dim_bound(e->dim, t->box)};
    for (size_t i = 0; i < DNK_COUNT_OF(ranges); i++) {
        for (size_t p = 0; p < POINTS; p++) {
            assert_true(ranges[i].low <= e->values[p] && e->values[p] <= ranges[i].high);
        }
    }
}

static void check_order(trial *t, const expression *e) {
    for (const expression *other = t->pool; other < t->pool + t->count; other++) {
        bool refuted = false;
        for (size_t p = 0; p < POINTS; p++) refuted = refuted || e->values[p] > other->values[p];
        if (refuted && dnk_dim_at_most(t->dims, e->dim, other->dim)) {
            fail_msg("%s <= %s", dnk_dim_show(t->dims, e->dim).text, dnk_dim_show(t->dims, other->dim).text);
        }
    }
}

static void assert_prints_as_parsed(dnk_dims *dims, const dnk_buffer *text, const dnk_dim **out) {
    dnk_buffer again = {0};
    assert_ok(dnk_dim_parse(dims, dnk_buffer_str(text), out, &test_error));
    dnk_dim_print(dims, *out, &again);
    assert_string_equal(again.data, text->data);
    dnk_buffer_free(&again);
}

/* A table with another history must give the same text, as when a stored graph is loaded. */
static void check_text(trial *t, const expression *e) {
    dnk_dims *fresh = dnk_dims_create();
    require(fresh);
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++) {
        dnk_dim_symbol(fresh, dnk_str_of(dnk_symbol_name(t->dims, symbol)), dnk_symbol_range(t->dims, symbol));
    }
    dnk_buffer text = {0};
    const dnk_dim *parsed = NULL;
    dnk_dim_print(t->dims, e->dim, &text);
    assert_prints_as_parsed(fresh, &text, &parsed);
    assert_prints_as_parsed(t->dims, &text, &parsed);
    assert_ptr_equal(parsed, e->dim);
    dnk_buffer_free(&text);
    dnk_dims_destroy(fresh);
}

TEST(simplified_expressions_evaluate_like_the_originals) {
    for_each_expression(check_values);
}

TEST(ranges_and_bounds_contain_the_values) {
    for_each_expression(check_ranges);
}

TEST(no_false_order_is_proven) {
    for_each_expression(check_order);
}

TEST(text_gives_back_the_same_expression) {
    for_each_expression(check_text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplified_expressions_evaluate_like_the_originals),
        cmocka_unit_test(ranges_and_bounds_contain_the_values),
        cmocka_unit_test(no_false_order_is_proven),
        cmocka_unit_test(text_gives_back_the_same_expression),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
