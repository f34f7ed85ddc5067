#include "ops/walk.h"

dnk_view dnk_view_of(const dnk_tensor *tensor) {
    dnk_view view = {0};
    size_t stride = 1;
    for (size_t axis = tensor->rank; axis-- > 0; stride *= tensor->dims[axis]) view.strides[axis] = stride;
    return view;
}

/* Whether each operand moves along `axis` as if the walk's outermost axis so far went on. */
static bool continues(const dnk_walk *walk, const dnk_view *views, size_t count, size_t axis) {
    const size_t last = walk->rank - 1;
    for (size_t k = 0; k < count; k++) {
        if (views[k].strides[axis] != walk->views[k].strides[last] * walk->dims[last]) return false;
    }
    return true;
}

void dnk_walk_start(dnk_walk *walk, size_t rank, const size_t *dims, const dnk_view *views, size_t count) {
    *walk = (dnk_walk){.dims = {1}};
    for (size_t axis = rank; axis-- > 0;) {
        if (dims[axis] == 0) return;
        if (dims[axis] == 1) continue;
        if (walk->rank > 0 && continues(walk, views, count, axis)) {
            walk->dims[walk->rank - 1] *= dims[axis];
            continue;
        }
        for (size_t k = 0; k < count; k++) walk->views[k].strides[walk->rank] = views[k].strides[axis];
        walk->dims[walk->rank++] = dims[axis];
    }
    walk->length = walk->dims[0];
    for (size_t k = 0; k < count; k++) {
        walk->views[k].first = views[k].first;
        walk->step[k] = walk->views[k].strides[0];
    }
}

dnk_status dnk_walk_broadcast(dnk_walk *walk, const dnk_tensor *result, const dnk_tensor *const *operands, size_t count,
                              dnk_error *err) {
    dnk_view views[DNK_WALK_OPERANDS] = {0};
    *walk = (dnk_walk){0};
    for (size_t k = 0; k < count; k++) {
        const dnk_tensor *operand = operands[k];
        if (operand->rank > result->rank) return dnk_fail(err, DNK_INVALID_ARGUMENT, "an operand has too many axes");
        const dnk_view dense = dnk_view_of(operand);
        const size_t lead = result->rank - operand->rank;
        for (size_t axis = 0; axis < operand->rank; axis++) {
            const size_t size = operand->dims[axis];
            if (size != 1 && size != result->dims[lead + axis]) {
                return dnk_fail(err, DNK_INVALID_ARGUMENT, "the sizes %zu and %zu do not broadcast", size,
                                result->dims[lead + axis]);
            }
            views[k].strides[lead + axis] = size == 1 ? 0 : dense.strides[axis];
        }
    }
    dnk_walk_start(walk, result->rank, result->dims, views, count);
    return DNK_OK;
}

void dnk_walk_next(dnk_walk *walk) {
    walk->position += walk->length;
    for (size_t axis = 1; axis < walk->rank; axis++) {
        const bool wraps = ++walk->index[axis] == walk->dims[axis];
        const size_t moves = wraps ? 1 - walk->dims[axis] : 1;
        for (size_t k = 0; k < DNK_WALK_OPERANDS; k++) walk->views[k].first += moves * walk->views[k].strides[axis];
        if (!wraps) return;
        walk->index[axis] = 0;
    }
    walk->length = 0;
}

/* Called with a literal size, so that each memcpy becomes one move. */
static inline void copy_spaced(const dnk_walk *walk, const uint8_t *source, uint8_t *restrict run, size_t size) {
    for (size_t i = 0; i < walk->length; i++) memcpy(run + i * size, source + dnk_walk_at(walk, 0, i) * size, size);
}

void dnk_walk_copy(dnk_walk *walk, const void *source, const dnk_tensor *result) {
    const size_t size = dnk_dtype_size(result->dtype);
    for (; walk->length > 0; dnk_walk_next(walk)) {
        uint8_t *run = (uint8_t *)result->data + walk->position * size;
        if (walk->step[0] == 1) {
            memcpy(run, (const uint8_t *)source + walk->views[0].first * size, walk->length * size);
            continue;
        }
        switch (size) {
        case 1: copy_spaced(walk, source, run, 1); break;
        case 2: copy_spaced(walk, source, run, 2); break;
        case 4: copy_spaced(walk, source, run, 4); break;
        default: copy_spaced(walk, source, run, 8); break;
        }
    }
}
