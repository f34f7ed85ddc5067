/* The q8 format of the CPU's cache. Each key and value is turned by a Hadamard matrix and rounded to 8-bit codes under
 * one scale. The turn spreads an outlying channel over all of them. Queries take the same turn, which keeps their
 * products with keys, and a result is turned back. A row's codes depend on nothing but that row. */
#ifndef DNK_BACKEND_CPU_CACHE_Q8_H
#define DNK_BACKEND_CPU_CACHE_Q8_H

#include "backend/cpu/cache.h"

/* Whether the scores of an Attention node can stand the rounding. */
bool dnk_cpu_suits_q8(const dnk_graph *graph, const dnk_node *node);

/* `x` has the slot's head size, and `out` its width. */
void dnk_cpu_q8_encode(const dnk_cpu_slot *slot, const dnk_kernels *kernels, const float *x, dnk_coded_role role,
                       dnk_coded_vector *out);

/* In place, over the slot's width. A second turn undoes the first. */
void dnk_cpu_q8_turn(const dnk_cpu_slot *slot, const dnk_kernels *kernels, float *x);

void dnk_cpu_q8_store_key(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                          const float *key);
void dnk_cpu_q8_store_value(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                            const float *value);
void dnk_cpu_q8_load(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                     dnk_coded_role role, float *out);

#endif
