/* Reads element-wise arithmetic as a formula, so that a rule need not know its order, grouping or spelling.
 * A formula takes in only the nodes that nothing outside it reads. */
#ifndef DNK_PASSES_RAISE_ROWS_ALGEBRA_H
#define DNK_PASSES_RAISE_ROWS_ALGEBRA_H

#include "graph/op.h"

enum { DNK_MAX_FACTORS = 4, DNK_MAX_DEGREE = 3 };

/* coefficient * values[0]^powers[0] * ... */
typedef struct dnk_monomial {
    double coefficient;
    dnk_value *values[DNK_MAX_FACTORS];
    double powers[DNK_MAX_FACTORS];
    size_t count;
} dnk_monomial;

/* Through Mul, Div, Neg, Reciprocal, Sqrt and Pow. The first is for a node's result, whoever reads that. False if there
 * are too many factors. */
bool dnk_monomial_of_node(const dnk_node *node, dnk_monomial *out);
bool dnk_monomial_of(dnk_value *value, dnk_monomial *out);

/* terms[0] + terms[1] * x + ... */
typedef struct dnk_cubic {
    double terms[DNK_MAX_DEGREE + 1];
} dnk_cubic;

/* False unless the value is such a polynomial of `x` alone. */
bool dnk_cubic_of(dnk_value *value, const dnk_value *x, dnk_cubic *out);

/* Whether the value is a constant of one finite element. */
bool dnk_number_of(const dnk_value *value, double *out);

/* Equal, but for a few roundings to F32. */
bool dnk_numbers_agree(double actual, double expected);

/* The tensor that `mean` is the mean of, along its last axis and with that axis kept; or NULL. */
dnk_value *dnk_row_mean_operand(dnk_graph *graph, dnk_value *mean);

#endif
