#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "generate/cutoff.h"
#include "generate/sampler.h"
#include "support/check.h"

enum { MOST = 700 };

static dnk_sampler *make(dnk_reply_options options, size_t size) {
    dnk_sampler *sampler = NULL;
    assert_ok(dnk_sampler_create(&options, size, &sampler, &test_error));
    return sampler;
}

static int32_t pick(dnk_sampler *sampler, const float *logits) {
    int32_t token = 0;
    assert_ok(dnk_sampler_pick(sampler, logits, &token, &test_error));
    return token;
}

/* Tokens of probability 0 never come, and the counts of the rest, alone and in runs of ids, are within chance. */
static void expect_shares(dnk_reply_options options, const float *logits, size_t size, const double *shares) {
    const int draws = size < 16 ? 10000 : 1200;
    size_t counts[MOST] = {0};
    dnk_sampler *sampler = make(options, size);
    for (int i = 0; i < draws; i++) {
        const int32_t token = pick(sampler, logits);
        require(token >= 0 && (size_t)token < size && shares[token] > 0);
        counts[token]++;
    }
    dnk_sampler_destroy(sampler);
    double drift = 0;
    for (size_t i = 0; i < size; i++) {
        const double excess = (double)counts[i] - draws * shares[i];
        require(fabs(excess) <= 5 * sqrt(draws * shares[i]) + 4);
        drift += excess;
        require(fabs(drift) <= 2.5 * sqrt(draws));
    }
}

typedef struct ranked {
    double share;
    size_t id;
} ranked;

static int by_share(const void *left, const void *right) {
    const ranked *a = left;
    const ranked *b = right;
    if (a->share != b->share) return a->share < b->share ? 1 : -1;
    return a->id < b->id ? -1 : 1;
}

static void normalise(ranked *order, size_t size) {
    double total = 0;
    for (size_t i = 0; i < size; i++) total += order[i].share;
    for (size_t i = 0; i < size; i++) order[i].share /= total;
}

/* The definition: a full sort, then one filter after another. */
static void shares_by_sorting(dnk_reply_options options, const float *logits, size_t size, double *shares) {
    ranked order[MOST];
    for (size_t i = 0; i < size; i++) order[i] = (ranked){exp((double)logits[i] / options.temperature), i};
    qsort(order, size, sizeof *order, by_share);
    for (size_t i = options.top_k; options.top_k && i < size; i++) {
        if (order[i].share < order[options.top_k - 1].share) order[i].share = 0;
    }
    normalise(order, size);
    double tail = 0;
    for (size_t i = size - 1; options.top_p > 0 && i > 0; i--) {
        tail += order[i].share;
        if (tail <= 1 - options.top_p) order[i].share = 0;
    }
    for (size_t i = 1; i < size; i++) {
        if (order[i].share < options.min_p * order[0].share) order[i].share = 0;
    }
    normalise(order, size);
    for (size_t i = 0; i < size; i++) shares[order[i].id] = order[i].share;
}

TEST(r34_top_k_then_top_p_keeps_only_the_likeliest_two) {
    const float logits[] = {logf(0.5F), logf(0.3F), logf(0.1F), logf(0.06F), logf(0.04F)};
    expect_shares((dnk_reply_options){.temperature = 1, .top_k = 4, .top_p = 0.7F}, logits, 5,
                  (double[]){0.625, 0.375, 0, 0, 0});
}

TEST(every_mix_of_filters_matches_a_full_sort) {
    static const size_t sizes[] = {1, 7, 128, 129, 400, MOST};
    static const uint32_t top_ks[] = {0, 1, 0, 4, 40, 0, 699};
    static const float top_ps[] = {0, 0.31F, 0.9F, 0.993F, 1};
    dnk_random random = {1};
    for (size_t round = 0; round < 42; round++) {
        const size_t size = sizes[round % DNK_COUNT_OF(sizes)];
        const dnk_reply_options options = {.temperature = (float)(0.3 + 1.5 * dnk_random_unit(&random)),
                                           .top_k = top_ks[round % DNK_COUNT_OF(top_ks)],
                                           .top_p = top_ps[round % DNK_COUNT_OF(top_ps)],
                                           .min_p = dnk_random_next(&random) % 3 ? 0 : 0.05F,
                                           .seed = round};
        const bool ties = dnk_random_next(&random) % 3 == 0;
        float logits[MOST];
        for (size_t i = 0; i < size; i++) {
            const double logit = -3 - 1.2 * log(1 - dnk_random_unit(&random));
            logits[i] = i % 11 == 5 ? -INFINITY : (float)(ties ? floor(logit) : logit);
        }
        double shares[MOST];
        shares_by_sorting(options, logits, size, shares);
        expect_shares(options, logits, size, shares);
    }
}

TEST(top_p_reaches_into_a_long_flat_tail) {
    float logits[MOST];
    for (size_t i = 0; i < MOST; i++) logits[i] = i == 350 ? 0 : -4.5F - (float)i / MOST;
    const dnk_reply_options options = {.temperature = 1, .top_p = 0.7F};
    double shares[MOST];
    shares_by_sorting(options, logits, MOST, shares);
    require(shares[200] > 0 && shares[500] == 0);
    expect_shares(options, logits, MOST, shares);
}

TEST(top_k_keeps_ties_and_top_p_splits_them) {
    const float logits[] = {0.0F, -0.0F, 0.0F, -0.0F};
    const double all[] = {0.25, 0.25, 0.25, 0.25};
    expect_shares((dnk_reply_options){.temperature = 1, .top_k = 1}, logits, 4, all);
    expect_shares((dnk_reply_options){.temperature = 1, .min_p = 1}, logits, 4, all);
    expect_shares((dnk_reply_options){.temperature = 1, .top_p = 0.5F}, logits, 4, (double[]){0.5, 0.5, 0, 0});
}

TEST(greedy_takes_the_first_maximum) {
    enum { SIZE = 300 };
    dnk_sampler *sampler = make((dnk_reply_options){.top_k = 5, .top_p = 0.5F}, SIZE);
    float logits[SIZE];
    for (size_t i = 0; i < SIZE; i++) logits[i] = -7;
    for (int32_t id = SIZE - 1; id >= 0; id--) {
        logits[id] = -2;
        assert_int_equal(pick(sampler, logits), id);
    }
    dnk_sampler_destroy(sampler);
}

TEST(extreme_values_keep_their_meaning) {
    const float wide[] = {-FLT_MAX, -INFINITY, FLT_MAX, 0};
    const float close[] = {1, -INFINITY, 1 + FLT_EPSILON, 0.5F};
    const double third_only[] = {0, 0, 1, 0};
    const double sum = exp(-2) + exp(-1) + 1;
    const dnk_reply_options filters[] = {{0}, {.top_k = 3}, {.top_p = 1 - FLT_EPSILON}, {.min_p = FLT_TRUE_MIN}};
    for (size_t i = 0; i < DNK_COUNT_OF(filters); i++) {
        dnk_reply_options options = filters[i];
        options.temperature = FLT_TRUE_MIN;
        expect_shares(options, wide, 4, third_only);
        expect_shares(options, close, 4, third_only);
        options.temperature = 1;
        expect_shares(options, wide, 4, third_only);
        options.temperature = FLT_MAX;
        expect_shares(options, wide, 4, (double[]){exp(-2) / sum, 0, 1 / sum, exp(-1) / sum});
        expect_shares(options, close, 4, (double[]){1.0 / 3, 0, 1.0 / 3, 1.0 / 3});
    }
    expect_shares((dnk_reply_options){.temperature = 1, .top_p = FLT_TRUE_MIN}, close, 4, third_only);
    expect_shares((dnk_reply_options){.temperature = 1, .top_k = UINT32_MAX}, wide, 4, third_only);
}

TEST(a_broken_logit_anywhere_is_an_error) {
    enum { SIZE = 300 };
    const float faults[] = {NAN, -NAN, INFINITY};
    for (int temperature = 0; temperature <= 1; temperature++) {
        dnk_sampler *sampler = make((dnk_reply_options){.temperature = (float)temperature}, SIZE);
        float logits[SIZE] = {0};
        int32_t token = 0;
        for (size_t i = 0; i < SIZE * DNK_COUNT_OF(faults); i++) {
            logits[i % SIZE] = faults[i / SIZE];
            assert_fails(dnk_sampler_pick(sampler, logits, &token, &test_error), DNK_INVALID_MODEL, "f16 KV cache");
            logits[i % SIZE] = -INFINITY;
        }
        assert_fails(dnk_sampler_pick(sampler, logits, &token, &test_error), DNK_INVALID_MODEL, "all minus infinity");
        logits[SIZE - 1] = 0;
        assert_int_equal(pick(sampler, logits), SIZE - 1);
        dnk_sampler_destroy(sampler);
    }
}

TEST(options_out_of_range_are_refused_by_name) {
    const struct {
        dnk_reply_options options;
        const char *name;
    } cases[] = {{{.temperature = -1}, "temperature"},
                 {{.temperature = NAN}, "temperature"},
                 {{.temperature = INFINITY}, "temperature"},
                 {{.top_p = -0.1F}, "top_p"},
                 {{.top_p = 1.01F}, "top_p"},
                 {{.top_p = NAN}, "top_p"},
                 {{.min_p = -0.1F}, "min_p"},
                 {{.min_p = 1.01F}, "min_p"},
                 {{.min_p = NAN}, "min_p"}};
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        dnk_sampler *sampler = NULL;
        assert_fails(dnk_sampler_create(&cases[i].options, 4, &sampler, &test_error), DNK_INVALID_ARGUMENT,
                     cases[i].name);
    }
}

TEST(the_seed_decides_the_tokens) {
    const float logits[200] = {0};
    int32_t tokens[3][16];
    for (size_t run = 0; run < 3; run++) {
        dnk_sampler *sampler = make((dnk_reply_options){.temperature = 1, .seed = run / 2}, 200);
        for (size_t i = 0; i < 16; i++) tokens[run][i] = pick(sampler, logits);
        dnk_sampler_destroy(sampler);
    }
    assert_memory_equal(tokens[0], tokens[1], sizeof tokens[0]);
    assert_memory_not_equal(tokens[0], tokens[2], sizeof tokens[0]);
}

TEST(the_cutoff_counts_or_weighs) {
    const float values[] = {-1, 3, -INFINITY, 1 + FLT_EPSILON, -FLT_MIN, 1, 3};
    const float sorted[] = {3, 3, 1 + FLT_EPSILON, 1, -FLT_MIN, -1, -INFINITY, -INFINITY};
    for (int k = 1; k <= 8; k++) require(dnk_cutoff_find(values, NULL, 7, k) == sorted[k - 1]);
    const float weights[] = {1, 2, 0, 0, 4, 8, 2};
    require(dnk_cutoff_find(values, weights, 7, 4) == 3);
    require(dnk_cutoff_find(values, weights, 7, 4.5) == 1);
    require(dnk_cutoff_find(values, weights, 7, 99) == -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(r34_top_k_then_top_p_keeps_only_the_likeliest_two),
        cmocka_unit_test(every_mix_of_filters_matches_a_full_sort),
        cmocka_unit_test(top_p_reaches_into_a_long_flat_tail),
        cmocka_unit_test(top_k_keeps_ties_and_top_p_splits_them),
        cmocka_unit_test(greedy_takes_the_first_maximum),
        cmocka_unit_test(extreme_values_keep_their_meaning),
        cmocka_unit_test(a_broken_logit_anywhere_is_an_error),
        cmocka_unit_test(options_out_of_range_are_refused_by_name),
        cmocka_unit_test(the_seed_decides_the_tokens),
        cmocka_unit_test(the_cutoff_counts_or_weighs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
