/* Visits the elements of a dense result in order, in runs, and follows the matching elements of strided operands:
 *
 *     dnk_walk walk;
 *     DNK_TRY(dnk_walk_broadcast(&walk, call->outputs[0], call->inputs, 2, err));
 *     for (; walk.length > 0; dnk_walk_next(&walk)) {
 *         for (size_t i = 0; i < walk.length; i++) {
 *             y[walk.position + i] = a[dnk_walk_at(&walk, 0, i)] + b[dnk_walk_at(&walk, 1, i)];
 *         }
 *     }
 *
 * Offsets count elements. They wrap, so a stride may be the negative of a size. Nothing is allocated. */
#ifndef DNK_OPS_WALK_H
#define DNK_OPS_WALK_H

#include "base/status.h"
#include "tensor/tensor.h"

enum { DNK_WALK_OPERANDS = 3 };

typedef struct dnk_view {
    size_t first;
    size_t strides[DNK_MAX_RANK];
} dnk_view;

typedef struct dnk_walk {
    size_t length;                  /* Of this run; 0 when the walk is over. */
    size_t position;                /* Of the run in the result. */
    size_t step[DNK_WALK_OPERANDS]; /* Within a run. */
    dnk_view views[DNK_WALK_OPERANDS];

    size_t rank; /* The axes outside a run, innermost first, merged where they can be. */
    size_t dims[DNK_MAX_RANK];
    size_t index[DNK_MAX_RANK];
} dnk_walk;

/* The strides of a dense tensor. */
dnk_view dnk_view_of(const dnk_tensor *tensor);

/* Each view has a stride for each of the result's `rank` axes. */
void dnk_walk_start(dnk_walk *walk, size_t rank, const size_t *dims, const dnk_view *views, size_t count);

/* Starts a walk over dense operands that broadcast to `result`; reads only ranks and sizes. It fails if they do not,
 * which is the check that dnk_broadcast_types leaves to the run. */
dnk_status dnk_walk_broadcast(dnk_walk *walk, const dnk_tensor *result, const dnk_tensor *const *operands, size_t count,
                              dnk_error *err);

void dnk_walk_next(dnk_walk *walk);

static inline size_t dnk_walk_at(const dnk_walk *walk, size_t operand, size_t i) {
    return walk->views[operand].first + i * walk->step[operand];
}

/* Fills `result` with operand 0 of a walk that has just started; its elements lie at `source`. */
void dnk_walk_copy(dnk_walk *walk, const void *source, const dnk_tensor *result);

#endif
