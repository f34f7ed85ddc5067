/* Holds a back end, in each variant that runs here, against the reference back end.
 *
 * A conformance program tests the CPU unless it is called as `PROGRAM gpu VARIANT CACHE_DIR [TEST_PATTERN]`, which
 * tests/python/test_gpu_conformance.py does for each OpenCL runtime. `PROGRAM cpu VARIANT` tests one
 * kernel set with one count of threads, for an emulator. */
#ifndef DNK_TESTS_CONFORMANCE_H
#define DNK_TESTS_CONFORMANCE_H

#include "support/playback.h"
#include "support/sketch.h"

/* Of a row's largest value. */
#define EXACT 2e-5
#define HALF_CACHE 2e-3 /* A key may round to the next half. */
#define Q8_CACHE 7e-2   /* Against an F32 cache: queries, keys, weights and values are all rounded. */
#define INT8_ROWS 8e-2  /* Activations that are rounded, at each of several matrices. */

/* Call it first in main. Exits if the arguments are wrong. */
void conformance_begin(int argc, char **argv);

/* The back end under test, and options that choose its variant, if the arguments did. */
const dnk_backend *conformance_backend(dnk_program_options *options);

/* The tolerance is widened for a GPU variant that multiplies quantized weights in 16 bits. */
void conform(const char *what, const dnk_graph *graph, const cue *cues, dnk_dtype kv, double tolerance);

/* Fuses the graph, which must then hold `op`; expects exact results; and destroys it. */
void conform_fused(const char *what, sketch *s, const dnk_op *op, const cue *cues);

/* A Linear that has absorbed a norm, a bias and a residual. */
void conform_linear(const char *what, const dnk_packing *packings, size_t count, size_t depth, size_t channels,
                    const cue *cues);

typedef struct attention_shape {
    size_t kv_heads;
    size_t group;
    size_t head_size;
    size_t pairs; /* 0: no RoPE. */
    bool interleaved;
} attention_shape;

/* With each type of cache. */
void conform_attention(attention_shape shape, const cue *cues);

/* The same with a window and a soft cap. Either may be 0, for none. */
void conform_local_attention(attention_shape shape, size_t window, float soft_cap, const cue *cues);

#endif
