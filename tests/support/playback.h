/* Plays a fixed list of steps on a sketched graph, through the back-end interface. */
#ifndef DNK_TESTS_PLAYBACK_H
#define DNK_TESTS_PLAYBACK_H

#include <stdbool.h>

#include "backend/backend.h"

enum { PLAYBACK_SEQUENCES = 3, PLAYBACK_CHUNK = 300 };

/* One segment, with seeded tokens. A count of 0 ends a list. */
typedef struct cue {
    size_t sequence;
    size_t position;
    size_t count;
    size_t wanted;
    size_t clean;
    bool joined;   /* It shares a step with the one before. */
    bool poisoned; /* Its tokens embed as NaNs, after the first `clean`. */
    /* Instead of a step, the first slot's rows may be written: with seeded values, or with those of sequence 0. */
    enum { STEPPED, SEEDED, COPIED } origin;
} cue;

/* The logits of all steps. */
typedef struct recording {
    float *values;
    size_t rows;
    size_t width;
} recording;

/* The context and the chunk of `options` are not used. A cue of a step has at most PLAYBACK_CHUNK tokens.
 * If a slot has a window, the chunk is that of the largest step, so that the rings are as small as they may be. */
recording play(const dnk_backend *backend, dnk_program_options options, const struct dnk_graph *graph, const cue *cues);

/* Each value is within `tolerance` times the largest of its row, or of 1. Frees `actual`. */
void assert_plays_alike(recording actual, const recording *expected, double tolerance);

#endif
