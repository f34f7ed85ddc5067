/* Small rules of a decoder that each rest on one traced element. */
#ifndef DNK_PASSES_RAISE_TRACED_H
#define DNK_PASSES_RAISE_TRACED_H

#include "passes/rule.h"

/* Require(x, what always holds)  ->  x */
extern const dnk_rule dnk_raise_requirement;

/* The maximum of each row of a mask, by which a graph looks for queries that see no key  ->  a constant */
extern const dnk_rule dnk_raise_row_maximum;

/* Gather(table, positions however computed)  ->  Gather(table, Range(past, past + new)), which the row rules know */
extern const dnk_rule dnk_raise_positions;

/* Movement that gives back an earlier value, such as a Transpose that undoes another, or the keys taken out of keys
 * and values that were stacked  ->  a Reshape of that value */
extern const dnk_rule dnk_raise_round_trip;

#endif
