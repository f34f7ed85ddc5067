/* The table that owns and interns symbols and expressions, and the ring operations on them. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/map.h"
#include "base/size.h"
#include "graph/polynomial.h"

/* Limits of one table, so that many expressions that are each within theirs cannot take long either. */
enum { MAX_TABLE_MIB = 256, MAX_TABLE_WORK = 1 << 23 };

typedef struct symbol_entry {
    dnk_dim dim;
    dnk_term term;
    const char *name;
    size_t namesakes; /* Suffixes tried so far for later symbols of this name. */
} symbol_entry;

typedef struct atom_key {
    uintptr_t kind;
    const dnk_dim *left;
    const dnk_dim *right;
} atom_key;

typedef struct atom_entry {
    dnk_dim dim;
    dnk_term term;
    atom_key key;
} atom_entry;

struct dnk_dims {
    dnk_arena arena;
    dnk_map sums;  /* By the bytes of their terms. */
    dnk_map atoms; /* By atom_key. */
    dnk_map names; /* To symbol_entry. */
    symbol_entry **symbols;
    size_t symbol_count, symbol_capacity;
    size_t work;
    dnk_dim zero;
    const dnk_dim *one;
    dnk_status status;
    dnk_error error;
};

dnk_dims *dnk_dims_create(void) {
    dnk_dims *dims = calloc(1, sizeof *dims);
    if (!dims) return NULL;
    dims->zero = (dnk_dim){.kind = DNK_DIM_CONSTANT, .size = 1};
    dims->one = dnk_dim_constant(dims, 1);
    if (dims->status == DNK_OK) return dims;
    dnk_dims_destroy(dims);
    return NULL;
}

void dnk_dims_destroy(dnk_dims *dims) {
    if (!dims) return;
    dnk_map_free(&dims->sums);
    dnk_map_free(&dims->atoms);
    dnk_map_free(&dims->names);
    dnk_arena_free(&dims->arena);
    free(dims->symbols);
    free(dims);
}

/* ---- Failures ---- */

dnk_status dnk_dims_status(const dnk_dims *dims, dnk_error *err) {
    return dims->status == DNK_OK ? DNK_OK : dnk_fail(err, dims->status, "%s", dims->error.message);
}

void dnk_dims_forgive(dnk_dims *dims) {
    const bool spent = dims->work > MAX_TABLE_WORK || dims->arena.total > (size_t)MAX_TABLE_MIB << 20;
    if (dims->status == DNK_LIMIT_EXCEEDED && !spent) dims->status = DNK_OK;
}

bool dnk_dims_failed(const dnk_dims *dims) {
    return dims->status != DNK_OK;
}

const dnk_dim *dnk_dims_fail(dnk_dims *dims, dnk_status status, const char *format, ...) {
    if (dims->status == DNK_OK) {
        dims->status = status;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(dims->error.message, sizeof dims->error.message, format, arguments);
        va_end(arguments);
    }
    return dims->one;
}

static const dnk_dim *fail_memory(dnk_dims *dims) {
    return dnk_dims_fail(dims, DNK_OUT_OF_MEMORY, "out of memory");
}

static const dnk_dim *fail_limit(dnk_dims *dims, int limit, const char *unit) {
    return dnk_dims_fail(dims, DNK_LIMIT_EXCEEDED, "a dimension is past the limit of %d %s", limit, unit);
}

void dnk_dims_charge(dnk_dims *dims, size_t work) {
    dims->work += work;
    if (dims->work > MAX_TABLE_WORK) fail_limit(dims, MAX_TABLE_WORK, "steps to simplify all the sizes of a graph");
}

/* Whether the table may take `dim`. Records why not. */
static bool admit(dnk_dims *dims, const dnk_dim *dim) {
    if (dim->depth > DNK_MAX_DIM_DEPTH) {
        fail_limit(dims, DNK_MAX_DIM_DEPTH, "levels of nesting");
    } else if (dim->size > DNK_MAX_DIM_SIZE) {
        fail_limit(dims, DNK_MAX_DIM_SIZE, "parts in one expression");
    } else if (dims->arena.total > (size_t)MAX_TABLE_MIB << 20) {
        fail_limit(dims, MAX_TABLE_MIB, "MiB for all the expressions of a graph");
    } else {
        return true;
    }
    return false;
}

/* ---- Interning ---- */

static void make_own_term(dnk_dim *atom, dnk_term *term) {
    *term = (dnk_term){.coefficient = 1, .degree = 1, .factors = {atom}};
    atom->terms = term;
    atom->count = 1;
}

static dnk_dim describe_sum(const dnk_sum *sum) {
    dnk_dim dim = {.kind = DNK_DIM_SUM, .count = sum->count, .range = dnk_terms_bound(sum->terms, sum->count, NULL)};
    if (sum->terms[0].degree == 0) {
        dim.kind = DNK_DIM_CONSTANT;
        dim.value = sum->terms[0].coefficient;
    }
    for (const dnk_term *term = sum->terms; term < sum->terms + sum->count; term++) {
        dim.size++;
        for (size_t i = 0; i < term->degree; i++) {
            dim.size += term->factors[i]->size;
            dim.depth = dnk_max(dim.depth, term->factors[i]->depth);
        }
    }
    return dim;
}

const dnk_dim *dnk_dims_intern_sum(dnk_dims *dims, const dnk_sum *sum) {
    switch (sum->fault) {
    case DNK_SUM_OVERFLOW: return dnk_dims_fail(dims, DNK_LIMIT_EXCEEDED, "a dimension overflows 64 bits");
    case DNK_SUM_TERMS: return fail_limit(dims, DNK_MAX_DIM_TERMS, "terms in one sum");
    case DNK_SUM_DEGREE: return fail_limit(dims, DNK_MAX_DIM_DEGREE, "factors in one product");
    case DNK_SUM_OK: break;
    }
    if (sum->count == 0) return &dims->zero;
    const dnk_term *first = sum->terms;
    if (sum->count == 1 && first->degree == 1 && first->coefficient == 1) return first->factors[0];

    const size_t key_size = sum->count * sizeof *first;
    const dnk_dim *known = dnk_map_get(&dims->sums, (dnk_str){(const char *)first, key_size});
    if (known) return known;
    dnk_dim dim = describe_sum(sum);
    if (!admit(dims, &dim)) return dims->one;
    dim.terms = dnk_arena_copy(&dims->arena, first, sum->count, sizeof *first);
    dnk_dim *fresh = dim.terms ? dnk_arena_copy(&dims->arena, &dim, 1, sizeof dim) : NULL;
    if (!fresh || !dnk_map_put(&dims->sums, (dnk_str){(const char *)dim.terms, key_size}, fresh)) {
        return fail_memory(dims);
    }
    return fresh;
}

const dnk_dim *dnk_dims_intern_atom(dnk_dims *dims, dnk_dim_kind kind, const dnk_dim *left, const dnk_dim *right) {
    const atom_key key = {kind, left, right};
    const dnk_dim *known = dnk_map_get(&dims->atoms, (dnk_str){(const char *)&key, sizeof key});
    if (known) return known;
    const dnk_dim dim = {.kind = kind,
                         .left = left,
                         .right = right,
                         .range = dnk_atom_bound(kind, left->range, right->range),
                         .size = 1 + left->size + right->size,
                         .depth = 1 + dnk_max(left->depth, right->depth)};
    const int64_t low = dim.range.low;
    if (low == dim.range.high && low != INT64_MIN && low != INT64_MAX) return dnk_dim_constant(dims, low);
    if (!admit(dims, &dim)) return dims->one;
    atom_entry *fresh = dnk_arena_alloc(&dims->arena, 1, sizeof *fresh);
    if (!fresh) return fail_memory(dims);
    fresh->dim = dim;
    fresh->key = key;
    make_own_term(&fresh->dim, &fresh->term);
    const bool added = dnk_map_put(&dims->atoms, (dnk_str){(const char *)&fresh->key, sizeof key}, &fresh->dim);
    return added ? &fresh->dim : fail_memory(dims);
}

/* ---- Symbols ---- */

/* A copy of `name`, with a suffix if it is taken. NULL when memory runs out. */
static const char *unique_name(dnk_dims *dims, dnk_str name) {
    symbol_entry *holder = dnk_map_get(&dims->names, name);
    if (!holder) return dnk_arena_string(&dims->arena, name);
    char suffixed[DNK_MAX_SYMBOL_NAME + 24];
    do {
        snprintf(suffixed, sizeof suffixed, "%s_%zu", holder->name, ++holder->namesakes + 1);
    } while (dnk_map_get(&dims->names, dnk_str_of(suffixed)));
    return dnk_arena_string(&dims->arena, dnk_str_of(suffixed));
}

const dnk_dim *dnk_dim_symbol(dnk_dims *dims, dnk_str name, dnk_range range) {
    if (name.size == 0) name = dnk_str_of("");
    if (name.size > DNK_MAX_SYMBOL_NAME) return fail_limit(dims, DNK_MAX_SYMBOL_NAME, "bytes in a name");
    if (memchr(name.data, 0, name.size) || range.low > range.high) {
        return dnk_dims_fail(dims, DNK_INVALID_MODEL, "dimension '%.*s' has %s", DNK_STR_ARG(name),
                             range.low > range.high ? "an empty range" : "a NUL in its name");
    }
    const dnk_dim dim = {.kind = DNK_DIM_SYMBOL, .value = (int64_t)dims->symbol_count, .range = range, .size = 1};
    if (!admit(dims, &dim)) return dims->one;
    symbol_entry *fresh = dnk_arena_alloc(&dims->arena, 1, sizeof *fresh);
    if (!fresh || !DNK_RESERVE(dims->symbols, dims->symbol_capacity, dims->symbol_count + 1)) return fail_memory(dims);
    fresh->dim = dim;
    make_own_term(&fresh->dim, &fresh->term);
    fresh->name = unique_name(dims, name);
    if (!fresh->name) return fail_memory(dims);
    /* With its suffix too, since a stored graph declares the symbol again by this name. */
    if (strlen(fresh->name) > DNK_MAX_SYMBOL_NAME) return fail_limit(dims, DNK_MAX_SYMBOL_NAME, "bytes in a name");
    if (!dnk_map_put(&dims->names, dnk_str_of(fresh->name), fresh)) return fail_memory(dims);
    dims->symbols[dims->symbol_count++] = fresh;
    return &fresh->dim;
}

size_t dnk_symbol_count(const dnk_dims *dims) {
    return dims->symbol_count;
}

const char *dnk_symbol_name(const dnk_dims *dims, size_t symbol) {
    return dims->symbols[symbol]->name;
}

dnk_range dnk_symbol_range(const dnk_dims *dims, size_t symbol) {
    return dims->symbols[symbol]->dim.range;
}

const dnk_dim *dnk_symbol_dim(const dnk_dims *dims, size_t symbol) {
    return &dims->symbols[symbol]->dim;
}

bool dnk_symbol_find(const dnk_dims *dims, dnk_str name, size_t *out_symbol) {
    const symbol_entry *found = dnk_map_get(&dims->names, name);
    return found && dnk_dim_is_symbol(&found->dim, out_symbol);
}

/* ---- Constants, sums and products ---- */

bool dnk_dim_is_constant(const dnk_dim *dim, int64_t *out) {
    if (dim->kind != DNK_DIM_CONSTANT) return false;
    if (out) *out = dim->value;
    return true;
}

bool dnk_dim_is_symbol(const dnk_dim *dim, size_t *out) {
    if (dim->kind != DNK_DIM_SYMBOL) return false;
    if (out) *out = (size_t)dim->value;
    return true;
}

const dnk_dim *dnk_dim_constant(dnk_dims *dims, int64_t value) {
    dnk_sum sum;
    dnk_sum_clear(&sum);
    dnk_sum_add_constant(&sum, value);
    return dnk_dims_intern_sum(dims, &sum);
}

static const dnk_dim *add_scaled(dnk_dims *dims, const dnk_dim *a, int64_t scale, const dnk_dim *b) {
    dnk_sum sum;
    dnk_sum_clear(&sum);
    dnk_sum_add_scaled(&sum, 1, a);
    dnk_sum_add_scaled(&sum, scale, b);
    return dnk_dims_intern_sum(dims, &sum);
}

const dnk_dim *dnk_dim_add(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    return add_scaled(dims, a, 1, b);
}

const dnk_dim *dnk_dim_sub(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    return a == b ? &dims->zero : add_scaled(dims, a, -1, b);
}

const dnk_dim *dnk_dim_mul(dnk_dims *dims, const dnk_dim *a, const dnk_dim *b) {
    dnk_sum sum;
    dnk_sum_clear(&sum);
    for (size_t i = 0; i < a->count; i++) dnk_sum_add_product(&sum, &a->terms[i], b);
    return dnk_dims_intern_sum(dims, &sum);
}
