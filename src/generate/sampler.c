/* One pass finds the largest logit of each block of tokens. Each filter then comes down to a floor on the logit, so
 * only the few blocks that reach it are read again, and nothing is sorted.
 * A token's weight is its probability divided by that of the likeliest token. */
#include "generate/sampler.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "generate/cutoff.h"

/* Compilers may not reorder a float reduction, so those here are laid out as independent lanes, which vectorise. */
enum { BLOCK = 128, LANES = 8 };

struct dnk_sampler {
    size_t vocabulary;
    size_t blocks;
    float temperature;
    size_t top_k; /* 0: off. */
    float top_p;  /* 1: off. */
    float min_p;
    dnk_random random;

    float best;    /* The largest logit. */
    float *peaks;  /* [blocks], the largest logit of each. */
    float *masses; /* [blocks], the total weight of each. */

    /* The candidates, in order of id. Each array has room for the vocabulary. */
    size_t count;
    int32_t *ids;
    float *logits;
    float *weights;
};

static dnk_status check_options(const dnk_reply_options *options, dnk_error *err) {
    if (!(options->temperature >= 0 && options->temperature <= FLT_MAX)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "temperature is %g; it must be finite and at least 0",
                        options->temperature);
    }
    if (!(options->top_p >= 0 && options->top_p <= 1)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "top_p is %g; it must be from 0 to 1", options->top_p);
    }
    if (!(options->min_p >= 0 && options->min_p <= 1)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "min_p is %g; it must be from 0 to 1", options->min_p);
    }
    return DNK_OK;
}

dnk_status dnk_sampler_create(const dnk_reply_options *options, size_t vocabulary, dnk_sampler **out, dnk_error *err) {
    *out = NULL;
    DNK_TRY(check_options(options, err));
    dnk_sampler *sampler = malloc(sizeof *sampler);
    if (!sampler) return dnk_fail_memory(err);
    const size_t blocks = dnk_divide_up(vocabulary, BLOCK);
    *sampler = (dnk_sampler){.vocabulary = vocabulary,
                             .blocks = blocks,
                             .temperature = options->temperature,
                             .top_k = options->top_k < vocabulary ? options->top_k : 0,
                             .top_p = options->top_p > 0 ? options->top_p : 1,
                             .min_p = options->min_p,
                             .random = {options->seed},
                             .peaks = calloc(blocks, sizeof(float)),
                             .masses = calloc(blocks, sizeof(float)),
                             .ids = calloc(vocabulary, sizeof(int32_t)),
                             .logits = calloc(vocabulary, sizeof(float)),
                             .weights = calloc(vocabulary, sizeof(float))};
    if (!sampler->peaks || !sampler->masses || !sampler->ids || !sampler->logits || !sampler->weights) {
        dnk_sampler_destroy(sampler);
        return dnk_fail_memory(err);
    }
    *out = sampler;
    return DNK_OK;
}

void dnk_sampler_follow(dnk_sampler *sampler, const dnk_sampler *leader) {
    sampler->random = leader->random;
}

void dnk_sampler_destroy(dnk_sampler *sampler) {
    if (!sampler) return;
    free(sampler->peaks);
    free(sampler->masses);
    free(sampler->ids);
    free(sampler->logits);
    free(sampler->weights);
    free(sampler);
}

/* ---- Passes over the whole vocabulary ---- */

static float larger(float a, float b) {
    return a > b ? a : b;
}

/* A whole block of logits. The last block may be short, and is then copied into `padded` and filled with bans. */
static const float *block_at(const dnk_sampler *sampler, const float *logits, size_t block, float padded[BLOCK]) {
    const size_t left = sampler->vocabulary - block * BLOCK;
    if (left >= BLOCK) return logits + block * BLOCK;
    for (size_t i = 0; i < BLOCK; i++) padded[i] = i < left ? logits[block * BLOCK + i] : -INFINITY;
    return padded;
}

/* +infinity if any logit is NaN. */
static float peak_of(const float logits[BLOCK]) {
    int broken = 0;
    for (size_t i = 0; i < BLOCK; i++) broken |= -(logits[i] != logits[i]);
    float lanes[LANES];
    for (size_t lane = 0; lane < LANES; lane++) {
        float peak = logits[lane];
        for (size_t i = LANES; i < BLOCK; i += LANES) peak = larger(peak, logits[i + lane]);
        lanes[lane] = peak;
    }
    float peak = lanes[0];
    for (size_t lane = 1; lane < LANES; lane++) peak = larger(peak, lanes[lane]);
    return broken ? INFINITY : peak;
}

static dnk_status find_peaks(dnk_sampler *sampler, const float *logits, dnk_error *err) {
    float padded[BLOCK];
    float best = -INFINITY;
    for (size_t block = 0; block < sampler->blocks; block++) {
        sampler->peaks[block] = peak_of(block_at(sampler, logits, block, padded));
        best = larger(best, sampler->peaks[block]);
    }
    sampler->best = best;
    if (isfinite(best)) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL,
                    "the model's logits %s: its weights may be damaged, or an f16 KV cache may have overflowed, "
                    "which an f32 cache avoids",
                    best > 0 ? "include NaN or infinity" : "are all minus infinity");
}

/* The lesser of |value| and 127. Compares bits, because a float comparison here would stop vectorisation. */
static float clamp_depth(float value) {
    const int32_t limit = 0x42FE0000;
    int32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits &= INT32_MAX;
    bits = bits < limit ? bits : limit;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* 2^-depth to a relative 4e-6; exactly 1 at 0, and exactly 0 at 127. Unlike libm's, it vectorises, and it rounds
 * alike on every platform. */
static float power_of_half(float depth) {
    /* Rounding leaves the biased exponent of the nearest whole power in the low bits of `rounded`. */
    const float rounder = 0x1.8p23F + 127;
    const float rounded = rounder - depth;
    const float x = (rounder - rounded) - depth;
    uint32_t exponent = 0;
    memcpy(&exponent, &rounded, sizeof exponent);
    exponent <<= 23;
    float whole = 0;
    memcpy(&whole, &exponent, sizeof whole);
    const float square = x * x;
    return whole * ((1 + 0.69312419F * x) + square * ((0.24024099F + 0.05590648F * x) + 0.00958287F * square));
}

static void weigh(const dnk_sampler *sampler, const float *restrict logits, size_t count, float *restrict weights) {
    /* Halves, because the difference of two finite logits can overflow. */
    const double exact_scale = 2 * M_LOG2E / sampler->temperature;
    const float scale = exact_scale < FLT_MAX ? (float)exact_scale : FLT_MAX;
    const float half_best = sampler->best / 2;
    for (size_t i = 0; i < count; i++) weights[i] = clamp_depth((logits[i] / 2 - half_best) * scale);
    /* A loop of its own: two short chains of dependent operations overlap better than one long one. */
    for (size_t i = 0; i < count; i++) weights[i] = power_of_half(weights[i]);
}

static double sum_of(const float *weights, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += weights[i];
    return sum;
}

static void find_masses(dnk_sampler *sampler, const float *logits) {
    float padded[BLOCK];
    float weights[BLOCK];
    for (size_t block = 0; block < sampler->blocks; block++) {
        weigh(sampler, block_at(sampler, logits, block, padded), BLOCK, weights);
        for (size_t i = 0; i < BLOCK / 2; i++) weights[i] += weights[BLOCK / 2 + i];
        for (size_t i = 0; i < BLOCK / 4; i++) weights[i] += weights[BLOCK / 4 + i];
        for (size_t i = 0; i < BLOCK / 8; i++) weights[i] += weights[BLOCK / 8 + i];
        sampler->masses[block] = (float)sum_of(weights, BLOCK / 8);
    }
}

/* ---- Candidates ---- */

/* The least logit whose weight is at least e^-depth. */
static float floor_at(const dnk_sampler *sampler, double depth) {
    const double exact = sampler->best - sampler->temperature * depth;
    if (exact <= -FLT_MAX) return -FLT_MAX;
    const float nearest = (float)exact;
    return nearest < exact ? nextafterf(nearest, INFINITY) : nearest;
}

/* Makes candidates of the tokens that reach `least`, and returns their total weight. */
static double gather(dnk_sampler *sampler, const float *logits, float least) {
    size_t count = 0;
    for (size_t block = 0; block < sampler->blocks; block++) {
        if (sampler->peaks[block] < least) continue;
        const size_t end = dnk_min((block + 1) * BLOCK, sampler->vocabulary);
        for (size_t id = block * BLOCK; id < end; id++) {
            sampler->ids[count] = (int32_t)id;
            count += logits[id] >= least;
        }
    }
    for (size_t i = 0; i < count; i++) sampler->logits[i] = logits[sampler->ids[i]];
    sampler->count = count;
    weigh(sampler, sampler->logits, count, sampler->weights);
    return sum_of(sampler->weights, count);
}

static void drop_below(dnk_sampler *sampler, float least) {
    for (size_t i = 0; i < sampler->count; i++) {
        if (sampler->logits[i] < least) sampler->weights[i] = 0;
    }
}

/* Keeps each candidate that has less than `goal` of weight ahead of it. */
static void keep_nucleus(dnk_sampler *sampler, double goal) {
    const float edge = dnk_cutoff_find(sampler->logits, sampler->weights, sampler->count, goal);
    double ahead = 0;
    for (size_t i = 0; i < sampler->count; i++) ahead += sampler->logits[i] > edge ? sampler->weights[i] : 0;
    for (size_t i = 0; i < sampler->count; i++) {
        if (sampler->logits[i] == edge && ahead < goal) {
            ahead += sampler->weights[i];
        } else if (sampler->logits[i] <= edge) {
            sampler->weights[i] = 0;
        }
    }
}

static void select_top_k(dnk_sampler *sampler, const float *logits) {
    /* At least k tokens reach the k-th largest peak. */
    const double k = (double)sampler->top_k;
    const bool bounded = sampler->top_k <= sampler->blocks;
    const float least = bounded ? dnk_cutoff_find(sampler->peaks, NULL, sampler->blocks, k) : -INFINITY;
    gather(sampler, logits, larger(least, -FLT_MAX)); /* A banned token is no candidate. */
    drop_below(sampler, dnk_cutoff_find(sampler->logits, NULL, sampler->count, k));
    if (sampler->top_p < 1) keep_nucleus(sampler, sampler->top_p * sum_of(sampler->weights, sampler->count));
}

/* Tokens under `least` are bound to go, so they count towards the total but need not become candidates. */
static void select_top_p(dnk_sampler *sampler, const float *logits, float least) {
    find_masses(sampler, logits);
    const double total = sum_of(sampler->masses, sampler->blocks);
    const double goal = sampler->top_p * total;

    /* Even a whole vocabulary of tokens at this depth weighs no more than top-p removes. */
    const double deepest = fmax(0, log((double)sampler->vocabulary / (total - goal)));
    least = larger(least, floor_at(sampler, deepest));
    for (int depth = 4;; depth += 4) {
        const float trial = larger(least, floor_at(sampler, depth));
        if (gather(sampler, logits, trial) >= goal || trial == least) break;
    }
    keep_nucleus(sampler, goal);
}

/* ---- Picking ---- */

/* An index drawn in proportion to `weights`. Rounding never leads to one whose weight is 0. */
static size_t draw(dnk_random *random, const float *weights, size_t count) {
    const double target = dnk_random_unit(random) * sum_of(weights, count);
    double sum = 0;
    size_t chosen = 0;
    for (size_t i = 0; i < count && sum <= target; i++) {
        if (weights[i] > 0) chosen = i;
        sum += weights[i];
    }
    return chosen;
}

static size_t pick_first_best(const dnk_sampler *sampler, const float *logits) {
    size_t block = 0;
    while (sampler->peaks[block] != sampler->best) block++;
    size_t id = block * BLOCK;
    while (logits[id] != sampler->best) id++;
    return id;
}

static size_t pick_unfiltered(dnk_sampler *sampler, const float *logits) {
    find_masses(sampler, logits);
    const size_t first = BLOCK * draw(&sampler->random, sampler->masses, sampler->blocks);
    const size_t count = dnk_min(BLOCK, sampler->vocabulary - first);
    weigh(sampler, logits + first, count, sampler->weights);
    return first + draw(&sampler->random, sampler->weights, count);
}

static size_t pick_filtered(dnk_sampler *sampler, const float *logits) {
    const float least = sampler->min_p > 0 ? floor_at(sampler, -log((double)sampler->min_p)) : -FLT_MAX;
    if (sampler->top_k) {
        select_top_k(sampler, logits);
        drop_below(sampler, least);
    } else if (sampler->top_p < 1) {
        select_top_p(sampler, logits, least);
    } else {
        gather(sampler, logits, least);
    }
    return (size_t)sampler->ids[draw(&sampler->random, sampler->weights, sampler->count)];
}

dnk_status dnk_sampler_pick(dnk_sampler *sampler, const float *logits, int32_t *out_token, dnk_error *err) {
    *out_token = -1;
    DNK_TRY(find_peaks(sampler, logits, err));
    if (sampler->temperature == 0) {
        *out_token = (int32_t)pick_first_best(sampler, logits);
    } else if (sampler->top_k || sampler->top_p < 1 || sampler->min_p > 0) {
        *out_token = (int32_t)pick_filtered(sampler, logits);
    } else {
        *out_token = (int32_t)pick_unfiltered(sampler, logits);
    }
    return DNK_OK;
}
