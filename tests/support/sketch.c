#include "support/sketch.h"

#include <math.h>

#include "support/check.h"
#include "support/coded_matrix.h"
#include "support/numbers.h"

sketch sketch_begin(const dnk_packing *packings, size_t packing_count) {
    sketch s = {.random = {7}, .packings = packings, .packing_count = packing_count};
    assert_ok(dnk_graph_create(&s.graph, &test_error));
    s.ports = dnk_decoder_begin(s.graph);
    return s;
}

static dnk_value *checked(const sketch *s, dnk_value *value) {
    assert_ok(dnk_graph_status(s->graph, &test_error));
    require(value);
    return value;
}

void sketch_end(sketch *s, dnk_value *x) {
    dnk_decoder_end(s->graph, checked(s, DNK_APPLY(s->graph, &dnk_op_select_rows, "wanted", NULL, x, s->ports.rows)));
}

static size_t width_of(const dnk_value *x) {
    return (size_t)dnk_dim_range(x->type.dims[x->type.rank - 1]).high;
}

static float *new_floats(sketch *s, float reach, size_t count) {
    float *values = dnk_graph_alloc(s->graph, count, sizeof *values);
    require(values);
    random_floats(&s->random, reach, count, values);
    return values;
}

static dnk_value *vector_of(sketch *s, float *values, size_t size) {
    return dnk_graph_constant(s->graph, "", &(dnk_tensor){DNK_F32, 1, {size}, .data = values});
}

dnk_value *sketch_vector(sketch *s, size_t size) {
    return checked(s, vector_of(s, new_floats(s, 1, size), size));
}

dnk_value *sketch_matrix(sketch *s, size_t channels, size_t depth) {
    const dnk_matrix plain = plain_matrix(new_floats(s, 2 / sqrtf((float)depth), channels * depth), channels, depth);
    if (s->packing_count == 0) return checked(s, dnk_graph_matrix(s->graph, "", &plain));

    const dnk_packing *packing = &s->packings[s->matrix_count++ % s->packing_count];
    const bool coded = packing->format->bits && !packing->format->quantize;
    dnk_matrix source =
        coded ? coded_matrix_create(packing->format, packing->group, channels, depth, false, &s->random) : plain;
    dnk_matrix packed = packed_matrix_create(&source, packing);
    uint8_t *room = dnk_graph_alloc(s->graph, packed.data.size + DNK_PANELS_ALIGNMENT, 1);
    require(room);
    dnk_matrix owned = packed;
    owned.data.data = memcpy(room + -(uintptr_t)room % DNK_PANELS_ALIGNMENT, packed.data.data, packed.data.size);
    test_matrix_free(&packed);
    if (coded) test_matrix_free(&source);
    return checked(s, dnk_graph_matrix(s->graph, "", &owned));
}

static dnk_value *embed(sketch *s, const float *table, size_t tokens, size_t width) {
    const dnk_matrix matrix = plain_matrix(table, tokens, width);
    return checked(
        s, DNK_APPLY(s->graph, &dnk_op_embedding, "", NULL, s->ports.tokens, dnk_graph_matrix(s->graph, "", &matrix)));
}

dnk_value *sketch_lookup(sketch *s, const float *table, size_t width) {
    return embed(s, dnk_graph_copy(s->graph, table, SKETCH_TOKENS * width, sizeof *table), SKETCH_TOKENS, width);
}

dnk_value *sketch_embedding(sketch *s, size_t width) {
    float *table = new_floats(s, 127, (SKETCH_TOKENS + 1) * width);
    for (size_t i = 0; i < (SKETCH_TOKENS + 1) * width; i++) {
        const float code = i % width % 16 == 0 ? copysignf(127, table[i]) : rintf(table[i]);
        const size_t token = i / width;
        table[i] = token == SKETCH_NAN_TOKEN ? NAN : code / (float)(64 + token);
    }
    return embed(s, table, SKETCH_TOKENS + 1, width);
}

dnk_value *sketch_norm(sketch *s, dnk_value *x, size_t size) {
    float *gain = new_floats(s, 1, size);
    for (size_t i = 0; i < size; i++) gain[i] = copysignf(0.9F, gain[i]);
    const dnk_norm_attrs attrs = {.epsilon = 0.05F}; /* Large enough to show if it is lost. */
    return checked(s, DNK_APPLY(s->graph, &dnk_op_rms_norm, "", &attrs, x, vector_of(s, gain, size)));
}

dnk_value *sketch_linear(sketch *s, dnk_value *x, size_t channels, bool biased) {
    dnk_value *weights = sketch_matrix(s, channels, width_of(x));
    dnk_value *bias = biased ? sketch_vector(s, channels) : NULL;
    return checked(s, DNK_APPLY(s->graph, &dnk_op_linear, "", NULL, x, weights, bias));
}

dnk_value *sketch_activation(sketch *s, dnk_value *x, dnk_activation kind) {
    return checked(s, DNK_APPLY(s->graph, &dnk_op_activation, "", &(dnk_activation_attrs){kind}, x));
}

dnk_value *sketch_gate(sketch *s, dnk_value *a, dnk_value *b) {
    return checked(s, DNK_APPLY(s->graph, &dnk_op_gate, "", NULL, a, b));
}

dnk_value *sketch_residual(sketch *s, dnk_value *a, dnk_value *b) {
    return checked(s, DNK_APPLY(s->graph, &dnk_op_residual, "", NULL, a, b));
}

const dnk_node *sketch_angles(sketch *s, size_t pairs) {
    dnk_value *inputs[] = {s->ports.positions, vector_of(s, new_floats(s, 1, pairs), pairs)};
    return checked(s, dnk_first_output(dnk_graph_node(s->graph, &dnk_op_rope_angles, "", inputs, 2, NULL, 2)))
        ->producer;
}

dnk_value *sketch_rope(sketch *s, dnk_value *x, const dnk_node *angles, size_t head_size, bool interleaved) {
    const dnk_rope_attrs attrs = {(int64_t)head_size, interleaved};
    return checked(s, DNK_APPLY(s->graph, &dnk_op_rope, "", &attrs, x, angles->outputs[0], angles->outputs[1]));
}

dnk_value *sketch_attention(sketch *s, dnk_value *q, dnk_value *k, dnk_value *v, size_t head_size) {
    const size_t slot = dnk_graph_slot(
        s->graph, (dnk_slot){.heads = width_of(k) / head_size, .head_size = head_size, .window = s->window});
    const dnk_attention_attrs attrs = {
        .slot = (int64_t)slot, .scale = 1 / sqrtf((float)head_size), .soft_cap = s->soft_cap};
    return checked(s, DNK_APPLY(s->graph, &dnk_op_attention, "", &attrs, q, k, v));
}

dnk_value *sketch_transformer(sketch *s, size_t layers) {
    enum { WIDTH = 35, HEAD = 10, INNER = 51 };
    dnk_value *x = sketch_embedding(s, WIDTH);
    const dnk_node *angles = sketch_angles(s, HEAD / 2);
    for (size_t layer = 0; layer < layers; layer++) {
        dnk_value *normal = sketch_norm(s, x, WIDTH);
        dnk_value *q = sketch_linear(s, normal, 4 * HEAD, true);
        dnk_value *k = sketch_linear(s, normal, 2 * HEAD, true);
        dnk_value *v = sketch_linear(s, normal, 2 * HEAD, false);
        q = sketch_rope(s, q, angles, HEAD, false);
        k = sketch_rope(s, k, angles, HEAD, false);
        x = sketch_residual(s, x, sketch_linear(s, sketch_attention(s, q, k, v, HEAD), WIDTH, false));
        normal = sketch_norm(s, x, WIDTH);
        dnk_value *gate = sketch_activation(s, sketch_linear(s, normal, INNER, false), DNK_SILU);
        dnk_value *gated = sketch_gate(s, gate, sketch_linear(s, normal, INNER, false));
        x = sketch_residual(s, x, sketch_linear(s, gated, WIDTH, false));
    }
    return sketch_norm(s, x, WIDTH);
}
