/* Codes with no zero point, as in Q5_0 and Q6_K. There is one more code below zero than above, so a scale takes the
 * sign that puts the group's largest weight on that side. */
#include <math.h>

#include "base/size.h"
#include "tensor/quantizers.h"

typedef struct search {
    const float *weights;
    const float *importance;
    size_t group;
    float middle;
    float error[DNK_PANEL];
    float best[DNK_PANEL];
} search;

/* Rounds with `scales`, and fits the scale to those codes by weighted least squares. */
static void try_scales(search *s, const float *scales) {
    float inverse[DNK_PANEL];
    float squares[DNK_PANEL] = {0};
    float products[DNK_PANEL] = {0};
    float errors[DNK_PANEL] = {0};
    const float middle = s->middle;
    DNK_EACH_LANE (lane) inverse[lane] = 1 / scales[lane];
    for (size_t k = 0; k < s->group; k++) {
        DNK_EACH_LANE (lane) {
            const float steps = s->weights[k * DNK_PANEL + lane] * inverse[lane];
            const float code = dnk_clamp(dnk_round(steps), -middle, middle - 1);
            const float weighted = (steps - code) * s->importance[k];
            squares[lane] += code * code * s->importance[k];
            products[lane] += weighted * code;
            errors[lane] += weighted * (steps - code);
        }
    }
    DNK_EACH_LANE (lane) {
        const float stretch = products[lane] / (squares[lane] + 1e-30F);
        const float error = (errors[lane] - stretch * products[lane]) * scales[lane] * scales[lane];
        const bool wins = error < s->error[lane];
        s->error[lane] = wins ? error : s->error[lane];
        s->best[lane] = wins ? scales[lane] * (1 + stretch) : s->best[lane];
    }
}

void dnk_quantize_symmetric(const float *weights, const float *importance, size_t group, size_t bits, dnk_block *out) {
    static const float overshoots[] = {0, 0.4F, -0.4F, 0.8F, -0.8F}; /* Of the largest weight, in steps. */
    search s = {.weights = weights, .importance = importance, .group = group, .middle = (float)(1 << (bits - 1))};
    float low[DNK_PANEL];
    float high[DNK_PANEL];
    dnk_block_range(weights, group, low, high);
    DNK_EACH_LANE (lane) s.error[lane] = INFINITY;
    for (size_t i = 0; i < DNK_COUNT_OF(overshoots); i++) {
        float scales[DNK_PANEL];
        DNK_EACH_LANE (lane) {
            const float largest = high[lane] > -low[lane] ? high[lane] + 1e-15F : low[lane] - 1e-15F;
            scales[lane] = -largest / (s.middle + overshoots[i]);
        }
        try_scales(&s, scales);
    }
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        out->scales[lane] = copysignf(dnk_scale_round_up(fabsf(s.best[lane])), s.best[lane]);
        out->zeros[lane] = 0;
    }
    dnk_block_encode(weights, group, bits, 0, out);
}

void dnk_section_share_scales(dnk_block *blocks, size_t count) {
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        float largest = 1e-15F;
        for (size_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(blocks[i].scales[lane]));
        const float shared = dnk_scale_round_up(largest / INT8_MAX);
        for (size_t i = 0; i < count; i++) {
            const float ratio = blocks[i].scales[lane] / shared;
            const float factor = copysignf(fmaxf(dnk_round(fabsf(ratio)), 1), ratio);
            blocks[i].scale_factors.section[lane] = shared;
            blocks[i].scale_factors.group[lane] = (int8_t)(int)factor;
            blocks[i].scales[lane] = shared * factor;
        }
    }
}
