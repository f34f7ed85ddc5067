#include "support/playback.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "support/check.h"
#include "support/guarded.h"
#include "support/numbers.h"
#include "support/sketch.h"

/* Runs the step that starts at `next`, and returns the first cue of the following one. */
static const cue *play_step(dnk_program *program, dnk_state *const *states, const cue *next, dnk_random *random,
                            recording *out) {
    dnk_segment segments[PLAYBACK_SEQUENCES];
    int32_t tokens[PLAYBACK_SEQUENCES][PLAYBACK_CHUNK];
    dnk_step step = {.segments = segments};
    size_t wanted = 0;
    do {
        require(step.segment_count < PLAYBACK_SEQUENCES && next->count <= PLAYBACK_CHUNK);
        int32_t *ids = tokens[step.segment_count];
        for (size_t i = 0; i < next->count; i++) {
            ids[i] =
                next->poisoned && i >= next->clean ? SKETCH_NAN_TOKEN : random_between(random, 0, SKETCH_TOKENS - 1);
        }
        segments[step.segment_count++] =
            (dnk_segment){states[next->sequence], ids, next->count, next->position, next->wanted};
        wanted += next->wanted;
    } while ((++next)->joined);

    const size_t bytes = wanted * out->width * sizeof(float);
    step.logits = guarded_create(bytes);
    assert_ok(program->backend->step(program, &step, &test_error));
    memcpy(out->values + out->rows * out->width, step.logits, bytes);
    out->rows += wanted;
    guarded_free(step.logits);
    return next;
}

static void write_rows(dnk_program *program, dnk_state *const *states, dnk_slot slot, const cue *next,
                       dnk_random *random) {
    const size_t count = next->count * slot.heads * slot.head_size;
    float *room = guarded_create(2 * count * sizeof *room);
    dnk_cache_rows rows = {states[0], 0, next->position, next->count, room, room + count};
    random_floats(random, 2, 2 * count, room);
    if (next->origin == COPIED) assert_ok(program->backend->read_cache(program, &rows, &test_error));
    rows.state = states[next->sequence];
    assert_ok(program->backend->write_cache(program, &rows, &test_error));
    guarded_free(room);
}

static size_t chunk_for(const dnk_graph *graph, const cue *cues) {
    bool local = false;
    for (size_t i = 0; i < graph->slot_count; i++) local = local || graph->slots[i].window > 0;
    if (!local) return PLAYBACK_CHUNK;
    size_t largest = 1;
    for (size_t tokens = 0; cues->count; cues++) {
        tokens = cues->count + (cues->joined ? tokens : 0);
        if (cues->origin == STEPPED) largest = dnk_max(largest, tokens);
    }
    return largest;
}

recording play(const dnk_backend *backend, dnk_program_options options, const dnk_graph *graph, const cue *cues) {
    options.context = options.chunk = chunk_for(graph, cues);
    size_t rows = 0;
    for (const cue *next = cues; next->count; next++) {
        options.context = dnk_max(options.context, next->position + next->count);
        rows += next->wanted;
    }
    dnk_program *program = NULL;
    assert_ok(backend->compile(graph, &options, &program, &test_error));
    dnk_state *states[PLAYBACK_SEQUENCES];
    for (size_t i = 0; i < PLAYBACK_SEQUENCES; i++) {
        assert_ok(backend->create_state(program, options.context, &states[i], &test_error));
    }
    require(rows > 0);
    recording out = {calloc(rows * program->vocabulary, sizeof(float)), 0, program->vocabulary};
    require(out.values);
    dnk_random random = {8};
    while (cues->count) {
        if (cues->origin == STEPPED) {
            cues = play_step(program, states, cues, &random, &out);
        } else {
            write_rows(program, states, graph->slots[0], cues++, &random);
        }
    }
    for (size_t i = 0; i < PLAYBACK_SEQUENCES; i++) backend->destroy_state(states[i]);
    backend->destroy(program);
    return out;
}

void assert_plays_alike(recording actual, const recording *expected, double tolerance) {
    require(actual.rows == expected->rows && actual.width == expected->width);
    for (size_t first = 0; first < actual.rows * actual.width; first += actual.width) {
        double largest = 1;
        for (size_t i = first; i < first + actual.width; i++) largest = fmax(largest, fabsf(expected->values[i]));
        for (size_t i = first; i < first + actual.width; i++) {
            assert_near(actual.values[i], expected->values[i], tolerance * largest);
        }
    }
    free(actual.values);
}
