/* Norms, activations, gates and residuals are raised in each of their spellings, and near misses are not. */
#include <stdlib.h>

#include "base/size.h"
#include "ops/registry.h"
#include "support/check.h"
#include "support/numbers.h"
#include "support/row_raising.h"

enum { WIDTH = 12, HEADS = 3 };

/* Formulas are in postfix. A word is an op, a number or one of these:
 *
 *     x, y           computed rows
 *     v              a new constant vector, as wide as a row
 *     column         a constant [HEADS, 1]
 *     mean, sum      along the last axis; `across` is the mean along the one before
 *     keep, kept     remember the top value; push it again
 *     leak           the top value is also added to the result */
typedef struct machine {
    sketch *s;
    dnk_value *x, *y, *kept, *leaked;
    dnk_value *stack[8];
    size_t size;
} machine;

static dnk_value *pop(machine *m) {
    require(m->size > 0);
    return m->stack[--m->size];
}

static dnk_value *reduce(machine *m, const dnk_op *op, int64_t axis) {
    return DNK_FOLD(m->s->graph, op, "", NULL, pop(m), dnk_int_vector(m->s->graph, &axis, 1));
}

static dnk_value *evaluate(machine *m, dnk_str word) {
    dnk_graph *graph = m->s->graph;
    const dnk_op *op = dnk_op_find(word);
    if (op) {
        dnk_value *last = pop(m);
        return op->min_inputs == 2 ? DNK_FOLD(graph, op, "", NULL, pop(m), last) : DNK_FOLD(graph, op, "", NULL, last);
    }
    if (dnk_str_is(word, "x")) return m->x;
    if (dnk_str_is(word, "y")) return m->y;
    if (dnk_str_is(word, "v")) {
        return sketch_vector(m->s, (size_t)dnk_dim_range(m->x->type.dims[m->x->type.rank - 1]).high);
    }
    if (dnk_str_is(word, "column")) return dnk_flatten(graph, "", sketch_vector(m->s, HEADS), 1);
    if (dnk_str_is(word, "mean")) return reduce(m, &dnk_op_reduce_mean, -1);
    if (dnk_str_is(word, "across")) return reduce(m, &dnk_op_reduce_mean, -2);
    if (dnk_str_is(word, "sum")) return reduce(m, &dnk_op_reduce_sum, (int64_t)m->x->type.rank - 1);
    if (dnk_str_is(word, "keep")) return m->kept = pop(m);
    if (dnk_str_is(word, "kept")) return m->kept;
    if (dnk_str_is(word, "leak")) return m->leaked = pop(m);
    char *end = NULL;
    const double number = strtod(word.data, &end);
    require(end == word.data + word.size);
    return dnk_scalar(graph, DNK_F32, number);
}

static dnk_value *formula_of(sketch *s, dnk_value *x, dnk_value *y, const char *text) {
    machine m = {s, x, y, .size = 0};
    name_case("%s", text);
    while (*text) {
        const dnk_str word = {text, strcspn(text, " ")};
        dnk_value *value = evaluate(&m, word);
        assert_ok(dnk_graph_status(s->graph, &test_error));
        require(value && m.size < DNK_COUNT_OF(m.stack));
        m.stack[m.size++] = value;
        text += word.size + (text[word.size] == ' ');
    }
    require(m.size == 1);
    return m.leaked ? DNK_FOLD(s->graph, &dnk_op_add, "", NULL, pop(&m), m.leaked) : pop(&m);
}

static sketch raised(const char *formula, size_t heads, const char *ops) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *x = batch_of(&s, sketch_embedding(&s, WIDTH), heads);
    dnk_value *y = batch_of(&s, sketch_embedding(&s, WIDTH), heads);
    raise_sketch(&s, formula_of(&s, x, y, formula), ops);
    return s;
}

/* Each formula becomes exactly `ops`. NULL ends the list. */
static void become(const char *ops, const char *const *formulas) {
    for (; *formulas; formulas++) dnk_graph_destroy(raised(*formulas, 0, ops).graph);
}

static void never_become(const dnk_op *op, const char *const *formulas) {
    for (; *formulas; formulas++) {
        const sketch s = raised(*formulas, HEADS, NULL);
        if (first_node(&s, op)) fail_msg("%s became %s", *formulas, op->name);
        dnk_graph_destroy(s.graph);
    }
}

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(rms_norm_in_its_spellings) {
    become("Embedding RMSNorm",
           LIST("x x 2 Pow mean 0.05 Add Sqrt Div v Mul", "v x 1 x 2 Pow mean 0.05 Add Sqrt Div Mul Mul",
                "v 0.05 x x Mul mean Add Sqrt Reciprocal x Mul Mul", "x v Mul x x Mul sum 12 Div 0.05 Add Sqrt Div",
                "x x x Mul sum 0.083333333 Mul 0.05 Add -0.5 Pow v Mul Mul", "x x 2 Pow mean 0.05 Add 0.5 Pow Div"));
}

TEST(rms_norm_near_misses) {
    never_become(&dnk_op_rms_norm,
                 LIST("x x 4 Pow mean 0.05 Add Sqrt Div v Mul", "x x 2 Pow across 0.05 Add Sqrt Div v Mul",
                      "x x 2 Pow sum 0.05 Add Sqrt Div v Mul", "x x 2 Pow sum 3 Div 0.05 Add Sqrt Div v Mul",
                      "x x 2 Pow 2 Mul mean 0.05 Add Sqrt Div v Mul", "x x 2 Pow mean Sqrt 0.05 Add Div v Mul",
                      "x x 2 Pow mean 0.05 Add Div v Mul", "x x 2 Pow mean 0.05 Add Sqrt Mul v Mul",
                      "x 2 x 2 Pow mean 0.05 Add Sqrt Div Mul v Mul", "x x 2 Pow mean column Abs Add Sqrt Div v Mul",
                      "y x 2 Pow mean 0.05 Add Sqrt Div v Mul", "x x y Mul mean 9 Add Sqrt Div v Mul",
                      "x x 2 Pow leak mean 0.05 Add Sqrt Div v Mul", "x x 2 Pow mean 0.05 Add Sqrt leak Div v Mul"));
}

TEST(only_a_vector_along_the_row_is_a_gain) {
    dnk_graph_destroy(raised("x x 2 Pow mean 0.05 Add Sqrt Div column Mul", HEADS, "Embedding RMSNorm Mul").graph);
    become("Embedding RMSNorm Div", LIST("x x 2 Pow mean 0.05 Add Sqrt Div v Div"));
    become("Embedding RMSNorm Mul Residual", LIST("x x 2 Pow mean 0.05 Add Sqrt Div leak v Mul"));
}

TEST(a_norm_of_each_head_runs_on_whole_rows) {
    static const char formula[] = "x x 2 Pow mean 0.05 Add Sqrt Div v Mul";
    static const int64_t swap[] = {0, 2, 1, 3};
    for (int moved = 0; moved < 2; moved++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *rows = sketch_embedding(&s, WIDTH);
        dnk_value *x = batch_of(&s, rows, HEADS);
        dnk_value *y = formula_of(&s, moved ? dnk_transpose(s.graph, "", x, swap) : x, NULL, formula);
        raise_sketch(&s, y, moved ? "Embedding RMSNorm Transpose" : "Embedding RMSNorm");
        require(dnk_input(first_node(&s, &dnk_op_rms_norm), 0) == rows);
        dnk_graph_destroy(s.graph);
    }
}

TEST(layer_norm_in_its_spellings) {
    become("Embedding LayerNorm", LIST("x x mean Sub keep kept 2 Pow mean 0.05 Add Sqrt Div v Mul v Add",
                                       "v x x sum 12 Div Sub keep kept kept Mul mean 0.05 Add -0.5 Pow Mul v Mul Add",
                                       "x x mean Sub keep kept 2 Pow mean 0.05 Add Sqrt Div"));
    become("Embedding LayerNorm Add", LIST("x x mean Sub keep kept 2 Pow mean 0.05 Add Sqrt Div v Add v Add"));
}

TEST(layer_norm_near_misses) {
    never_become(&dnk_op_layer_norm, LIST("x y mean Sub keep kept 2 Pow mean 0.05 Add Sqrt Div v Mul",
                                          "x x across Sub keep kept 2 Pow mean 0.05 Add Sqrt Div v Mul",
                                          "x mean x Sub keep kept 2 Pow mean 0.05 Add Sqrt Div v Mul",
                                          "x x mean Add keep kept 2 Pow mean 0.05 Add Sqrt Div v Mul",
                                          "x x mean Sub x 2 Pow mean 0.05 Add Sqrt Div v Mul",
                                          "x x mean Sub leak keep kept 2 Pow mean 0.05 Add Sqrt Div v Mul"));
}

/* The three kinds differ by far more than the results may, so a wrong kind would show. */
TEST(activations_in_their_spellings) {
    become("Embedding Activation",
           LIST("x x Sigmoid Mul", "x Sigmoid x Mul", "x 1 x Neg Exp Add Div",
                "x x 1.4142135 Div Erf 1 Add Mul 0.5 Mul", "x 0.5 Mul 1 x 0.70710678 Mul Erf Add Mul",
                "x 0.5 x 1.4142135 Div Erf 2 Div Add Mul",
                "x 0.5 Mul x x 3 Pow 0.044715 Mul Add 0.79788456 Mul Tanh 1 Add Mul",
                "0.5 x Mul 1 x 0.79788456 Mul 1 0.044715 x Mul x Mul Add Mul Tanh Add Mul",
                "x x x x Mul Mul 0.044715 Mul x Add 1.5957691 Mul Sigmoid Mul"));
}

TEST(activation_near_misses) {
    never_become(&dnk_op_activation,
                 LIST("x y Sigmoid Mul", "x x 1.702 Mul Sigmoid Mul", "x x Sigmoid Div", "x x Sigmoid leak Mul",
                      "x x Sigmoid 2 Mul Mul", "x x Tanh Mul", "x 1 x Exp Add Div",
                      "x x 1.4142 Div Erf 1 Add Mul 0.5 Mul", "x x 1.4142135 Div Erf 1 Add Mul 0.501 Mul",
                      "x x 1.4142135 Div Erf y Add Mul 0.5 Mul", "x x 1.4142135 Div Tanh 1 Add Mul 0.5 Mul",
                      "x 0.5 Mul x x 2 Pow 0.044715 Mul Add 0.79788456 Mul Tanh 1 Add Mul",
                      "x 0.5 Mul x x 3 Pow 0.0447 Mul Add 0.79788456 Mul Tanh 1 Add Mul",
                      "x 0.5 Mul x y 3 Pow 0.044715 Mul Add 0.79788456 Mul Tanh 1 Add Mul"));
}

TEST(gates_and_residuals_take_computed_operands_of_one_shape) {
    become("Embedding Embedding Activation Gate Residual", LIST("x x x Sigmoid Mul y Mul Add"));
    never_become(&dnk_op_gate, LIST("x v Mul", "x y mean Mul", "x y Div"));
    never_become(&dnk_op_residual, LIST("x v Add", "x mean y Add", "x y Sub"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rms_norm_in_its_spellings),
        cmocka_unit_test(rms_norm_near_misses),
        cmocka_unit_test(only_a_vector_along_the_row_is_a_gain),
        cmocka_unit_test(a_norm_of_each_head_runs_on_whole_rows),
        cmocka_unit_test(layer_norm_in_its_spellings),
        cmocka_unit_test(layer_norm_near_misses),
        cmocka_unit_test(activations_in_their_spellings),
        cmocka_unit_test(activation_near_misses),
        cmocka_unit_test(gates_and_residuals_take_computed_operands_of_one_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
