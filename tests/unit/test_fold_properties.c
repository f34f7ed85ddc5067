/* Random chains of shape-computing ops are built twice: folded over symbols, and run by the reference kernels on one
 * choice of numbers. Every size and element that folding claims to know must evaluate to what the kernels gave. */
#include <inttypes.h>

#include "base/size.h"
#include "ops/element.h"
#include "ops/math.h"
#include "ops/movement.h"
#include "passes/fold.h"
#include "support/check.h"
#include "support/numbers.h"
#include "support/trial.h"

enum { CHAINS = 600, STEPS = 40, POOL = 64, MOST_INPUTS = 5, MOST_SYMBOLS = 16 };

typedef struct twin {
    dnk_value *folded;
    dnk_value *actual; /* A constant. */
} twin;

typedef struct chain {
    trial t;
    dnk_random random;
    uint64_t seed;
    int64_t symbols[MOST_SYMBOLS];
    twin pool[POOL];
    size_t count;
} chain;

typedef struct recipe {
    const dnk_op *op;
    /* A letter for each input. x: any value; s: one of the same type as the last x; b: a bool; e: one I64 element;
     * i: the number 0 or -1; d: a step. */
    const char *inputs;
    const void *attrs;
} recipe;

static const recipe recipes[] = {
    {&dnk_op_add, "xs", NULL},
    {&dnk_op_sub, "xs", NULL},
    {&dnk_op_mul, "xs", NULL},
    {&dnk_op_div, "xs", NULL},
    {&dnk_op_mod, "xs", NULL},
    {&dnk_op_mod, "xs", &(const dnk_mod_attrs){1}},
    {&dnk_op_neg, "x", NULL},
    {&dnk_op_abs, "x", NULL},
    {&dnk_op_min, "xss", NULL},
    {&dnk_op_max, "xs", NULL},
    {&dnk_op_clip, "eee", NULL},
    {&dnk_op_equal, "xs", NULL},
    {&dnk_op_less, "xs", NULL},
    {&dnk_op_less_or_equal, "xs", NULL},
    {&dnk_op_greater, "xs", NULL},
    {&dnk_op_greater_or_equal, "xs", NULL},
    {&dnk_op_and, "bb", NULL},
    {&dnk_op_or, "bb", NULL},
    {&dnk_op_xor, "bb", NULL},
    {&dnk_op_not, "b", NULL},
    {&dnk_op_where, "bxs", NULL},
    {&dnk_op_cast, "x", &(const dnk_cast_attrs){DNK_I64}},
    {&dnk_op_cast, "x", &(const dnk_cast_attrs){DNK_I32}},
    {&dnk_op_cast, "x", &(const dnk_cast_attrs){DNK_I8}},
    {&dnk_op_cast, "x", &(const dnk_cast_attrs){DNK_U8}},
    {&dnk_op_cast, "x", &(const dnk_cast_attrs){DNK_U64}},
    {&dnk_op_cast, "x", &(const dnk_cast_attrs){DNK_BOOL}},
    {&dnk_op_reduce_sum, "x", NULL},
    {&dnk_op_reduce_prod, "xi", NULL},
    {&dnk_op_reduce_min, "xi", NULL},
    {&dnk_op_reduce_max, "x", NULL},
    {&dnk_op_concat, "xs", NULL},
    {&dnk_op_gather, "xi", NULL},
    {&dnk_op_slice, "xeeid", NULL},
    {&dnk_op_slice, "xdeid", NULL},
    {&dnk_op_slice, "xddid", NULL},
    {&dnk_op_range, "eed", NULL},
    {&dnk_op_expand, "xe", NULL},
    {&dnk_op_tile, "xe", NULL},
    {&dnk_op_transpose, "x", NULL},
    {&dnk_op_shape, "x", NULL},
    {&dnk_op_size, "x", NULL},
};

static size_t below(chain *c, size_t count) {
    return dnk_random_next(&c->random) % count;
}

/* Mostly small, and sometimes at an end of the range. */
static int64_t number_in(chain *c, dnk_range range) {
    if (below(c, 8) == 0) return below(c, 2) ? range.low + (int64_t)below(c, 2) : range.high - (int64_t)below(c, 2);
    const int64_t small = random_between(&c->random, -7, 7);
    if (small > range.high) return range.high - (int64_t)below(c, 8);
    return small < range.low ? range.low + (int64_t)below(c, 8) : small;
}

static twin fixed(chain *c, int64_t number) {
    dnk_value *value = dnk_int_vector(c->t.graph, &number, 1);
    return (twin){value, value};
}

static void add_symbol(chain *c, dnk_range declared, dnk_range drawn) {
    dnk_graph *graph = c->t.graph;
    const int64_t number = c->symbols[dnk_symbol_count(graph->dims)] = number_in(c, drawn);
    const dnk_dim *symbol = dnk_dim_symbol(graph->dims, dnk_str_of("s"), declared);
    c->pool[c->count++] = (twin){dnk_dim_vector(graph, &symbol, 1), fixed(c, number).actual};
}

static twin pick(chain *c, char letter, dnk_dtype last) {
    if (letter == 'i') return fixed(c, -(int64_t)below(c, 2));
    if (letter == 'd') return fixed(c, number_in(c, dnk_dtype_range(DNK_I64)));
    dnk_dtype wanted = letter == 'b' ? DNK_BOOL : DNK_I64;
    if (letter == 's') wanted = last;
    for (size_t tries = 0; tries < POOL; tries++) {
        const twin choice = c->pool[below(c, c->count)];
        const dnk_type *type = &choice.folded->type;
        size_t count = 0;
        if (letter == 'e' && (!dnk_type_is_small(type, 1, &count) || count != 1)) continue;
        if (letter == 'x' || type->dtype == wanted) return choice;
    }
    return c->pool[0];
}

/* The kernel's result, or NULL if the node is invalid or the result large. Uses a graph of its own, as errors stick. */
static dnk_value *run_kernel(chain *c, const recipe *r, const twin *inputs, size_t count) {
    trial plain = trial_begin();
    dnk_value *values[MOST_INPUTS] = {0};
    dnk_tensor tensors[MOST_INPUTS + 1];
    const dnk_tensor *list[MOST_INPUTS + 1];
    for (size_t i = 0; i <= count; i++) list[i] = &tensors[i];
    for (size_t i = 0; i < count; i++) {
        require(dnk_value_tensor(inputs[i].actual, &tensors[i]));
        values[i] = dnk_graph_constant(plain.graph, NULL, &tensors[i]);
    }
    const dnk_node *node = dnk_graph_node(plain.graph, r->op, NULL, values, count, r->attrs, 1);
    dnk_value *result = NULL;
    size_t size = 0;
    if (node && dnk_type_is_small(&node->outputs[0]->type, DNK_MAX_ELEMENTS, &size)) {
        require(dnk_value_tensor(node->outputs[0], &tensors[count]));
        tensors[count].data = dnk_graph_alloc(c->t.graph, size, sizeof(int64_t));
        const dnk_call call = {node->attrs, list, count, list + count, .output_count = 1};
        if (r->op->reference(&call, NULL) == DNK_OK) result = dnk_graph_constant(c->t.graph, NULL, &tensors[count]);
    }
    trial_end(&plain);
    return result;
}

static void check_dim(const chain *c, const recipe *r, const dnk_dim *dim, int64_t expected) {
    int64_t actual = 0;
    const bool evaluates = dnk_dim_evaluate(dim, c->symbols, &actual);
    if (evaluates && actual == expected) return;
    fail_msg("seed %" PRIu64 ", %s: %s is %" PRId64 "%s, but the kernel gives %" PRId64, c->seed, r->op->name,
             dnk_dim_show(c->t.graph->dims, dim).text, actual, evaluates ? "" : " (overflow)", expected);
}

/* Returns whether the result has a size or an element that is an expression in symbols. */
static bool step(chain *c, const recipe *r) {
    twin inputs[MOST_INPUTS] = {0};
    dnk_value *folded[MOST_INPUTS] = {0};
    const size_t count = strlen(r->inputs);
    for (size_t i = 0; i < count; i++) {
        inputs[i] = pick(c, r->inputs[i], i ? inputs[i - 1].actual->type.dtype : DNK_I64);
        folded[i] = inputs[i].folded;
    }
    twin y = {.actual = run_kernel(c, r, inputs, count)};
    if (y.actual) y.folded = dnk_fold(c->t.graph, r->op, NULL, folded, count, r->attrs);
    if (!y.folded) return false;

    dnk_tensor tensor;
    require(dnk_value_tensor(y.actual, &tensor) && y.folded->type.rank == tensor.rank);
    assert_int_equal(y.folded->type.dtype, tensor.dtype);
    for (size_t axis = 0; axis < tensor.rank; axis++) {
        check_dim(c, r, y.folded->type.dims[axis], (int64_t)tensor.dims[axis]);
    }
    for (size_t i = 0; y.folded->elements && i < dnk_tensor_count(&tensor); i++) {
        check_dim(c, r, y.folded->elements[i], dnk_load_int(&tensor, i));
    }
    const bool sized = !dnk_value_tensor(y.folded, &tensor);
    if (y.folded->elements || sized) c->pool[c->count++] = y;
    return sized || (y.folded->elements && !y.folded->data);
}

static void begin(chain *c, uint64_t seed) {
    *c = (chain){.t = trial_begin(), .random = {seed}, .seed = seed};
    add_symbol(c, (dnk_range){0, INT64_MAX}, (dnk_range){0, 1 << 20});
    add_symbol(c, (dnk_range){1, INT64_MAX}, (dnk_range){1, 1 << 20});
    const dnk_range ranges[] = {
        {1, 100}, {-100, -1}, {0, 200}, {-128, 127}, {INT32_MIN, INT32_MAX}, {INT64_MIN, INT64_MAX}};
    for (size_t i = 0; i < DNK_COUNT_OF(ranges); i++) add_symbol(c, ranges[i], ranges[i]);
    for (size_t i = 0; i < 3; i++) c->pool[c->count++] = pick(c, 'd', DNK_I64);
    dnk_value *vector = trial_constant(&c->t, "I64[5] 3 -1 0 7 2");
    c->pool[c->count++] = (twin){vector, vector};
}

TEST(folded_chains_evaluate_like_the_kernels) {
    size_t symbolic[DNK_COUNT_OF(recipes)] = {0};
    for (uint64_t seed = 0; seed < CHAINS; seed++) {
        chain c;
        begin(&c, seed);
        for (size_t i = 0; i < STEPS && dnk_graph_status(c.t.graph, NULL) == DNK_OK; i++) {
            const size_t which = below(&c, DNK_COUNT_OF(recipes));
            symbolic[which] += step(&c, &recipes[which]);
        }
        /* A graph that the kernels run may be beyond folding, but is never called wrong. */
        if (dnk_graph_status(c.t.graph, &test_error) == DNK_INVALID_MODEL) {
            fail_msg("seed %" PRIu64 ": %s", seed, test_error.message);
        }
        trial_end(&c.t);
    }
    /* Giving up is always sound, so each rule must also be seen to answer. */
    for (size_t i = 0; i < DNK_COUNT_OF(recipes); i++) {
        if (symbolic[i] < CHAINS / 200) fail_msg("%s gave only %zu expressions", recipes[i].op->name, symbolic[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folded_chains_evaluate_like_the_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
