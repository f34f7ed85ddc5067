#include "backend/cpu/cache_q8.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "ops/model.h"

_Static_assert(DNK_MAX_HEAD_SIZE <= DNK_CODED_SPANS * DNK_CODED_SPAN, "a query has a bias for each span");

/* ---- Which layers ----
 *
 * A score's error is in proportion to rms(query) * rms(key) * sqrt(head size) * scale. In SmolLM2 that is near 4, and
 * the KL divergence, which grows with its square, is under 0.001. Biases or a norm's gains can make it hundreds. */

#define MOST_SENSITIVITY 7.0
#define USUAL_SQUARE 2.25 /* The mean square of what a projection gives, without its bias. */

/* The largest mean square of any run of `size` elements of a constant vector; 0 for anything else. */
static double largest_square(const dnk_value *vector, size_t size) {
    dnk_tensor tensor;
    if (!vector || !dnk_value_tensor(vector, &tensor) || !tensor.data) return 0;
    const size_t count = dnk_tensor_count(&tensor);
    double largest = 0;
    for (size_t first = 0; first < count; first += size) {
        float head[DNK_MAX_HEAD_SIZE];
        const size_t length = dnk_min(size, count - first);
        dnk_floats_load(tensor.dtype, tensor.data, first, length, head);
        double squares = 0;
        for (size_t i = 0; i < length; i++) squares += (double)head[i] * head[i];
        largest = fmax(largest, squares / (double)length);
    }
    return largest;
}

/* An estimate, for the largest head of the queries or the keys. */
static double mean_square(const dnk_value *value, size_t head_size) {
    double factor = 1;
    const dnk_node *node = value->producer;
    for (; node && (node->op == &dnk_op_rope || node->op == &dnk_op_scale); node = value->producer) {
        if (node->op == &dnk_op_scale) factor *= pow(((const dnk_scale_attrs *)node->attrs)->factor, 2);
        value = node->inputs[0];
    }
    if (node && (node->op == &dnk_op_rms_norm || node->op == &dnk_op_layer_norm)) {
        return factor * (largest_square(node->inputs[1], head_size) + largest_square(dnk_input(node, 2), head_size));
    }
    const dnk_value *bias = NULL;
    if (node && (node->op == &dnk_op_linear || node->op == &dnk_op_split_linear)) {
        size_t part = 0;
        while (node->outputs[part] != value) part++;
        bias = dnk_input(node, dnk_split_weights(part) + 1);
    }
    return factor * (USUAL_SQUARE + largest_square(bias, head_size));
}

bool dnk_cpu_suits_q8(const dnk_graph *graph, const dnk_node *node) {
    const dnk_attention_attrs *attrs = node->attrs;
    const size_t size = graph->slots[attrs->slot].head_size;
    const double squares =
        mean_square(node->inputs[DNK_ATTENTION_Q], size) * mean_square(node->inputs[DNK_ATTENTION_K], size);
    return sqrt(squares * (double)size) * fabsf(attrs->scale) <= MOST_SENSITIVITY;
}

/* ---- Vectors ---- */

typedef union coded_head {
    dnk_coded_vector vector;
    uint8_t room[sizeof(dnk_coded_vector) + DNK_MAX_HEAD_SIZE];
} coded_head;

/* A Hadamard transform of each block, whose size is the largest power of 2 that divides the width. Several blocks are
 * then mixed by a reflection. Each is its own inverse, and the two commute. */
void dnk_cpu_q8_turn(const dnk_cpu_slot *slot, const dnk_kernels *kernels, float *x) {
    const size_t width = slot->width;
    const size_t block = width & (~width + 1);
    for (size_t first = 0; first < width; first += block) kernels->attention->hadamard(x + first, block);
    const float factor = 2 * (float)block / (float)width;
    for (float *strip = x; strip < x + block && block < width; strip += DNK_PANEL) {
        float sums[DNK_PANEL] = {0};
        for (size_t first = 0; first < width; first += block) {
            for (size_t i = 0; i < DNK_PANEL; i++) sums[i] += strip[first + i];
        }
        for (size_t first = 0; first < width; first += block) {
            for (size_t i = 0; i < DNK_PANEL; i++) strip[first + i] -= factor * sums[i];
        }
    }
}

/* A row that was read from a q8 cache is whole multiples of its old scale, which is the new one or a neighbour. It gets
 * its old codes back, so that a restored sequence goes on as it would have. Any other row fails at once. */
static void recover_codes(const float *x, size_t width, dnk_coded_vector *out) {
    for (int32_t steps = -1; steps <= 1 && isnormal(out->scale); steps += 2) {
        const float scale = dnk_coded_scale(out->scale, steps);
        int8_t codes[DNK_MAX_HEAD_SIZE];
        size_t i = 0;
        for (; i < width; i++) {
            const float ratio = x[i] / scale;
            const int code = (int)(ratio + copysignf(0.5F, ratio));
            if (abs(code) > 127 || fabsf(ratio - (float)code) > 0.005F) break;
            codes[i] = (int8_t)code;
        }
        if (i < width) continue;
        out->scale = scale;
        memcpy(out->codes, codes, width);
        return;
    }
}

void dnk_cpu_q8_encode(const dnk_cpu_slot *slot, const dnk_kernels *kernels, const float *x, dnk_coded_role role,
                       dnk_coded_vector *out) {
    _Alignas(64) float turned[DNK_MAX_HEAD_SIZE];
    for (size_t i = 0; i < slot->head_size; i++) turned[i] = x[i];
    for (size_t i = slot->head_size; i < slot->width; i++) turned[i] = 0;
    dnk_cpu_q8_turn(slot, kernels, turned);
    kernels->attention->quantize(turned, slot->width, role, out);
    if (role != DNK_CODED_QUERY) recover_codes(turned, slot->width, out);
}

void dnk_cpu_q8_store_key(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                          const float *key) {
    coded_head coded;
    dnk_cpu_q8_encode(slot, kernels, key, DNK_CODED_KEY, &coded.vector);
    dnk_coded_page *page = dnk_cpu_keys(slot, head, position);
    page->scales[position % DNK_SCORE_BLOCK] = coded.vector.scale;
    const size_t width = slot->width;
    const uint32_t flip = kernels->attention->key_flip * 0x01010101U;
    uint8_t *first = page->codes + dnk_key_code_index(width, position % DNK_SCORE_BLOCK, 0);
    for (size_t i = 0; i < width; i += 4) {
        uint32_t four = 0;
        memcpy(&four, coded.vector.codes + i, sizeof four);
        four ^= flip;
        memcpy(first + dnk_key_code_index(width, 0, i), &four, sizeof four);
    }
}

/* A value that is not finite spoils its key's scale instead of its own. Masks replace scores, so only the tokens that
 * see it get a NaN. */
void dnk_cpu_q8_store_value(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                            const float *value) {
    coded_head coded;
    dnk_cpu_q8_encode(slot, kernels, value, DNK_CODED_VALUE, &coded.vector);
    const size_t place = position % DNK_SCORE_BLOCK;
    if (!isfinite(coded.vector.scale)) {
        ((dnk_coded_page *)dnk_cpu_keys(slot, head, position))->scales[place] = NAN;
        coded.vector.scale = 0;
    }
    dnk_coded_page *page = dnk_cpu_values(slot, head, position);
    page->scales[place] = coded.vector.scale;
    for (size_t first = 0; first < slot->width; first += DNK_PANEL) {
        uint8_t *strip = page->codes + dnk_value_code_index(place, first);
        for (size_t i = 0; i < DNK_PANEL; i++) {
            strip[dnk_value_code_index(0, i)] = (uint8_t)coded.vector.codes[first + i];
        }
    }
}

void dnk_cpu_q8_load(const dnk_cpu_slot *slot, const dnk_kernels *kernels, size_t head, size_t position,
                     dnk_coded_role role, float *out) {
    const bool key = role == DNK_CODED_KEY;
    const dnk_coded_page *page = key ? dnk_cpu_keys(slot, head, position) : dnk_cpu_values(slot, head, position);
    const size_t place = position % DNK_SCORE_BLOCK;
    float turned[DNK_MAX_HEAD_SIZE];
    for (size_t i = 0; i < slot->width; i++) {
        const int code = key ? page->codes[dnk_key_code_index(slot->width, place, i)] ^ kernels->attention->key_flip
                             : page->codes[dnk_value_code_index(place, i)];
        turned[i] = (float)(int8_t)code * page->scales[place];
    }
    dnk_cpu_q8_turn(slot, kernels, turned);
    memcpy(out, turned, slot->head_size * sizeof *out);
}
