/* q4: tries several grids on each group, fits a line to each by weighted least squares, and keeps the best.
 *
 * The least-squares slope shrinks every group a little. Those errors all point one way, so they add up in the
 * products where random ones cancel. The slope that is kept is instead the one that leaves the error uncorrelated
 * with the weights. */
#include "base/size.h"
#include "tensor/quantizers.h"

/* For each channel, the line weight = scale * level + base over the levels 0 to 15. */
typedef struct grid {
    float scale[DNK_PANEL];
    float base[DNK_PANEL];
} grid;

/* Means, and sums of squares about them, are weighted by the importance. */
typedef struct search {
    const float *weights;
    const float *importance;
    size_t group;
    float total; /* Of the importance. */
    float mean[DNK_PANEL];
    float spread[DNK_PANEL];
    float explained[DNK_PANEL]; /* The part of `spread` that the best levels account for. */
    grid best;
} search;

static void measure(search *s) {
    float mean[DNK_PANEL] = {0};
    float spread[DNK_PANEL] = {0};
    for (size_t k = 0; k < s->group; k++) {
        s->total += s->importance[k];
        DNK_EACH_LANE (lane) mean[lane] += s->importance[k] * s->weights[k * DNK_PANEL + lane];
    }
    DNK_EACH_LANE (lane) mean[lane] /= s->total;
    for (size_t k = 0; k < s->group; k++) {
        DNK_EACH_LANE (lane) {
            const float deviation = s->weights[k * DNK_PANEL + lane] - mean[lane];
            spread[lane] += s->importance[k] * deviation * deviation;
        }
    }
    memcpy(s->mean, mean, sizeof mean);
    memcpy(s->spread, spread, sizeof spread);
}

/* Rounds to `trial`, and keeps the line through those levels in the channels where it wins. */
static void try_grid(search *s, const grid *trial) {
    float inverse[DNK_PANEL];
    float shift[DNK_PANEL];
    float levels[DNK_PANEL] = {0};
    float squares[DNK_PANEL] = {0};
    float products[DNK_PANEL] = {0};
    DNK_EACH_LANE (lane) {
        inverse[lane] = 1 / (trial->scale[lane] + 1e-30F);
        shift[lane] = -trial->base[lane] * inverse[lane];
    }
    for (size_t k = 0; k < s->group; k++) {
        DNK_EACH_LANE (lane) {
            const float weight = s->weights[k * DNK_PANEL + lane];
            const float level = dnk_clamp(dnk_round(weight * inverse[lane] + shift[lane]), 0, 15);
            const float weighted = level * s->importance[k];
            levels[lane] += weighted;
            squares[lane] += weighted * level;
            products[lane] += weighted * weight;
        }
    }
    DNK_EACH_LANE (lane) {
        const float mean_level = levels[lane] / s->total;
        const float variance = squares[lane] - mean_level * levels[lane];
        const float covariance = products[lane] - s->mean[lane] * levels[lane];
        const float explained = covariance * covariance / variance;
        const float scale = s->spread[lane] / covariance;
        const float base = s->mean[lane] - scale * mean_level;
        /* The zero point must lie among the levels. A NaN, from a group that is all one level, fails these too. */
        const bool wins =
            (variance > 1e-3F * s->total) & (explained > s->explained[lane]) & (base <= 0) & (base + 15 * scale >= 0);
        s->explained[lane] = wins ? explained : s->explained[lane];
        s->best.scale[lane] = wins ? scale : s->best.scale[lane];
        s->best.base[lane] = wins ? base : s->best.base[lane];
    }
}

void dnk_quantize_q4(const float *weights, const float *importance, size_t group, dnk_block *out) {
    /* How far each end of a trial lies inside the group's range, in fifteenths of it. */
    static const float insets[] = {0, 0.3F, -0.3F};
    search s = {.weights = weights, .importance = importance, .group = group};
    measure(&s);
    grid plain;
    dnk_block_range(weights, group, plain.base, plain.scale);
    DNK_EACH_LANE (lane) plain.scale[lane] = (plain.scale[lane] - plain.base[lane]) / 15;
    s.best = plain;
    for (size_t low = 0; low < DNK_COUNT_OF(insets); low++) {
        for (size_t high = 0; high < DNK_COUNT_OF(insets); high++) {
            grid trial;
            DNK_EACH_LANE (lane) {
                trial.scale[lane] = plain.scale[lane] * (1 - (insets[low] + insets[high]) / 15);
                trial.base[lane] = plain.base[lane] + plain.scale[lane] * insets[low];
            }
            try_grid(&s, &trial);
        }
    }
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        const float scale = dnk_scale_round_up(s.best.scale[lane]);
        const float zero = scale != 0 ? dnk_clamp(-s.best.base[lane] / scale, 0, 15) : 8;
        out->scales[lane] = scale;
        out->zeros[lane] = (int8_t)(int)dnk_round((zero - 8) / DNK_EIGHTHS);
    }
    dnk_block_encode(weights, group, 4, DNK_EIGHTHS, out);
}
