/* The element tracer says what one element of a value is, for indices that are expressions. It follows the ops that
 * move elements or do simple arithmetic, and where it can follow no further it answers "that element of this value",
 * which is always true. So a rule matches what a graph computes, however the graph spells it.
 *
 * Indices live in the tracer's own table of expressions. There, a decoder's `new` and `past`, a query and a key are
 * sums of free variables that start at 0, so that the order between them is decided by ranges alone. */
#ifndef DNK_PASSES_RAISE_TRACE_H
#define DNK_PASSES_RAISE_TRACE_H

#include "graph/op.h"

/* One element of a value. */
typedef struct dnk_place {
    dnk_value *value;
    const dnk_dim *at[DNK_MAX_RANK];
} dnk_place;

/* A float that depends on indices, and on no token. */
typedef enum dnk_wave_kind {
    DNK_WAVE_NONE,
    DNK_WAVE_LINE,  /* gain * at */
    DNK_WAVE_COS,   /* gain * cos(frequency * at) */
    DNK_WAVE_SIN,   /* gain * sin(frequency * at) */
    DNK_WAVE_TABLE, /* gain * element number `at` of a constant */
} dnk_wave_kind;

typedef struct dnk_wave {
    dnk_wave_kind kind;
    const dnk_dim *at;
    const dnk_value *table;
    double frequency;
    double gain; /* Not negative. */
} dnk_wave;

/* factor * load * wave. Either of the last two may be absent; without a load, the factor is 1 or -1. */
typedef struct dnk_product {
    double factor;
    dnk_place load;
    dnk_wave wave;
} dnk_product;

enum { DNK_MAX_PRODUCTS = 2 };

/* `integer`, if that is set, with bools as 0 and 1. Otherwise `constant` plus the products. */
typedef struct dnk_element {
    const dnk_dim *integer;
    double constant;
    size_t count;
    dnk_product products[DNK_MAX_PRODUCTS];
} dnk_element;

/* Where the key lies. The first four cover every pair of a query and a key. */
typedef enum dnk_key_case {
    DNK_KEY_PAST,    /* In an earlier step. */
    DNK_KEY_EARLIER, /* In this step, before the query. */
    DNK_KEY_SAME,
    DNK_KEY_LATER,
    DNK_KEY_ANY
} dnk_key_case;

enum { DNK_TRACER_NEW, DNK_TRACER_PAST };
enum { DNK_TRACER_VARIABLES = 4, DNK_TRACER_SIZES = 32 };

/* A choice that a graph makes by the length of the text, as LongRoPE does. */
typedef enum dnk_text_case { DNK_TEXT_ANY, DNK_TEXT_SHORT, DNK_TEXT_LONG } dnk_text_case;

typedef struct dnk_length_switch {
    const dnk_dim *condition; /* Of the graph. NULL until one is met. */
    size_t length;            /* The condition is one truth while past + new <= length, and the other beyond. */
    bool when_long;
} dnk_length_switch;

/* Serves one proof. */
typedef struct dnk_tracer {
    dnk_graph *graph;
    dnk_dims *dims;
    const dnk_dim *zero, *one;
    const dnk_dim *query;    /* Any row of the step. */
    const dnk_dim *position; /* past + query */
    const dnk_dim *key;      /* Any position of the present case. */

    bool views_only;          /* Stop at arithmetic that makes more of a load than a multiple. */
    bool softmax_is_finite;   /* Take IsNaN of one Softmax for false, and record which in `assumed`. */
    const dnk_value *assumed; /* It is for the rule to prove that. */

    const dnk_dim *fact;     /* If set, it is assumed not to be negative. A new case clears it. */
    dnk_text_case text;      /* Unless any, Where is followed through one switch by length, */
    dnk_length_switch found; /* which is this. */

    const dnk_dim *variables[DNK_TRACER_VARIABLES];
    const dnk_dim *symbols[2], *meanings[2]; /* The graph's two symbols, and what they are here. */
    const dnk_dim *sizes[DNK_TRACER_SIZES][2];
    size_t size_count;
    size_t steps, depth;
    bool lost; /* It met a symbol that it knows nothing of. */
} dnk_tracer;

/* Starts in the case DNK_KEY_ANY. False if the graph has failed or is no decoder; there is then nothing to end. */
bool dnk_tracer_begin(dnk_tracer *tracer, dnk_graph *graph);

/* Frees every expression, and returns whether the answers so far may be relied on. */
bool dnk_tracer_end(dnk_tracer *tracer);

void dnk_tracer_assume(dnk_tracer *tracer, dnk_key_case where);

/* One pair: the step is one token at this position, and the key is the first. */
void dnk_tracer_assume_distance(dnk_tracer *tracer, size_t distance);

dnk_element dnk_trace(dnk_tracer *tracer, const dnk_place *place);

/* The load of which the element is a multiple. */
dnk_product dnk_trace_view(dnk_tracer *tracer, const dnk_place *place);

/* ---- Indices ---- */

/* One of the graph's expressions, as one of the tracer's. */
const dnk_dim *dnk_trace_size(dnk_tracer *tracer, const dnk_dim *size);

static inline const dnk_dim *dnk_trace_number(dnk_tracer *tracer, size_t number) {
    return dnk_dim_constant(tracer->dims, (int64_t)number);
}

/* A new symbol for any index along an axis of that size, and a place made of such. */
const dnk_dim *dnk_any_index(dnk_tracer *tracer, const dnk_dim *size);
dnk_place dnk_any_place(dnk_tracer *tracer, dnk_value *value);

/* Between the indices along the axes [first, end) and their number in row-major order. */
const dnk_dim *dnk_place_join(dnk_tracer *tracer, const dnk_place *place, size_t first, size_t end);
void dnk_place_part(dnk_tracer *tracer, dnk_place *place, size_t first, size_t end, const dnk_dim *number);

static inline const dnk_dim *dnk_place_offset(dnk_tracer *tracer, const dnk_place *place) {
    return dnk_place_join(tracer, place, 0, place->value->type.rank);
}

/* The two factors that a MatMul multiplies at `depth`, for its result at `place`. */
bool dnk_place_factors(dnk_tracer *tracer, const dnk_place *place, const dnk_dim *depth, dnk_place out[2]);

/* ---- For the tracer's own files ---- */

typedef enum dnk_truth { DNK_FALSE, DNK_TRUE, DNK_UNDECIDED } dnk_truth;

/* a <= b */
dnk_truth dnk_trace_order(dnk_tracer *tracer, const dnk_dim *a, const dnk_dim *b);

/* What the one element of `condition` is in the tracer's case of text, if it is a switch by length. */
dnk_truth dnk_trace_switch(dnk_tracer *tracer, const dnk_value *condition);

/* The element of input number `input` that broadcasting pairs with `place`. */
bool dnk_place_operand(dnk_tracer *tracer, const dnk_place *place, size_t input, dnk_place *out);

/* `place` is a result of `node`. False if the step cannot be followed. */
typedef bool dnk_trace_fn(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out);

typedef struct dnk_trace_step {
    const dnk_op *op; /* NULL ends a list. */
    dnk_trace_fn *follow;
} dnk_trace_step;

extern const dnk_trace_step dnk_movement_steps[], dnk_arithmetic_steps[];

/* For a constant, or a value whose elements are expressions. */
bool dnk_trace_known(dnk_tracer *tracer, const dnk_place *place, dnk_element *out);

/* The number as an element of that type. */
dnk_element dnk_element_of(dnk_tracer *tracer, dnk_dtype dtype, int64_t number);

#endif
