/* E0M4, from Transformer-Lite (arXiv 2403.20041). An affine map, v = weight * k + bias, moves a group into [2, 4),
 * where all halves share a sign and an exponent. The code is the top four fraction bits of v, rounded on the fifth,
 * so a GPU decodes it as 0x4000 | code << 6 = 2 + code / 8. The bias is cut to the same four bits, which keeps 0 exact.
 *
 * That is an affine code with scale 1 / (8k) and the whole zero point 8 * (bias - 2), and it is stored as one. */
#include "tensor/half.h"
#include "tensor/quantizers.h"

#define TOP (4 - 0x1p-9F) /* The largest half under 4. */

static int fraction_bits(float value) {
    return dnk_f16_from_f32(dnk_clamp(value, 2, TOP)) & 0x3FF;
}

void dnk_quantize_e0m4(const float *weights, const float *importance, size_t group, dnk_block *out) {
    (void)importance;
    float low[DNK_PANEL];
    float high[DNK_PANEL];
    dnk_block_range(weights, group, low, high);
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        /* k comes from the stored scale, so that rounding the scale costs nothing. */
        const float scale = dnk_scale_round_up((high[lane] - low[lane]) / (8 * (TOP - 2)));
        const float k = scale != 0 ? 1 / (8 * scale) : 0;
        const int zero = fraction_bits(2 - low[lane] * k) >> 6;
        const float bias = 2 + (float)zero / 8;
        out->scales[lane] = scale;
        out->zeros[lane] = (int8_t)((zero - 8) * 8);
        for (size_t depth = 0; depth < group; depth++) {
            const int code = (fraction_bits(weights[depth * DNK_PANEL + lane] * k + bias) + 32) >> 6;
            out->codes[depth][lane] = (int8_t)((code < 15 ? code : 15) - 8);
        }
    }
}
