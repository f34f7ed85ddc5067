/* What the quantizers share, and the simplest of them. Loops run across a panel's channels, so that they vectorise
 * with no change in the order of any sum. */
#include "tensor/quantizers.h"

#include "tensor/half.h"

void dnk_block_range(const float *restrict weights, size_t group, float *restrict low, float *restrict high) {
    for (size_t lane = 0; lane < DNK_PANEL; lane++) low[lane] = high[lane] = 0;
    for (size_t k = 0; k < group; k++) {
        DNK_EACH_LANE (lane) {
            const float weight = weights[k * DNK_PANEL + lane];
            low[lane] = weight < low[lane] ? weight : low[lane];
            high[lane] = weight > high[lane] ? weight : high[lane];
        }
    }
}

float dnk_scale_round_up(float scale) {
    const uint16_t nearest = dnk_f16_from_f32(scale);
    return dnk_f32_from_f16((uint16_t)(nearest + (dnk_f32_from_f16(nearest) < scale)));
}

void dnk_block_encode(const float *restrict weights, size_t group, size_t bits, float zero_step,
                      dnk_block *restrict block) {
    const float most = (float)(1 << (bits - 1)) - 1;
    float inverse[DNK_PANEL];
    float zero[DNK_PANEL];
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        inverse[lane] = block->scales[lane] != 0 ? 1 / block->scales[lane] : 0;
        zero[lane] = (float)block->zeros[lane] * zero_step;
    }
    for (size_t k = 0; k < group; k++) {
        DNK_EACH_LANE (lane) {
            const float code =
                dnk_clamp(dnk_round(weights[k * DNK_PANEL + lane] * inverse[lane] + zero[lane]), -most - 1, most);
            block->codes[k][lane] = (int8_t)(int)code;
        }
    }
}

/* Symmetric, with the largest magnitude at 127. */
void dnk_quantize_q8(const float *weights, const float *importance, size_t group, dnk_block *out) {
    (void)importance;
    float low[DNK_PANEL];
    float high[DNK_PANEL];
    dnk_block_range(weights, group, low, high);
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        out->scales[lane] = dnk_scale_round_up((high[lane] >= -low[lane] ? high[lane] : -low[lane]) / 127);
        out->zeros[lane] = 0;
    }
    dnk_block_encode(weights, group, 8, 0, out);
}
