/* Tiny decoder graphs with seeded weights, a line for each op. The graph owns all of their data. */
#ifndef DNK_TESTS_SKETCH_H
#define DNK_TESTS_SKETCH_H

#include "base/random.h"
#include "graph/decoder.h"
#include "ops/model.h"

/* One more token, the last, embeds as NaNs. */
enum { SKETCH_TOKENS = 61, SKETCH_NAN_TOKEN = SKETCH_TOKENS };

typedef struct sketch {
    dnk_graph *graph;
    dnk_decoder ports;
    dnk_random random;
    const dnk_packing *packings; /* New matrices take these in turn. With none, they stay plain F32. */
    size_t packing_count;
    size_t matrix_count;
    size_t window; /* With soft_cap: of the attention nodes that follow. */
    float soft_cap;
} sketch;

sketch sketch_begin(const dnk_packing *packings, size_t packing_count);

/* The wanted rows of `x` are the logits. */
void sketch_end(sketch *s, dnk_value *x);

dnk_value *sketch_vector(sketch *s, size_t size);
dnk_value *sketch_matrix(sketch *s, size_t channels, size_t depth);

/* Rows that int8 holds exactly in any span, so that an integer product of them is exact too. */
dnk_value *sketch_embedding(sketch *s, size_t width);

/* The token's row of `table`, [SKETCH_TOKENS][width], which is copied. */
dnk_value *sketch_lookup(sketch *s, const float *table, size_t width);

/* The gain varies only in sign, which keeps such rows exact. */
dnk_value *sketch_norm(sketch *s, dnk_value *x, size_t size);

dnk_value *sketch_linear(sketch *s, dnk_value *x, size_t channels, bool biased);
dnk_value *sketch_activation(sketch *s, dnk_value *x, dnk_activation kind);
dnk_value *sketch_gate(sketch *s, dnk_value *a, dnk_value *b);
dnk_value *sketch_residual(sketch *s, dnk_value *a, dnk_value *b);

const dnk_node *sketch_angles(sketch *s, size_t pairs);
dnk_value *sketch_rope(sketch *s, dnk_value *x, const dnk_node *angles, size_t head_size, bool interleaved);
dnk_value *sketch_attention(sketch *s, dnk_value *q, dnk_value *k, dnk_value *v, size_t head_size);

/* An embedding and `layers` whole layers, of odd sizes. Returns rows that are ready for a head. */
dnk_value *sketch_transformer(sketch *s, size_t layers);

#endif
