/* q4 with a whole zero point, which is all that an NPU takes. Rounding q4's own zero point would shift every weight of
 * a group one way, so this searches among whole ones: for several scales, the two nearest to centring the range. As in
 * q4, the scale that is kept leaves the error uncorrelated with the weights. */
#include "base/size.h"
#include "tensor/quantizers.h"

/* For each channel, weight = scale * (level - zero) over the levels 0 to 15. */
typedef struct grid {
    float scale[DNK_PANEL];
    float zero[DNK_PANEL];
} grid;

/* Sums of squares are weighted by the importance. */
typedef struct search {
    const float *weights;
    const float *importance;
    size_t group;
    float energy[DNK_PANEL];
    float explained[DNK_PANEL]; /* The part of `energy` that the best levels account for. */
    grid best;
} search;

static void try_grid(search *s, const grid *trial) {
    float inverse[DNK_PANEL];
    float least[DNK_PANEL];
    float most[DNK_PANEL];
    float squares[DNK_PANEL] = {0};
    float products[DNK_PANEL] = {0};
    DNK_EACH_LANE (lane) {
        inverse[lane] = 1 / trial->scale[lane];
        least[lane] = -trial->zero[lane];
        most[lane] = 15 - trial->zero[lane];
    }
    for (size_t k = 0; k < s->group; k++) {
        DNK_EACH_LANE (lane) {
            const float weight = s->weights[k * DNK_PANEL + lane];
            const float steps = dnk_clamp(dnk_round(weight * inverse[lane]), least[lane], most[lane]);
            const float weighted = steps * s->importance[k];
            squares[lane] += weighted * steps;
            products[lane] += weighted * weight;
        }
    }
    DNK_EACH_LANE (lane) {
        const float explained = products[lane] * products[lane] / squares[lane];
        const bool wins = explained > s->explained[lane]; /* A NaN, from a group of zeros, does not. */
        s->explained[lane] = wins ? explained : s->explained[lane];
        s->best.scale[lane] = wins ? s->energy[lane] / products[lane] : s->best.scale[lane];
        s->best.zero[lane] = wins ? trial->zero[lane] : s->best.zero[lane];
    }
}

void dnk_quantize_q4_whole(const float *weights, const float *importance, size_t group, dnk_block *out) {
    static const float steps_in_range[] = {15, 14.4F, 14.7F, 15.3F, 15.6F, 16};
    search s = {.weights = weights, .importance = importance, .group = group};
    float low[DNK_PANEL];
    float high[DNK_PANEL];
    dnk_block_range(weights, group, low, high);
    for (size_t k = 0; k < group; k++) {
        DNK_EACH_LANE (lane)
            s.energy[lane] += importance[k] * weights[k * DNK_PANEL + lane] * weights[k * DNK_PANEL + lane];
    }
    for (size_t i = 0; i < 2 * DNK_COUNT_OF(steps_in_range); i++) {
        const size_t choice = i / 2;
        const float steps = steps_in_range[choice];
        grid trial;
        DNK_EACH_LANE (lane) {
            trial.scale[lane] = (high[lane] - low[lane]) / steps + 1e-30F;
            const float centred = 7.5F - (high[lane] + low[lane]) / 2 / trial.scale[lane];
            trial.zero[lane] = dnk_clamp(dnk_round(centred - 0.5F) + (float)(i % 2), 0, 15);
        }
        if (i == 0) s.best = trial;
        try_grid(&s, &trial);
    }
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        out->scales[lane] = dnk_scale_round_up(s.best.scale[lane]);
        out->zeros[lane] = (int8_t)((int)s.best.zero[lane] - 8);
    }
    dnk_block_encode(weights, group, 4, 1, out);
}
