/* Some queries against a range of one KV head's pages, with an online softmax, in whichever format the slot has. */
#ifndef DNK_BACKEND_CPU_ATTENTION_PAGES_H
#define DNK_BACKEND_CPU_ATTENTION_PAGES_H

#include "backend/cpu/cache.h"
#include "base/window.h"

/* Consecutive tokens of a sequence. Each has `group` rows: the query heads that share the KV head. */
typedef struct dnk_cpu_queries {
    const dnk_kernels *kernels;
    const dnk_cpu_slot *slot;
    size_t head;
    size_t position; /* Of the first token. */
    size_t group;
    size_t rows;
    float soft_cap;
    void *vectors; /* Scratch of dnk_cpu_query_bytes for each row. */
} dnk_cpu_queries;

/* What each row has gathered from some positions. A total of 0 says that it saw none of them. */
typedef struct dnk_cpu_gathered {
    float *sums; /* [row][the slot's width] */
    dnk_softmax *softmax;
} dnk_cpu_gathered;

/* Enough for any format. */
size_t dnk_cpu_query_bytes(size_t width);

/* The query has been through RoPE, and scaled. */
void dnk_cpu_query_set(const dnk_cpu_queries *queries, size_t row, const float *query);

/* The first position that the token at `position` sees. */
static inline size_t dnk_cpu_horizon(const dnk_cpu_slot *slot, size_t position) {
    return dnk_window_start(slot->window, position);
}

/* Overwrites `out` with what the rows gather from positions [from, to), which are whole pages. A row's result does not
 * depend on the other rows, except that in a float format a value that is not finite spoils rows that do not see it. */
void dnk_cpu_gather(const dnk_cpu_queries *queries, size_t from, size_t to, dnk_cpu_gathered out);

/* Adds `part` to `whole`. */
void dnk_cpu_gathered_merge(const dnk_cpu_queries *queries, dnk_cpu_gathered whole, dnk_cpu_gathered part);

/* Writes a row's result, of the slot's head size, and uses up its sums. Returns whether all of it is finite. */
bool dnk_cpu_gathered_finish(const dnk_cpu_queries *queries, dnk_cpu_gathered whole, size_t row, float *out);

#endif
