/* The 4-bit quantizer whose zero points are whole. */
#include <math.h>

#include "support/check.h"
#include "support/numbers.h"
#include "tensor/half.h"
#include "tensor/quantizers.h"

enum { GROUP = 32, COUNT = GROUP * DNK_PANEL, BLOCKS = 50 };

static double squared_error(const float *weights, const float *importance, const dnk_block *block) {
    double sum = 0;
    for (size_t k = 0; k < GROUP; k++) {
        for (size_t lane = 0; lane < DNK_PANEL; lane++) {
            assert_true(block->zeros[lane] >= -8 && block->zeros[lane] <= 7);
            assert_true(dnk_f32_from_f16(dnk_f16_from_f32(block->scales[lane])) == block->scales[lane]);
            const float value = block->scales[lane] * (float)(block->codes[k][lane] - block->zeros[lane]);
            sum += importance[k] * pow((double)value - weights[k * DNK_PANEL + lane], 2);
        }
    }
    return sum;
}

/* What ONNX Runtime's own quantizer does. */
static void quantize_by_range(const float *weights, dnk_block *out) {
    float low[DNK_PANEL];
    float high[DNK_PANEL];
    dnk_block_range(weights, GROUP, low, high);
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        out->scales[lane] = dnk_scale_round_up((high[lane] - low[lane]) / 15);
        out->zeros[lane] = (int8_t)(lroundf(-low[lane] / out->scales[lane]) - 8);
    }
    dnk_block_encode(weights, GROUP, 4, 1, out);
}

static double share_of_plain_error(float heaviest) {
    dnk_random random = {4};
    float importance[GROUP];
    double ours = 0;
    double plain = 0;
    for (size_t k = 0; k < GROUP; k++) importance[k] = k == 3 ? heaviest : 1;
    for (size_t i = 0; i < BLOCKS; i++) {
        float weights[COUNT];
        float more[COUNT];
        dnk_block block;
        random_floats(&random, 0.1F, COUNT, weights);
        random_floats(&random, 0.1F, COUNT, more);
        for (size_t j = 0; j < COUNT; j++) weights[j] += more[j];
        dnk_quantize_q4_whole(weights, importance, GROUP, &block);
        ours += squared_error(weights, importance, &block);
        quantize_by_range(weights, &block);
        plain += squared_error(weights, importance, &block);
    }
    return ours / plain;
}

static void it_beats_the_range_and_heeds_the_importance(void **state) {
    (void)state;
    assert_true(share_of_plain_error(1) < 0.95);
    assert_true(share_of_plain_error(100) < 0.5);
}

static void a_constant_group_comes_back(void **state) {
    (void)state;
    static const float constants[DNK_PANEL] = {0, 1, -1, 60000, -60000, 0.003F, 1e-30F};
    float weights[COUNT];
    float importance[GROUP];
    dnk_block block;
    for (size_t i = 0; i < COUNT; i++) weights[i] = constants[i % DNK_PANEL];
    for (size_t k = 0; k < GROUP; k++) importance[k] = 1;
    dnk_quantize_q4_whole(weights, importance, GROUP, &block);
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        const float value = block.scales[lane] * (float)(block.codes[0][lane] - block.zeros[lane]);
        assert_near(value, constants[lane], 0.002 * fabsf(constants[lane]) + 1e-7);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_beats_the_range_and_heeds_the_importance),
                                       cmocka_unit_test(a_constant_group_comes_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
