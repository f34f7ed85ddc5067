/* RoPE multiplies each pair of a key by a complex number z(position), so the key moves by z(new) / z(old). That holds
 * for any scaling of the frequencies or of the result, since the quotient cancels a factor instead of applying it
 * twice. */
#include "generate/mover.h"

#include <math.h>

#include "base/size.h"

/* A block is large enough that a GPU's transfers are few, and small enough that other sequences get their turn. */
enum { BLOCK_FLOATS = 1 << 17 };

dnk_status dnk_mover_init(dnk_mover *mover, dnk_program *program, dnk_turn *turn, size_t capacity, dnk_error *err) {
    size_t width = 1;
    size_t ring = 0;
    for (size_t i = 0; i < program->layer_count; i++) {
        const dnk_layer *layer = &program->layers[i];
        width = dnk_max(width, dnk_layer_width(layer));
        if (layer->window && layer->window < capacity) {
            ring = dnk_max(ring, dnk_ring_rows(layer->window, program->chunk));
        }
    }
    *mover = (dnk_mover){.program = program, .turn = turn, .block = dnk_divide_up(BLOCK_FLOATS, width)};
    size_t floats = 0;
    size_t bytes = 0;
    if (!dnk_size_mul(dnk_max(mover->block, ring), width, &floats) ||
        !dnk_size_mul(floats, 4 * sizeof(float), &bytes)) {
        return dnk_fail_memory(err);
    }
    DNK_TRY(dnk_region_create(bytes, "a context shift", &mover->memory, err));
    mover->keys = (float *)mover->memory.data;
    mover->values = mover->keys + floats;
    mover->turns = mover->values + floats;
    mover->origin = mover->turns + floats;
    return DNK_OK;
}

void dnk_mover_free(dnk_mover *mover) {
    dnk_region_free(&mover->memory);
}

/* Each angle is rounded to F32, as it is in a step. */
static void compute_turn(const dnk_layer *layer, size_t from, size_t to, float *turn) {
    for (size_t pair = 0; pair < layer->pairs; pair++) {
        const float before = (float)from * layer->frequencies[pair];
        const float after = (float)to * layer->frequencies[pair];
        turn[pair] = (float)cos((double)after - before);
        turn[layer->pairs + pair] = (float)sin((double)after - before);
    }
}

static void read_angles(const dnk_layer *layer, size_t position, float *out) {
    dnk_matrix_read(layer->cos, position, 0, layer->pairs, out);
    dnk_matrix_read(layer->sin, position, 0, layer->pairs, out + layer->pairs);
}

static void look_up_turn(const dnk_layer *layer, size_t from, size_t to, float *origin, float *turn) {
    const size_t pairs = layer->pairs;
    read_angles(layer, from, origin);
    read_angles(layer, to, turn);
    for (size_t pair = 0; pair < pairs; pair++) {
        const double old_cos = origin[pair];
        const double old_sin = origin[pairs + pair];
        const double new_cos = turn[pair];
        const double new_sin = turn[pairs + pair];
        const double norm = old_cos * old_cos + old_sin * old_sin;
        const double inverse = norm > 0 ? 1 / norm : 0;
        turn[pair] = (float)((new_cos * old_cos + new_sin * old_sin) * inverse);
        turn[pairs + pair] = (float)((new_sin * old_cos - new_cos * old_sin) * inverse);
    }
}

static void prepare_turns(const dnk_mover *mover, const dnk_layer *layer, size_t from, size_t to, size_t count) {
    for (size_t row = 0; row < count && layer->pairs; row++) {
        float *turn = mover->turns + row * 2 * layer->pairs;
        if (layer->frequencies) {
            compute_turn(layer, from + row, to + row, turn);
        } else {
            look_up_turn(layer, from + row, to + row, mover->origin, turn);
        }
    }
}

static void turn_keys(const dnk_mover *mover, const dnk_layer *layer, size_t count) {
    const size_t pairs = layer->pairs;
    for (size_t head = 0; head < count * layer->heads; head++) {
        const float *turn = mover->turns + head / layer->heads * 2 * pairs;
        for (size_t pair = 0; pair < pairs; pair++) {
            float *first = mover->keys + head * layer->head_size + (layer->interleaved ? 2 * pair : pair);
            float *second = first + (layer->interleaved ? 1 : pairs);
            const float turned = *first * turn[pair] - *second * turn[pairs + pair];
            *second = *second * turn[pair] + *first * turn[pairs + pair];
            *first = turned;
        }
    }
}

static bool same_angles(const dnk_layer *a, const dnk_layer *b) {
    return a->pairs == b->pairs && a->frequencies == b->frequencies && a->cos == b->cos && a->sin == b->sin;
}

/* Moves some rows, given by their new positions. `previous` is the last layer that had these rows moved, or NULL. */
static dnk_status move_rows(const dnk_mover *mover, dnk_cache_rows rows, size_t distance, const dnk_layer *previous,
                            dnk_error *err) {
    dnk_program *program = mover->program;
    const dnk_layer *layer = &program->layers[rows.layer];
    const size_t to = rows.position;
    if (!previous || !same_angles(layer, previous)) prepare_turns(mover, layer, to + distance, to, rows.count);
    dnk_turn_take(mover->turn);
    rows.position = to + distance;
    dnk_status status = program->backend->read_cache(program, &rows, err);
    if (status == DNK_OK) {
        turn_keys(mover, layer, rows.count);
        rows.position = to;
        status = program->backend->write_cache(program, &rows, err);
    }
    dnk_turn_pass(mover->turn);
    return status;
}

static dnk_status move_whole_layers(const dnk_mover *mover, dnk_state *state, const dnk_move *move, dnk_error *err) {
    const dnk_program *program = mover->program;
    for (size_t done = 0; done < move->count; done += mover->block) {
        const size_t count = dnk_min(mover->block, move->count - done);
        const dnk_layer *previous = NULL;
        for (size_t i = 0; i < program->layer_count; i++) {
            if (dnk_ring_has_lost(&program->layers[i], move->floor)) continue;
            const dnk_cache_rows rows = {state, i, move->to + done, count, mover->keys, mover->values};
            DNK_TRY(move_rows(mover, rows, move->from - move->to, previous, err));
            previous = &program->layers[i];
        }
    }
    return DNK_OK;
}

/* In a ring, a row's new place may be another's old one, so all are read before any is written. */
static dnk_status move_rings(const dnk_mover *mover, dnk_state *state, const dnk_move *move, dnk_error *err) {
    const dnk_program *program = mover->program;
    const dnk_layer *previous = NULL;
    for (size_t i = 0; i < program->layer_count; i++) {
        const dnk_layer *layer = &program->layers[i];
        const size_t first = dnk_window_start(layer->window, move->floor_after);
        const dnk_cache_rows rows = {state, i, first, move->to + move->count - first, mover->keys, mover->values};
        if (!dnk_ring_has_lost(layer, move->floor) || rows.count == 0) continue;
        if (previous && previous->window != layer->window) previous = NULL;
        DNK_TRY(move_rows(mover, rows, move->from - move->to, previous, err));
        previous = layer;
    }
    return DNK_OK;
}

dnk_status dnk_mover_run(const dnk_mover *mover, dnk_state *state, const dnk_move *move, dnk_error *err) {
    dnk_status status = move_whole_layers(mover, state, move, err);
    if (status == DNK_OK) status = move_rings(mover, state, move, err);
    dnk_region_discard(&mover->memory, (dnk_bytes){mover->memory.data, mover->memory.size});
    return dnk_annotate(err, status, "shifting the context");
}
