/* Raises the row ops of a sketch that is made of primitives, and holds the result against the sketch. */
#ifndef DNK_TESTS_ROW_RAISING_H
#define DNK_TESTS_ROW_RAISING_H

#include "ops/math.h"
#include "ops/movement.h"
#include "passes/fold.h"
#include "support/sketch.h"

/* `x` as [1, new, width] or, with `heads` over 0, as [1, new, heads, width / heads]. */
dnk_value *batch_of(sketch *s, dnk_value *x, size_t heads);

/* Ends the sketch at `y`, raises it, and asserts that the reference results stay the same. Unless it is NULL, `ops`
 * lists the ops that are left, without Reshapes, their Dims and the last SelectRows. The graph stays alive. */
void raise_sketch(sketch *s, dnk_value *y, const char *ops);

/* The first node of that op, or NULL. */
const dnk_node *first_node(const sketch *s, const dnk_op *op);

#endif
