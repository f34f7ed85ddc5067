/* What the rules for attention, RoPE and the cache share. They see tensors by head: [heads..., rows, columns], where
 * the leading axes are of constant sizes and together number the heads. */
#ifndef DNK_PASSES_RAISE_HEADS_H
#define DNK_PASSES_RAISE_HEADS_H

#include "base/map.h"
#include "ops/model.h"
#include "passes/raise.h"
#include "passes/raise/trace.h"

typedef struct dnk_raiser {
    dnk_graph *graph;
    dnk_value *positions;
    const dnk_dim *rows;  /* new */
    const dnk_dim *total; /* past + new */
    double hiding;        /* A mask at or under this leaves a key no weight. */
    dnk_map angles;       /* From a rotation's angles to their cos and sin, so that layers share them. */
} dnk_raiser;

typedef struct dnk_heads {
    size_t count;
    size_t size;
} dnk_heads;

/* ---- heads.c ---- */

/* 0 unless the type is F32 [heads..., rows, columns]. A NULL `columns` is any constant that a head's size may be. */
size_t dnk_heads_in(const dnk_type *type, const dnk_dim *rows, const dnk_dim *columns);

dnk_place dnk_head_place(dnk_tracer *tracer, dnk_value *value, const dnk_dim *head, const dnk_dim *row,
                         const dnk_dim *column);
bool dnk_head_place_is(dnk_tracer *tracer, const dnk_place *place, const dnk_dim *head, const dnk_dim *row,
                       const dnk_dim *column);

/* Any head, as an index. */
const dnk_dim *dnk_any_head(dnk_tracer *tracer, size_t count);

/* A value that holds heads and nothing else, in one of two orders. */
typedef struct dnk_head_source {
    dnk_value *value; /* NULL if there is none. */
    bool by_head;     /* [heads, new, size], and not [new, heads, size]. */
} dnk_head_source;

/* What `load` reads, if it is that element of the query's row in such a value. */
dnk_head_source dnk_head_source_of(dnk_tracer *tracer, const dnk_place *load, dnk_heads heads, const dnk_dim *head,
                                   const dnk_dim *column);

/* Adds, at the cursor, the rows [new, heads * size] of `value`, [heads..., new, size]; with RoPE where that is proven.
 * With `out_factor`, they may need to be multiplied by it. */
dnk_value *dnk_raise_heads(dnk_raiser *raiser, dnk_value *value, dnk_heads heads, double *out_factor);

/* ---- rope.c ---- */

/* Where cos, or sin, comes from. Its bytes are a key, so it has no padding and starts as zeros. */
typedef struct dnk_angle_source {
    const dnk_value *table; /* NULL if it is computed. */
    size_t stride;          /* From one position's row of the table to the next. */
    double gain;
} dnk_angle_source;

typedef struct dnk_angles {
    size_t pairs;
    dnk_angle_source sources[2]; /* cos, sin */
    struct {
        float frequency;
        uint32_t columns[2]; /* Of the table, for each of the pair's elements. */
    } of_pair[DNK_MAX_HEAD_SIZE / 2][2];
} dnk_angles;

/* value = factor * RoPE(source) */
typedef struct dnk_rotation {
    dnk_head_source source;
    double factor;
    bool interleaved;
    dnk_angles angles;
    size_t original; /* Unless 0, a longer text has the long angles instead: as many, and of the same kind. */
    dnk_angles long_angles;
} dnk_rotation;

bool dnk_prove_rotation(dnk_graph *graph, dnk_value *value, dnk_heads heads, dnk_rotation *out);

/* ---- angles.c ---- */

/* Whether both elements of each pair get the same numbers, as they do from a table that holds each column twice. */
bool dnk_angles_are_paired(const dnk_raiser *raiser, const dnk_rotation *rotation);

/* cos and sin, each [new, pairs]. NULL after a failure. */
dnk_value *const *dnk_raise_angles(dnk_raiser *raiser, const dnk_rotation *rotation);

/* ---- cache.c and attention.c ---- */

/* Turns each port into a slot and two CacheAppend nodes. */
dnk_status dnk_raise_cache(dnk_raiser *raiser, const dnk_cache_port *ports, size_t count, dnk_error *err);

/* Turns what is proven to be causal attention over such a slot into Attention, and gives the slot its window. */
void dnk_raise_attention(dnk_raiser *raiser);

#endif
