/* q4: tries several grids on each group, refits each by weighted least squares, and keeps the best. */
#include "base/size.h"
#include "tensor/half.h"
#include "tensor/quantizers.h"

/* For each channel, the line weight = scale * level + base over the levels 0 to 15. */
typedef struct grid {
    float scale[DNK_PANEL];
    float base[DNK_PANEL];
} grid;

typedef struct search {
    const float *weights;
    const float *importance;
    size_t group;
    float total;            /* Of the importance. */
    float mean[DNK_PANEL];  /* Weighted, as all sums here are. */
    float merit[DNK_PANEL]; /* The variance that `best` explains: higher is a smaller error. */
    grid best;
} search;

/* Rounds to `trial`, fits the best line through those levels, and keeps it in the channels where it wins. */
static void try_grid(search *s, const grid *trial) {
    float inverse[DNK_PANEL];
    float shift[DNK_PANEL];
    float levels[DNK_PANEL] = {0};
    float squares[DNK_PANEL] = {0};
    float products[DNK_PANEL] = {0};
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        inverse[lane] = 1 / (trial->scale[lane] + 1e-30F);
        shift[lane] = -trial->base[lane] * inverse[lane];
    }
    for (size_t k = 0; k < s->group; k++) {
        for (size_t lane = 0; lane < DNK_PANEL; lane++) {
            const float weight = s->weights[k * DNK_PANEL + lane];
            const float level = dnk_clamp(dnk_round(weight * inverse[lane] + shift[lane]), 0, 15);
            const float weighted = level * s->importance[k];
            levels[lane] += weighted;
            squares[lane] += weighted * level;
            products[lane] += weighted * weight;
        }
    }
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        const float mean_level = levels[lane] / s->total;
        const float variance = squares[lane] - mean_level * levels[lane];
        const float covariance = products[lane] - s->mean[lane] * levels[lane];
        if (!(variance > 1e-3F * s->total) || !(covariance > 0)) continue;
        const float scale = covariance / variance;
        if (scale * covariance <= s->merit[lane]) continue;
        s->merit[lane] = scale * covariance;
        s->best.scale[lane] = scale;
        s->best.base[lane] = s->mean[lane] - scale * mean_level;
    }
}

void dnk_quantize_q4(const float *weights, const float *importance, size_t group, dnk_block *out) {
    /* How far each trial's ends lie inside the group's range, in fifteenths of it. */
    static const float insets[][2] = {{0, 0},        {0.4F, 0},    {0, 0.4F},    {0.4F, 0.4F}, {-0.3F, 0.2F},
                                      {0.2F, -0.3F}, {0.8F, 0.1F}, {0.1F, 0.8F}, {0.8F, 0.8F}};
    search s = {.weights = weights, .importance = importance, .group = group};
    float low[DNK_PANEL];
    float high[DNK_PANEL];
    dnk_block_range(weights, group, low, high);
    for (size_t k = 0; k < group; k++) {
        s.total += importance[k];
        for (size_t lane = 0; lane < DNK_PANEL; lane++) s.mean[lane] += importance[k] * weights[k * DNK_PANEL + lane];
    }
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        s.mean[lane] /= s.total;
        s.best.scale[lane] = (high[lane] - low[lane]) / 15;
        s.best.base[lane] = low[lane];
    }
    const grid plain = s.best;
    for (size_t i = 0; i < DNK_COUNT_OF(insets); i++) {
        grid trial;
        for (size_t lane = 0; lane < DNK_PANEL; lane++) {
            trial.scale[lane] = plain.scale[lane] * (1 - (insets[i][0] + insets[i][1]) / 15);
            trial.base[lane] = plain.base[lane] + plain.scale[lane] * insets[i][0];
        }
        try_grid(&s, &trial);
    }
    const grid winner = s.best;
    try_grid(&s, &winner);

    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        /* The zero point must lie among the levels. A fit that puts it outside gives way to the plain grid. */
        const bool inside = s.best.base[lane] <= 0 && s.best.base[lane] + 15 * s.best.scale[lane] >= 0;
        const grid *chosen = inside ? &s.best : &plain;
        const float scale = dnk_scale_round_up(chosen->scale[lane]);
        const float zero = scale != 0 ? dnk_clamp(-chosen->base[lane] / scale, 0, 15) : 8;
        out->scales[lane] = scale;
        out->zeros[lane] = (int8_t)(int)dnk_round((zero - 8) / DNK_EIGHTHS);
    }
    dnk_block_encode(weights, group, 4, DNK_EIGHTHS, out);
}
