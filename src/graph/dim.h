/* Symbolic dimensions: integer polynomials over symbols, floor division, minimum and maximum.
 *
 * Expressions are interned in a canonical form, so equal pointers mean equal values: (total - new) + new is total.
 * Arithmetic is that of unbounded integers, except that a whole expression is taken to fit in 64 bits.
 * No operation returns NULL. When memory runs out, a coefficient overflows or an expression grows past its limit,
 * the table records that for dnk_dims_status, and the result is some valid but meaningless dimension. */
#ifndef DNK_GRAPH_DIM_H
#define DNK_GRAPH_DIM_H

#include "base/buffer.h"

typedef struct dnk_dims dnk_dims; /* Owns symbols and expressions. Threads may share it only to read. */
typedef struct dnk_dim dnk_dim;

/* Limits of one expression. They keep every walk over it quick and shallow. */
enum {
    DNK_MAX_DIM_TERMS = 32,    /* In one sum. */
    DNK_MAX_DIM_DEGREE = 8,    /* Factors in one term, besides its coefficient. */
    DNK_MAX_DIM_DEPTH = 32,    /* Of divisions, minima and maxima inside each other. */
    DNK_MAX_DIM_SIZE = 4096,   /* Numbers, symbols and those three operations, as a tree. */
    DNK_MAX_SYMBOL_NAME = 4096 /* Bytes. */
};

/* Both ends count. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct dnk_range {
    int64_t low;
    int64_t high;
} dnk_range;

dnk_dims *dnk_dims_create(void);
void dnk_dims_destroy(dnk_dims *dims);
dnk_status dnk_dims_status(const dnk_dims *dims, dnk_error *err);

/* For a caller that can do without what it has computed since the table was last sound: forgets a failure that was
 * about one expression's limits. The table's own limits and a lack of memory stay. */
void dnk_dims_forgive(dnk_dims *dims);

/* ---- Symbols, numbered from 0 in order of creation ---- */

/* Makes a new symbol. Simplification relies on `range`. The name is any text without a NUL; one that is taken gets
 * a numeric suffix. */
const dnk_dim *dnk_dim_symbol(dnk_dims *dims, dnk_str name, dnk_range range);

size_t dnk_symbol_count(const dnk_dims *dims);
const char *dnk_symbol_name(const dnk_dims *dims, size_t symbol);
dnk_range dnk_symbol_range(const dnk_dims *dims, size_t symbol);
const dnk_dim *dnk_symbol_dim(const dnk_dims *dims, size_t symbol);
bool dnk_symbol_find(const dnk_dims *dims, dnk_str name, size_t *out_symbol);

/* ---- Expressions ---- */

const dnk_dim *dnk_dim_constant(dnk_dims *dims, int64_t value);
const dnk_dim *dnk_dim_add(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b);
const dnk_dim *dnk_dim_sub(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b);
const dnk_dim *dnk_dim_mul(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b);
const dnk_dim *dnk_dim_div(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b); /* Rounds down; a / 0 is 0. */
const dnk_dim *dnk_dim_min(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b);
const dnk_dim *dnk_dim_max(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b);

/* `out` may be NULL. */
bool dnk_dim_is_constant(const dnk_dim *dim, int64_t *out);
bool dnk_dim_is_symbol(const dnk_dim *dim, size_t *out);

static inline bool dnk_dim_is(const dnk_dim *dim, int64_t value) {
    int64_t actual = 0;
    return dnk_dim_is_constant(dim, &actual) && actual == value;
}

/* Contains every value that the expression takes within its symbols' declared ranges. */
dnk_range dnk_dim_range(const dnk_dim *dim);

/* True only if a <= b throughout the declared ranges. Never records a failure. */
bool dnk_dim_at_most(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b);

/* Offers the expression's symbols, with their declared ranges, to `test` until it returns true. */
bool dnk_dim_any_symbol(const dnk_dim *dim, bool (*test)(size_t symbol, dnk_range range, void *context), void *context);
bool dnk_dim_mentions(const dnk_dim *dim, size_t symbol);

/* Whether none of its symbols can be negative: it is made of sizes, and not of the elements of a signed input. */
bool dnk_dim_is_of_sizes(const dnk_dim *dim);

/* `dim`, which may be of another table, with each of `symbols` replaced by its entry of `values`. NULL if it has any
 * other symbol. */
const dnk_dim *dnk_dim_substitute(dnk_dims *dims, const dnk_dim *dim, const dnk_dim *const *symbols,
                                  const dnk_dim *const *values, size_t count);

/* ---- Evaluation. Neither call allocates. ---- */

/* `symbols` has a value for each symbol. False on overflow. */
bool dnk_dim_evaluate(const dnk_dim *dim, const int64_t *symbols, int64_t *out);

/* Contains every value that the expression takes while each symbol stays in its entry of `symbols`. */
dnk_range dnk_dim_bound(const dnk_dim *dim, const dnk_range *symbols);

/* ---- Text, such as "2*new + min(past, 64)//8" ---- */

void dnk_dim_print(const dnk_dims *dims, const dnk_dim *dim, dnk_buffer *out);

/* For messages: printf("%s", dnk_dim_show(dims, dim).text). Cut short if it is long. */
typedef struct dnk_dim_text {
    char text[160];
} dnk_dim_text;
dnk_dim_text dnk_dim_show(const dnk_dims *dims, const dnk_dim *dim);

/* What the functions above do with a name: an identifier stays as it is, and other text goes in double quotes, with
 * \xNN for control characters and for bytes that are not UTF-8. */
void dnk_name_print(dnk_str name, dnk_buffer *out);

/* Frees `text`, and returns as much of it as fits. */
dnk_dim_text dnk_dim_text_take(dnk_buffer *text);

/* Reads what dnk_dim_print writes. Every symbol must exist already. */
dnk_status dnk_dim_parse(dnk_dims *dims, dnk_str text, const dnk_dim **out, dnk_error *err);

#endif
