#include <math.h>

#include "base/size.h"
#include "support/check.h"
#include "support/guarded.h"
#include "support/kernel_checks.h"
#include "support/numbers.h"
#include "tensor/half.h"

static float *guarded_floats(dnk_random *random, float reach, size_t count) {
    float *values = guarded_create(count * sizeof *values);
    random_floats(random, reach, count, values);
    return values;
}

/* ---- Products. Whatever lies between the elements of an operand is a NaN. ---- */

static void *create_b(const dnk_float_product *p, dnk_dtype dtype, dnk_random *random) {
    const size_t count = (p->strips - 1) * p->b_strip_stride + (p->depth - 1) * p->b_stride + DNK_PANEL;
    void *b = guarded_create(count * dnk_dtype_size(dtype));
    for (size_t strip = 0; strip < p->strips; strip++) {
        for (size_t k = 0; k < p->depth; k++) {
            float values[DNK_PANEL];
            random_floats(random, 2, DNK_PANEL, values);
            dnk_floats_store(dtype, b, strip * p->b_strip_stride + k * p->b_stride, DNK_PANEL, values);
        }
    }
    return b;
}

/* Checks the 16 outputs of a strip and row, and then puts the fill back in their place. */
static void check_outputs(const dnk_float_product *p, dnk_dtype dtype, const float *before, size_t strip, size_t row) {
    const size_t at = strip * p->out_strip_stride + row * p->out_stride;
    double sums[DNK_PANEL] = {0};
    for (size_t k = 0; k < p->depth; k++) {
        float b[DNK_PANEL];
        dnk_floats_load(dtype, p->b, strip * p->b_strip_stride + k * p->b_stride, DNK_PANEL, b);
        for (size_t i = 0; i < DNK_PANEL; i++) sums[i] += (double)p->a[row * p->a_stride + k] * b[i];
    }
    for (size_t i = 0; i < DNK_PANEL; i++) {
        assert_near(p->out[at + i], sums[i] + (p->accumulate ? before[at + i] : 0), 3e-7 * (double)(p->depth + 1));
    }
    memset(p->out + at, GUARDED_FILL, DNK_PANEL * sizeof *p->out);
}

static void check_product(const dnk_kernels *kernels, dnk_dtype dtype, dnk_float_product p, dnk_random *random) {
    float *a = guarded_create(((p.rows - 1) * p.a_stride + p.depth) * sizeof *a);
    for (size_t row = 0; row < p.rows; row++) random_floats(random, 1, p.depth, a + row * p.a_stride);
    if (p.rows % 4 == 3) a[p.a_stride + p.depth - 1] = NAN;
    void *b = create_b(&p, dtype, random);
    const size_t bytes = ((p.strips - 1) * p.out_strip_stride + (p.rows - 1) * p.out_stride + DNK_PANEL) * sizeof *a;
    float *before = guarded_create(bytes);
    for (size_t i = 0; i < p.strips * p.rows && p.accumulate; i++) {
        random_floats(random, 1, DNK_PANEL, before + i / p.rows * p.out_strip_stride + i % p.rows * p.out_stride);
    }
    p.a = a;
    p.b = b;
    p.out = guarded_copy(before, bytes);
    (dtype == DNK_F16 ? kernels->multiply_f16 : kernels->multiply_f32)(&p);
    for (size_t i = 0; i < p.strips * p.rows; i++) check_outputs(&p, dtype, before, i / p.rows, i % p.rows);
    assert_untouched(p.out, bytes);
    guarded_free(p.out);
    guarded_free(before);
    guarded_free(b);
    guarded_free(a);
}

void check_float_products(const dnk_kernels *kernels) {
    static const size_t depths[] = {1, 2, 7, 16, 33, 64, 70};
    dnk_random random = {3};
    for (size_t rows = 1; rows <= 15; rows++) {
        for (size_t strips = 1; strips <= 9; strips++) {
            for (unsigned kind = 0; kind < 4; kind++) {
                const dnk_dtype dtype = kind & 1 ? DNK_F16 : DNK_F32;
                const size_t depth = depths[dnk_random_next(&random) % DNK_COUNT_OF(depths)];
                const bool panels = dnk_random_next(&random) & 1; /* Or else the strips lie side by side. */
                name_case("%s, %zu rows, %zu strips, depth %zu", dnk_dtype_name(dtype), rows, strips, depth);
                const dnk_float_product shape = {
                    .rows = rows,
                    .strips = strips,
                    .depth = depth,
                    .a_stride = depth + 3,
                    .b_stride = panels ? DNK_PANEL : strips * DNK_PANEL + 1,
                    .b_strip_stride = panels ? depth * DNK_PANEL + 5 : DNK_PANEL,
                    .out_stride = panels ? DNK_PANEL : strips * DNK_PANEL + 7,
                    .out_strip_stride = panels ? rows * DNK_PANEL + 3 : DNK_PANEL,
                    .accumulate = kind & 2,
                };
                check_product(kernels, dtype, shape, &random);
            }
        }
    }
}

/* ---- Softmax ---- */

/* The argument's own rounding grows with its size, and a kernel may give 0 for what is negligible. */
static void check_exponential(double actual, double factor, double argument) {
    const double expected = factor * exp(argument);
    assert_near(actual, expected, fabs(expected) * (1e-6 + 1e-7 * fmin(fabs(argument), 100)) + 1e-24);
}

static void check_softmax_block(const dnk_kernels *kernels, const float *given, size_t count, size_t width,
                                dnk_softmax *row, dnk_random *random) {
    float *scores = guarded_copy(given, DNK_SCORE_BLOCK * sizeof *scores);
    float *old_sums = guarded_floats(random, 4, width);
    float *sums = guarded_copy(old_sums, width * sizeof *sums);
    if (row->total == 0) memset(sums, 0, width * sizeof *sums);
    const dnk_softmax old = *row;
    kernels->softmax(scores, count, row, sums, width);

    double largest = old.largest;
    for (size_t i = 0; i < count; i++) largest = fmax(largest, given[i]);
    assert_near(row->largest, largest, 0);
    double total = old.total * exp(old.largest - largest);
    for (size_t i = 0; i < count; i++) {
        check_exponential(scores[i], 1, given[i] - largest);
        total += exp(given[i] - largest);
    }
    for (size_t i = count; i < DNK_SCORE_BLOCK; i++) assert_near(scores[i], 0, 0);
    for (size_t i = 0; i < width; i++) check_exponential(sums[i], old_sums[i], old.largest - largest);
    assert_near(row->total, total, 2e-6 * total);
    guarded_free(sums);
    guarded_free(old_sums);
    guarded_free(scores);
}

void check_softmax(const dnk_kernels *kernels) {
    static const float reaches[] = {1, 8, 40, 300, 1e30F};
    static const float leftovers[] = {NAN, INFINITY, 3e38F};
    dnk_random random = {4};
    float scores[DNK_SCORE_BLOCK];
    for (size_t count = 1; count <= DNK_SCORE_BLOCK; count++) {
        const float reach = reaches[count % DNK_COUNT_OF(reaches)];
        dnk_softmax row = {-INFINITY, 0};
        for (size_t block = 0; block < 4; block++) {
            name_case("block %zu of %zu scores up to %g", block, count, reach);
            random_floats(&random, reach, count, scores);
            for (size_t i = 0; i < count && block == 0; i++) scores[i] -= reach; /* All are negative. */
            for (size_t i = count; i < DNK_SCORE_BLOCK; i++) scores[i] = leftovers[(i + block) % 3];
            check_softmax_block(kernels, scores, count, 16 * (1 + count % 9), &row, &random);
        }
        float sums[16] = {0};
        random_floats(&random, 1, DNK_SCORE_BLOCK, scores);
        scores[count - 1] = NAN;
        if (count % 2) row = (dnk_softmax){-INFINITY, 0};
        kernels->softmax(scores, count, &row, sums, DNK_COUNT_OF(sums));
        require(isnan(scores[count - 1]) && isnan(row.total));
    }
}

/* ---- Rows ---- */

static size_t next_count(size_t count) {
    return count < 140 ? count + 1 : count * 3 + 1;
}

void check_normalize(const dnk_kernels *kernels) {
    static const float reaches[] = {1, 0, 1e-3F, 1e4F};
    dnk_random random = {5};
    for (size_t count = 1; count < 5000; count = next_count(count)) {
        name_case("%zu values", count);
        float *x = guarded_floats(&random, reaches[(count + count / 16) % DNK_COUNT_OF(reaches)], count);
        float *gain = guarded_floats(&random, 2, count);
        float *out = guarded_create(count * sizeof *out);
        if (count % 11 == 0) x[count - 1] = NAN;
        kernels->normalize(x, gain, count, 1e-5F, out);
        double squares = 0;
        for (size_t i = 0; i < count; i++) squares += (double)x[i] * x[i];
        for (size_t i = 0; i < count; i++) {
            const double expected = x[i] / sqrt(squares / (double)count + 1e-5) * gain[i];
            assert_near(out[i], expected, 1e-6 * fabs(expected));
        }
        guarded_free(out);
        guarded_free(gain);
        guarded_free(x);
    }
}

void check_swish(const dnk_kernels *kernels) {
    static const float specials[] = {0, NAN, 100, -100, 1e4F, -1e4F, 1e-30F, 88, -88, 1e15F, -1e15F};
    dnk_random random = {6};
    for (size_t count = 1; count < 1500; count = next_count(count)) {
        for (unsigned kind = 0; kind < 8; kind++) {
            const bool gelu = kind & 1;
            const bool in_place = kind & 2;
            name_case("%s of %zu values, kind %u", gelu ? "GELU" : "SiLU", count, kind);
            float *given = guarded_floats(&random, count % 2 ? 3 : 12, count);
            given[count / 2] = specials[count % DNK_COUNT_OF(specials)];
            float *up = guarded_floats(&random, 2, count);
            float *out = in_place ? guarded_copy(given, count * sizeof *out) : guarded_create(count * sizeof *out);
            const float linear = gelu ? 1.5957691F : 1;
            const float cubic = gelu ? 0.07135482F : 0;
            kernels->swish(in_place ? out : given, kind & 4 ? up : NULL, count, linear, cubic, out);
            for (size_t i = 0; i < count; i++) {
                const double x = given[i];
                const double argument = linear * x + cubic * x * x * x;
                const double expected = x / (1 + exp(-argument)) * (kind & 4 ? up[i] : 1);
                assert_near(out[i], expected, fabs(expected) * 1e-6 * (1 + fmin(fmax(-argument, 0), 100)) + 1e-18);
            }
            guarded_free(out);
            guarded_free(up);
            guarded_free(given);
        }
    }
}

void check_soft_cap(const dnk_kernels *kernels) {
    static const float specials[] = {0, NAN, INFINITY, -INFINITY, 1e-20F, 3e38F, -3e38F};
    static const float caps[] = {50, 0.3F, 1, 30, 1e6F};
    dnk_random random = {7};
    for (size_t count = 1; count < 5000; count = next_count(count)) {
        const float cap = caps[count % DNK_COUNT_OF(caps)];
        name_case("%zu values under %g", count, cap);
        float *given = guarded_floats(&random, count % 3 ? 12 : 400, count);
        given[count / 2] = specials[count % DNK_COUNT_OF(specials)];
        float *out = guarded_copy(given, count * sizeof *out);
        kernels->soft_cap(count % 2 ? out : given, count, cap, out);
        for (size_t i = 0; i < count; i++) {
            const double expected = cap * tanh((double)given[i] / cap);
            assert_near(out[i], expected, 1e-6 * fabs(expected));
        }
        guarded_free(out);
        guarded_free(given);
    }
}

/* Each half, the tie between it and the next, and the floats on either side of that tie. */
void check_narrow(const dnk_kernels *kernels) {
    static const float specials[] = {NAN, INFINITY, -INFINITY, 65519.996F, 65520, -1e30F, 1e-40F};
    size_t next = 0;
    for (size_t count = 1; next < 8 * 0x7BFF; count = count % 700 + 1) {
        float *x = guarded_create(count * sizeof *x);
        uint16_t *halves = guarded_create(count * sizeof *halves);
        for (size_t i = 0; i + 1 < count; i++, next++) {
            const uint16_t half = (uint16_t)(next / 8 % 0x7BFF);
            const float tie = (dnk_f32_from_f16(half) + dnk_f32_from_f16(half + 1)) / 2;
            const float around[] = {dnk_f32_from_f16(half), nextafterf(tie, 0), tie, nextafterf(tie, INFINITY)};
            x[i] = next & 4 ? -around[next % 4] : around[next % 4];
        }
        x[count - 1] = specials[count % DNK_COUNT_OF(specials)];
        kernels->narrow(x, count, halves);
        name_case("%zu values", count);
        for (size_t i = 0; i < count; i++) {
            assert_near(dnk_f32_from_f16(halves[i]), dnk_f32_from_f16(dnk_f16_from_f32(x[i])), 0);
        }
        guarded_free(halves);
        guarded_free(x);
    }
}
