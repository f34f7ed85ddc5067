/* The weight formats, their quantizers and the packed layout. */
#include <math.h>
#include <stdalign.h>

#include "base/size.h"
#include "support/check.h"
#include "support/coded_matrix.h"
#include "support/numbers.h"
#include "tensor/half.h"

enum { CHANNELS = 37, DEPTH = 300, COUNT = CHANNELS * DEPTH };

/* Bell-shaped, with another spread in each channel. */
static void fill_weights(float *weights) {
    dnk_random random = {9};
    for (size_t i = 0; i < COUNT; i++) {
        float terms[4];
        const size_t channel = i / DEPTH;
        random_floats(&random, 0.01F * (float)(1 + channel), 4, terms);
        weights[i] = terms[0] + terms[1] + terms[2] + terms[3];
    }
}

static void read_all(const dnk_matrix *matrix, float *out) {
    for (size_t channel = 0; channel < matrix->channels; channel++, out += matrix->depth) {
        const size_t cut = channel % matrix->depth; /* A read may start anywhere. */
        dnk_matrix_read(matrix, channel, 0, cut, out);
        dnk_matrix_read(matrix, channel, cut, matrix->depth - cut, out + cut);
    }
}

static void round_trip(const float *weights, dnk_packing packing, float *out) {
    const dnk_matrix plain = plain_matrix(weights, CHANNELS, DEPTH);
    dnk_matrix packed = packed_matrix_create(&plain, &packing);
    read_all(&packed, out);
    test_matrix_free(&packed);
}

typedef struct range {
    double low, high;
} range;

/* Of the group that holds weight number `index`, widened to include 0. */
static range range_around(const float *weights, size_t group, size_t index) {
    const size_t start = index % DEPTH / group * group;
    range r = {0, 0};
    for (size_t k = start; k < dnk_min(start + group, DEPTH); k++) {
        const double weight = weights[index / DEPTH * DEPTH + k];
        r = (range){weight < r.low ? weight : r.low, weight > r.high ? weight : r.high};
    }
    return r;
}

/* ---- Layout ---- */

TEST(formats_are_found_by_name) {
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        require(dnk_format_find(dnk_str_of((*format)->name)) == *format);
    }
    assert_null(dnk_format_find(dnk_str_of("q")));
}

TEST(the_bytes_lie_as_the_header_draws_them) {
    dnk_random random = {10};
    for (int wide = 0; wide < 2; wide++) {
        const dnk_format *format = wide ? &dnk_format_q8_wide : &dnk_format_q4;
        const size_t header = wide ? 80 : 48;
        const size_t block_bytes = header + (wide ? 256 : 128);
        dnk_matrix coded = coded_matrix_create(format, 16, 32, 32, false, &random);
        dnk_matrix packed = packed_matrix_create(&coded, &(dnk_packing){format, 16, NULL});
        assert_int_equal(packed.data.size, 4 * block_bytes);
        /* Channel 19 at depth 29 is lane 3 and depth 13 of the second panel's second block. */
        const dnk_block *block = coded_matrix_block(&coded, 19, 29);
        const uint8_t *bytes = packed.data.data + 3 * block_bytes;
        float scale = 0;
        dnk_floats_load(wide ? DNK_F32 : DNK_F16, bytes, 3, 1, &scale);
        require(scale == block->scales[3] && (int8_t)bytes[header - 16 + 3] == block->zeros[3]);
        if (wide) require((int8_t)bytes[header + 3 * 64 + 3 * 4 + 1] == block->codes[13][3]);
        if (!wide) require(bytes[header + 64 + 3 * 4 + 1] == block->codes[9][3] + 8 + 16 * (block->codes[13][3] + 8));
        test_matrix_free(&packed);
        test_matrix_free(&coded);
    }
}

TEST(quantized_weights_keep_their_values_and_their_bytes) {
    dnk_random random = {11};
    float expected[COUNT];
    float actual[COUNT];
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        for (size_t group = DNK_MIN_GROUP; (*format)->bits && group <= DNK_MAX_GROUP; group *= 2) {
            if (!dnk_format_takes_group(*format, group)) continue;
            const dnk_packing packing = {*format, group, NULL};
            dnk_matrix coded = coded_matrix_create(*format, group, CHANNELS, DEPTH, false, &random);
            dnk_matrix packed = packed_matrix_create(&coded, &packing);
            dnk_matrix again = packed_matrix_create(&packed, &packing);
            read_all(&coded, expected);
            read_all(&packed, actual);
            assert_memory_equal(actual, expected, sizeof actual);
            assert_memory_equal(again.data.data, packed.data.data, packed.data.size);
            test_matrix_free(&again);
            test_matrix_free(&packed);
            test_matrix_free(&coded);
        }
    }
}

static bool takes_floats(const dnk_format *format) {
    return format->bits == 0 || format->quantize;
}

TEST(either_plain_layout_packs_alike_and_missing_channels_are_zero) {
    float weights[COUNT];
    float transposed[COUNT];
    fill_weights(weights);
    for (size_t i = 0; i < COUNT; i++) transposed[i % DEPTH * CHANNELS + i / DEPTH] = weights[i];
    const dnk_matrix rows = plain_matrix(weights, CHANNELS, DEPTH);
    dnk_matrix columns = plain_matrix(transposed, CHANNELS, DEPTH);
    columns.layout = &dnk_layout_columns;
    columns.stride = CHANNELS;
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        if (!takes_floats(*format)) continue;
        const dnk_packing packing = {*format, (*format)->default_group, NULL};
        dnk_matrix a = packed_matrix_create(&rows, &packing);
        dnk_matrix b = packed_matrix_create(&columns, &packing);
        assert_memory_equal(a.data.data, b.data.data, a.data.size);
        for (size_t channel = CHANNELS; channel < dnk_round_up(CHANNELS, DNK_PANEL); channel++) {
            float padding[DEPTH];
            dnk_matrix_read(&a, channel, 0, DEPTH, padding);
            for (size_t k = 0; k < DEPTH; k++) require(padding[k] == 0);
        }
        test_matrix_free(&b);
        test_matrix_free(&a);
    }
}

TEST(weights_that_a_format_cannot_hold_are_refused) {
    static const float values[] = {1, NAN, INFINITY, -INFINITY, -9e6F, 3e38F};
    uint8_t out[DNK_PANEL * 64 * sizeof(float)];
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        for (size_t i = 0; i < DNK_COUNT_OF(values) && takes_floats(*format); i++) {
            float weights[3 * 20] = {[59] = values[i]};
            const dnk_matrix plain = plain_matrix(weights, 3, 20);
            const bool fits = i == 0 || (*format == &dnk_format_f32 && isfinite(values[i]));
            assert_int_equal(dnk_panels_pack(&plain, &(dnk_packing){*format, (*format)->default_group, NULL}, 0, out),
                             fits);
        }
    }
}

TEST(packed_bytes_from_a_file_are_checked) {
    alignas(DNK_PANELS_ALIGNMENT) static const uint8_t data[256];
    const dnk_bytes block = {data, 176};
    const dnk_format *q4 = &dnk_format_q4;
    dnk_matrix m;
    assert_ok(dnk_panels_open(q4, 16, 3, 5, block, &m, &test_error));
    assert_fails(dnk_panels_open(q4, 16, 17, 5, block, &m, &test_error), DNK_INVALID_MODEL, "176 bytes");
    assert_fails(dnk_panels_open(q4, 16, 0, 5, block, &m, &test_error), DNK_INVALID_MODEL, "each side");
    assert_fails(dnk_panels_open(q4, 16, 3, SIZE_MAX, block, &m, &test_error), DNK_INVALID_MODEL, "each side");
    assert_fails(dnk_panels_open(q4, 48, 3, 5, block, &m, &test_error), DNK_INVALID_MODEL, "groups of 48");
    assert_fails(dnk_panels_open(q4, 0, 3, 5, block, &m, &test_error), DNK_INVALID_MODEL, "groups of 0");
    assert_fails(dnk_panels_open(&dnk_format_f16, 16, 3, 5, block, &m, &test_error), DNK_INVALID_MODEL, "groups");
    assert_fails(dnk_panels_open(q4, 16, 3, 5, (dnk_bytes){data + 16, 176}, &m, &test_error), DNK_INVALID_MODEL,
                 "not aligned");
}

/* ---- Quantizers ---- */

TEST(float_formats_and_q8_round_to_the_nearest) {
    float weights[COUNT];
    float back[COUNT] = {0};
    fill_weights(weights);
    round_trip(weights, (dnk_packing){&dnk_format_f32, 0, NULL}, back);
    assert_memory_equal(back, weights, sizeof back);
    round_trip(weights, (dnk_packing){&dnk_format_f16, 0, NULL}, back);
    for (size_t i = 0; i < COUNT; i++) assert_near(back[i], weights[i], fabsf(weights[i]) * 0x1p-11 + 0x1p-25);
    round_trip(weights, (dnk_packing){&dnk_format_q8, 32, NULL}, back);
    for (size_t i = 0; i < COUNT; i++) {
        const range r = range_around(weights, 32, i);
        assert_near(back[i], weights[i], 0.501 * fmax(r.high, -r.low) / 127);
    }
}

TEST(awkward_groups_come_back_close) {
    static const dnk_format *const formats[] = {&dnk_format_e0m4, &dnk_format_q4, &dnk_format_q8};
    float weights[COUNT];
    float back[COUNT] = {0};
    fill_weights(weights);
    for (size_t i = 0; i < COUNT; i++) {
        const float w = weights[i];
        const float kinds[] = {0,     0.3F,      -0.3F,      fabsf(w), -fabsf(w),      5 + w,
                               w - 5, w * 1e-6F, w * 1e-30F, w * 1e5F, i % 32 ? w : 40};
        weights[i] = kinds[i / DEPTH % DNK_COUNT_OF(kinds)];
    }
    for (size_t f = 0; f < DNK_COUNT_OF(formats); f++) {
        round_trip(weights, (dnk_packing){formats[f], 32, NULL}, back);
        for (size_t i = 0; i < COUNT; i++) {
            const range r = range_around(weights, 32, i);
            name_case("%s, channel %zu", formats[f]->name, i / DEPTH);
            /* Two steps, for the ends that are clipped; and no step is finer than the least half. */
            assert_near(back[i], weights[i], r.high == r.low ? 0 : (r.high - r.low) * 2 / 15 + 0x1p-24);
        }
    }
}

/* The fraction bits of a half in [2, 4), where halves are 2^-9 apart. */
static int e0m4_fraction(double value) {
    return (int)rint((fmin(fmax(value, 2), 4 - 0x1p-9) - 2) * 512);
}

/* The scheme as published, for a given k. */
static int e0m4_code(double weight, double low, double k, int *out_zero) {
    *out_zero = e0m4_fraction(2 - low * k) / 64;
    const int fraction = e0m4_fraction(weight * k + 2 + *out_zero / 8.0);
    return (int)fmin(15, (fraction >> 6) + (fraction >> 5 & 1));
}

TEST(e0m4_follows_its_definition) {
    enum { GROUP = 128 };
    float weights[COUNT];
    float back[COUNT] = {0};
    fill_weights(weights);
    for (size_t i = 0; i < COUNT; i += 17) weights[i] = 0;
    const dnk_matrix plain = plain_matrix(weights, CHANNELS, DEPTH);
    dnk_matrix packed = packed_matrix_create(&plain, &(dnk_packing){&dnk_format_e0m4, GROUP, NULL});
    read_all(&packed, back);
    size_t differences[2] = {0};
    dnk_block block;
    for (size_t i = 0; i < COUNT; i++) {
        const size_t lane = i / DEPTH % DNK_PANEL;
        if (i % DEPTH % GROUP == 0) {
            packed.layout->read_block(&packed, i / DEPTH / DNK_PANEL, i % DEPTH / GROUP, &block);
        }
        const int code = block.codes[i % DEPTH % GROUP][lane] + 8;
        const range r = range_around(weights, GROUP, i);
        const double ks[] = {(2 - 0x1p-9) / (r.high - r.low), 1 / (8.0 * block.scales[lane])};
        assert_near(ks[1], ks[0], ks[0] * 0x1p-10);
        int zero = 0;
        for (size_t stored = 0; stored < 2; stored++) {
            const int expected = e0m4_code(weights[i], r.low, ks[stored], &zero);
            assert_near(code, expected, 1);
            differences[stored] += code != expected;
        }
        /* A GPU decodes with one shift and one OR. */
        const double decoded = dnk_f32_from_f16((uint16_t)(0x4000 | code << 6));
        assert_near(back[i], (decoded - (2 + zero / 8.0)) / ks[1], 1e-7);
        require(weights[i] != 0 || back[i] == 0);
    }
    /* Rounding the scale moves a few codes by one; given the stored scale, only float rounding can. */
    assert_in_range(differences[0], 0, COUNT / 50);
    assert_in_range(differences[1], 0, 2);
    test_matrix_free(&packed);
}

static double squared_error(const float *weights, const float *back, const float *importance) {
    double sum = 0;
    for (size_t i = 0; i < COUNT; i++) sum += pow(back[i] - weights[i], 2) * (importance ? importance[i % DEPTH] : 1);
    return sum;
}

TEST(q4_beats_plain_rounding_between_the_least_and_the_greatest) {
    float weights[COUNT];
    float back[COUNT] = {0};
    float plain[COUNT];
    fill_weights(weights);
    for (size_t group = DNK_MIN_GROUP; group <= DNK_MAX_GROUP; group *= 4) {
        for (size_t i = 0; i < COUNT; i++) {
            const range r = range_around(weights, group, i);
            const double step = (r.high - r.low) / 15;
            plain[i] = (float)(r.low + step * rint((weights[i] - r.low) / step));
        }
        round_trip(weights, (dnk_packing){&dnk_format_q4, group, NULL}, back);
        require(squared_error(weights, back, NULL) < 0.95 * squared_error(weights, plain, NULL));
    }
}

TEST(q4_spends_its_precision_on_the_important_depths) {
    float weights[COUNT];
    float even[COUNT];
    float weighted[COUNT];
    float importance[DEPTH];
    fill_weights(weights);
    for (size_t k = 0; k < DEPTH; k++) importance[k] = k % 23 == 5 ? 100 : 1;
    round_trip(weights, (dnk_packing){&dnk_format_q4, 64, NULL}, even);
    round_trip(weights, (dnk_packing){&dnk_format_q4, 64, importance}, weighted);
    require(squared_error(weights, weighted, importance) < 0.7 * squared_error(weights, even, importance));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formats_are_found_by_name),
        cmocka_unit_test(the_bytes_lie_as_the_header_draws_them),
        cmocka_unit_test(quantized_weights_keep_their_values_and_their_bytes),
        cmocka_unit_test(either_plain_layout_packs_alike_and_missing_channels_are_zero),
        cmocka_unit_test(weights_that_a_format_cannot_hold_are_refused),
        cmocka_unit_test(packed_bytes_from_a_file_are_checked),
        cmocka_unit_test(float_formats_and_q8_round_to_the_nearest),
        cmocka_unit_test(awkward_groups_come_back_close),
        cmocka_unit_test(e0m4_follows_its_definition),
        cmocka_unit_test(q4_beats_plain_rounding_between_the_least_and_the_greatest),
        cmocka_unit_test(q4_spends_its_precision_on_the_important_depths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
