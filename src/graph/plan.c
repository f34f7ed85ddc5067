/* The plan replays the graph against a heap: a node's results are allocated, then whatever it was the last to read is
 * released. Free blocks merge with their neighbours and wait in lists by size, so each step takes constant time. */
#include "graph/plan.h"

#include <stdlib.h>

#include "base/size.h"
#include "graph/op.h"
#include "graph/print.h"

enum {
    BINS = 4 * 64, /* Four to each power of two. */
    BIN_TRIES = 8  /* Blocks of one bin that are compared for the best fit. */
};

#define MAX_BYTES ((size_t)PTRDIFF_MAX - DNK_PLAN_ALIGNMENT)

typedef struct block {
    size_t offset;
    size_t size;
    struct block *below, *above; /* Its neighbours in the arena. */
    struct block *next_free;
    struct block **free_link; /* What points at it in its bin; NULL while it is in use. */
} block;

typedef struct heap {
    block *bins[BINS];
    block *top;
    block *spare; /* Unused records. An allocation takes at most one. */
} heap;

typedef struct lifetime {
    const dnk_node *end; /* The last node that makes or reads the value. */
    block *home;
    bool is_port;
} lifetime;

/* ---- The heap ---- */

static size_t bin_of(size_t size) {
    const int power = 63 - __builtin_clzll(size);
    return 4 * (size_t)power + (size >> (power - 2) & 3);
}

static void list_block(heap *arena, block *item) {
    item->free_link = &arena->bins[bin_of(item->size)];
    item->next_free = *item->free_link;
    if (item->next_free) item->next_free->free_link = &item->next_free;
    *item->free_link = item;
}

static void unlist_block(block *item) {
    *item->free_link = item->next_free;
    if (item->next_free) item->next_free->free_link = item->free_link;
    item->free_link = NULL;
}

static void join(heap *arena, block *lower, block *upper) {
    if (lower) lower->above = upper;
    if (upper) upper->below = lower;
    if (!upper) arena->top = lower;
}

static block *best_fit(const heap *arena, size_t size) {
    block *best = NULL;
    for (size_t bin = bin_of(size); bin < BINS && !best; bin++) {
        block *item = arena->bins[bin];
        for (size_t tries = 0; item && tries < BIN_TRIES; item = item->next_free, tries++) {
            if (item->size >= size && (!best || item->size < best->size)) best = item;
        }
    }
    return best;
}

/* `size` is a positive multiple of the alignment. NULL if the arena would be too large to address. */
static block *allocate(heap *arena, size_t size) {
    block *item = best_fit(arena, size);
    if (!item && arena->top && arena->top->free_link) item = arena->top; /* It can grow. */
    if (item) {
        unlist_block(item);
    } else {
        item = arena->spare++;
        item->offset = arena->top ? arena->top->offset + arena->top->size : 0;
        join(arena, arena->top, item);
        arena->top = item;
    }
    if (item->size > size) {
        block *rest = arena->spare++;
        *rest = (block){.offset = item->offset + size, .size = item->size - size};
        join(arena, rest, item->above);
        join(arena, item, rest);
        list_block(arena, rest);
    }
    item->size = size;
    return item->offset + size <= MAX_BYTES ? item : NULL;
}

static void absorb_above(heap *arena, block *item) {
    item->size += item->above->size;
    join(arena, item, item->above->above);
}

static void release(heap *arena, block *item) {
    if (item->above && item->above->free_link) {
        unlist_block(item->above);
        absorb_above(arena, item);
    }
    if (item->below && item->below->free_link) {
        item = item->below;
        unlist_block(item);
        absorb_above(arena, item);
    }
    list_block(arena, item);
}

/* ---- The plan ---- */

dnk_status dnk_value_max_bytes(const dnk_graph *graph, const dnk_value *value, const dnk_range *bounds, size_t *out,
                               dnk_error *err) {
    size_t bytes = dnk_dtype_size(value->type.dtype);
    const dnk_dim *unbounded = NULL;
    bool fits = true;
    *out = 0;
    for (size_t axis = 0; axis < value->type.rank; axis++) {
        const dnk_dim *dim = value->type.dims[axis];
        const int64_t most = dnk_dim_bound(dim, bounds).high;
        if (most <= 0) return DNK_OK;
        if (most == INT64_MAX && !dnk_dim_is_constant(dim, NULL)) unbounded = dim;
        fits = fits && (uint64_t)most <= MAX_BYTES && dnk_size_mul(bytes, (size_t)most, &bytes);
    }
    if (fits && bytes <= MAX_BYTES) {
        *out = bytes;
        return DNK_OK;
    }
    const char *name = !*value->name && value->producer ? value->producer->name : value->name;
    if (unbounded) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the size of '%.100s', %s, is unbounded: %s has no upper bound", name,
                        dnk_type_show(graph, &value->type).text, dnk_dim_show(graph->dims, unbounded).text);
    }
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "'%.100s', %s, can be too large to address", name,
                    dnk_type_show(graph, &value->type).text);
}

static void find_lifetimes(const dnk_graph *graph, lifetime *lives) {
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->output_count; i++) lives[node->outputs[i]->id].end = node;
        for (size_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i]) lives[node->inputs[i]->id].end = node;
        }
    }
    for (size_t i = 0; i < graph->output_count; i++) lives[graph->outputs[i].value->id].is_port = true;
}

static void release_ended(heap *arena, lifetime *lives, const dnk_node *node, dnk_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        lifetime *life = values[i] ? &lives[values[i]->id] : NULL;
        if (!life || !life->home || life->end != node) continue;
        release(arena, life->home);
        life->home = NULL;
    }
}

static dnk_status place_values(const dnk_graph *graph, const dnk_range *bounds, heap *arena, lifetime *lives,
                               dnk_plan *plan, dnk_error *err) {
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->output_count; i++) {
            const dnk_value *value = node->outputs[i];
            if (lives[value->id].is_port) continue;
            size_t bytes = 0;
            DNK_TRY(dnk_value_max_bytes(graph, value, bounds, &bytes, err));
            block *home = allocate(arena, dnk_round_up(dnk_max(bytes, 1), DNK_PLAN_ALIGNMENT));
            if (!home) {
                return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the activations at node '%s' can be too large to address",
                                node->name);
            }
            lives[value->id].home = home;
            plan->offsets[value->id] = home->offset;
            plan->bytes = dnk_max(plan->bytes, home->offset + home->size);
        }
        release_ended(arena, lives, node, node->inputs, node->input_count);
        release_ended(arena, lives, node, node->outputs, node->output_count);
    }
    return DNK_OK;
}

dnk_status dnk_plan_create(const dnk_graph *graph, const dnk_range *bounds, dnk_plan *out, dnk_error *err) {
    const size_t count = dnk_max(graph->value_count, 1);
    *out = (dnk_plan){.offsets = calloc(count, sizeof *out->offsets)};
    lifetime *lives = calloc(count, sizeof *lives);
    block *blocks = calloc(count, sizeof *blocks);
    dnk_status status = out->offsets && lives && blocks ? DNK_OK : dnk_fail_memory(err);
    if (status == DNK_OK) {
        for (size_t id = 0; id < count; id++) out->offsets[id] = DNK_UNPLANNED;
        find_lifetimes(graph, lives);
        status = place_values(graph, bounds, &(heap){.spare = blocks}, lives, out, err);
    }
    free(blocks);
    free(lives);
    if (status != DNK_OK) dnk_plan_free(out);
    return status;
}

void dnk_plan_free(dnk_plan *plan) {
    free(plan->offsets);
    *plan = (dnk_plan){0};
}
