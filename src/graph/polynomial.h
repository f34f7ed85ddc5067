/* The inside of a dimension, for the files that implement dim.h.
 *
 * An atom is a symbol, a division, a minimum or a maximum. Every dimension is a sum of terms over atoms; an atom's
 * own sum is the single term 1 * itself. */
#ifndef DNK_GRAPH_POLYNOMIAL_H
#define DNK_GRAPH_POLYNOMIAL_H

#include "graph/dim.h"

/* Atoms of different kinds sort in this order. */
typedef enum dnk_dim_kind {
    DNK_DIM_CONSTANT,
    DNK_DIM_SYMBOL,
    DNK_DIM_DIV,
    DNK_DIM_MIN,
    DNK_DIM_MAX,
    DNK_DIM_SUM
} dnk_dim_kind;

/* Its bytes are part of a hash key, so it has no padding and unused factors are NULL. */
typedef struct dnk_term {
    int64_t coefficient;
    uint64_t degree;
    const dnk_dim *factors[DNK_MAX_DIM_DEGREE]; /* Atoms, sorted; a power repeats one. */
} dnk_term;

struct dnk_dim {
    dnk_dim_kind kind;
    int64_t value;       /* A constant's value, or a symbol's number. */
    const dnk_dim *left; /* The operands of a division, minimum or maximum. */
    const dnk_dim *right;
    const dnk_term *terms; /* Highest degree first, then by factors. None has a coefficient of 0. */
    size_t count;
    dnk_range range;
    size_t size;
    size_t depth;
};

/* ---- Sums under construction. They live on the stack, so a failed attempt leaves no trace in the table. ---- */

typedef enum dnk_sum_fault { DNK_SUM_OK, DNK_SUM_OVERFLOW, DNK_SUM_TERMS, DNK_SUM_DEGREE } dnk_sum_fault;

typedef struct dnk_sum {
    dnk_sum_fault fault; /* Sticks, and makes the terms meaningless. */
    size_t count;
    dnk_term terms[DNK_MAX_DIM_TERMS];
} dnk_sum;

/* A total order that depends on structure and symbol numbers alone. 0 only if a == b. */
int dnk_dim_compare(const dnk_dim *a, const dnk_dim *b);

void dnk_sum_clear(dnk_sum *sum);
void dnk_sum_add_term(dnk_sum *sum, const dnk_term *term);
void dnk_sum_add_constant(dnk_sum *sum, int64_t value);

/* sum += scale * dim */
void dnk_sum_add_scaled(dnk_sum *sum, int64_t scale, const dnk_dim *dim);

/* sum += term * dim */
void dnk_sum_add_product(dnk_sum *sum, const dnk_term *term, const dnk_dim *dim);

/* Takes one `atom` out of the term's factors. False if it has none. */
bool dnk_term_remove(dnk_term *term, const dnk_dim *atom);

/* ---- The table (dim.c) ---- */

bool dnk_dims_failed(const dnk_dims *dims);

/* Records the sum's fault, if it has one. */
const dnk_dim *dnk_dims_intern_sum(dnk_dims *dims, const dnk_sum *sum);

/* Does not simplify, except that an atom whose range has one value is that constant. */
const dnk_dim *dnk_dims_intern_atom(dnk_dims *dims, dnk_dim_kind kind, const dnk_dim *left, const dnk_dim *right);

/* Counts the terms that simplification examines, and records a failure once the table has used up its share. */
void dnk_dims_charge(dnk_dims *dims, size_t work);

/* Records a failure unless there is one already, and returns the dimension that stands in for a result. */
const dnk_dim *dnk_dims_fail(dnk_dims *dims, dnk_status status, const char *format, ...) DNK_PRINTF(3);

/* ---- Order (dim_prove.c) ---- */

/* dnk_dim_at_most, with the work charged to the table. */
bool dnk_dims_prove(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b);

/* ---- Ranges (dim_range.c) ---- */

/* a / 0 is 0. False on overflow. */
bool dnk_floor_divide(int64_t a, int64_t b, int64_t *out);

/* NULL `symbols` stands for the declared ranges. */
dnk_range dnk_terms_bound(const dnk_term *terms, size_t count, const dnk_range *symbols);
dnk_range dnk_atom_bound(dnk_dim_kind kind, dnk_range left, dnk_range right);

#endif
