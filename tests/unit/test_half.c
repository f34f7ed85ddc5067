/* Conversions, against the formats' definitions in double precision. */
#include <float.h>
#include <math.h>

#include "support/check.h"
#include "tensor/dtype.h"
#include "tensor/half.h"

typedef struct small_float {
    int fraction_bits;
    int bias;
    float (*widen)(uint16_t);
    uint16_t (*narrow)(float);
} small_float;

static const small_float types[] = {{10, 15, dnk_f32_from_f16, dnk_f16_from_f32},
                                    {7, 127, dnk_f32_from_bf16, dnk_bf16_from_f32}};

static unsigned infinity_of(const small_float *type) {
    return (2U * (unsigned)type->bias + 1) << type->fraction_bits;
}

/* The pattern of infinity counts as the next power of two, as it does in rounding. */
static double magnitude_of(const small_float *type, unsigned bits) {
    const int exponent = (int)(bits >> type->fraction_bits);
    const double fraction = ldexp(bits & ((1U << type->fraction_bits) - 1), -type->fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - type->bias) : ldexp(fraction, 1 - type->bias);
}

TEST(every_value_widens_exactly_and_comes_back) {
    for (const small_float *type = types; type < types + 2; type++) {
        for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
            const float value = type->widen((uint16_t)bits);
            const unsigned rest = bits & 0x7FFF;
            require((signbit(value) != 0) == bits >> 15);
            if (rest > infinity_of(type)) {
                require(isnan(value) && (type->narrow(value) & 0x7FFFU) > infinity_of(type));
                continue;
            }
            require(fabsf(value) == (rest == infinity_of(type) ? INFINITY : magnitude_of(type, rest)));
            assert_int_equal(type->narrow(value), bits);
        }
    }
}

TEST(narrowing_rounds_to_nearest_and_ties_to_even) {
    for (const small_float *type = types; type < types + 2; type++) {
        for (unsigned bits = 0; bits < infinity_of(type); bits++) {
            const float tie = (float)((magnitude_of(type, bits) + magnitude_of(type, bits + 1)) / 2);
            assert_int_equal(type->narrow(nextafterf(tie, 0)), bits);
            assert_int_equal(type->narrow(tie), bits + bits % 2);
            assert_int_equal(type->narrow(-tie), 0x8000 + bits + bits % 2);
            assert_int_equal(type->narrow(nextafterf(tie, INFINITY)), bits + 1);
        }
        assert_int_equal(type->narrow(FLT_MAX), infinity_of(type));
        assert_int_equal(type->narrow(-FLT_TRUE_MIN), 0x8000);
    }
}

TEST(a_nan_with_only_low_bits_stays_a_nan) {
    for (const small_float *type = types; type < types + 2; type++) {
        require(isnan(type->widen(type->narrow(dnk_f32_from_bits(0x7F800001U)))));
        require(isnan(type->widen(type->narrow(dnk_f32_from_bits(0xFFFFFFFFU)))));
    }
}

TEST(arrays_convert_at_any_alignment) {
    static const float values[] = {1.5F, -0.25F, 96};
    static const dnk_dtype dtypes[] = {DNK_F32, DNK_F16, DNK_BF16, DNK_F64};
    static const uint8_t last_bytes[] = {0x42, 0x56, 0x42, 0x40}; /* Of 96. */
    for (size_t i = 0; i < sizeof last_bytes; i++) {
        uint8_t bytes[1 + 4 * sizeof(double)] = {0};
        float back[4];
        dnk_floats_store(dtypes[i], bytes + 1, 1, 3, values);
        assert_int_equal(bytes[4 * dnk_dtype_size(dtypes[i])], last_bytes[i]);
        dnk_floats_load(dtypes[i], bytes + 1, 0, 4, back);
        require(back[0] == 0);
        assert_memory_equal(back + 1, values, sizeof values);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_widens_exactly_and_comes_back),
        cmocka_unit_test(narrowing_rounds_to_nearest_and_ties_to_even),
        cmocka_unit_test(a_nan_with_only_low_bits_stays_a_nan),
        cmocka_unit_test(arrays_convert_at_any_alignment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
