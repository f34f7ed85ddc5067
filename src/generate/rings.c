#include "generate/rings.h"

#include "base/size.h"

/* A ring holds window + chunk rows and a step looks back over window - 1, so whatever the window, a step may start this
 * far before the end. */
static size_t reach_of(const dnk_program *program) {
    return program->chunk + 1;
}

size_t dnk_ring_floor(const dnk_program *program, size_t end) {
    for (size_t i = 0; i < program->layer_count && program->rings; i++) {
        const size_t window = program->layers[i].window;
        if (window && end > dnk_ring_rows(window, program->chunk)) return end - reach_of(program);
    }
    return 0;
}

static size_t less(size_t value, size_t amount) {
    return value - dnk_min(value, amount);
}

/* A layer that has lost rows has lost the kept ones too, so its window must lie wholly within those that move. */
bool dnk_move_plan(const dnk_program *program, dnk_move *move) {
    const size_t end = move->to + move->count;
    move->floor_after = less(move->floor, move->from - move->to);
    for (size_t i = 0; i < program->layer_count; i++) {
        const dnk_layer *layer = &program->layers[i];
        if (!dnk_ring_has_lost(layer, move->floor)) continue;
        const size_t lowest = dnk_max(move->to + layer->window - 1, less(end, reach_of(program)));
        move->floor_after = dnk_max(move->floor_after, lowest);
    }
    return program->movable && move->floor_after <= end;
}
