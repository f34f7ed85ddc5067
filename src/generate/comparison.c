#include "generate/comparison.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "generate/sampler.h"
#include "generate/shifting.h"

enum { SHORT_WINDOW = 3, DECODE_STEPS = 2, MAX_ROWS = 64, TOP_K = 40 };

/* The worst error of some tensor, and where it first passes the tolerance. */
typedef struct finding {
    double worst;
    bool differs;
    bool rewound;
    size_t position;
    double error;
    const char *what;
} finding;

typedef struct trial {
    const dnk_comparison *plan;
    dnk_sampler *sampler;
    size_t vocabulary;
    float *expected; /* [MAX_ROWS][vocabulary] */
    float *actual;
    float *cache; /* [judge, device][keys, values][capacity][the widest layer] */
    size_t cache_floats;
    size_t layer_count; /* 0 if a cache cannot be read. */
    finding *layers;
    finding logits;
    bool rewound;
    size_t tokens;
    dnk_error *err;
} trial;

size_t dnk_comparison_capacity(size_t window) {
    return 2 * window + SHORT_WINDOW + DECODE_STEPS;
}

/* ---- Measuring ---- */

static void record(const trial *t, finding *found, const char *what, size_t position, double error) {
    if (isnan(error)) error = INFINITY;
    found->worst = fmax(found->worst, error);
    const bool is_first = !found->differs || (found->rewound == t->rewound && position < found->position);
    if (error > t->plan->tolerance && is_first) {
        *found = (finding){found->worst, true, t->rewound, position, error, what};
    }
}

static double root_of_ratio(double squares, double scale) {
    return squares == 0 ? 0 : sqrt(squares / scale);
}

/* A constant added to a whole row changes no probability, so it counts for nothing. Nor does a token that both ban. */
static double logits_error(const float *actual, const float *expected, size_t count) {
    double sums[2] = {0};
    double squares[2] = {0};
    double used = 0;
    for (size_t i = 0; i < count; i++) {
        if (expected[i] == -INFINITY && actual[i] == -INFINITY) continue;
        const double terms[2] = {(double)actual[i] - expected[i], expected[i]};
        for (size_t side = 0; side < 2; side++) {
            sums[side] += terms[side];
            squares[side] += terms[side] * terms[side];
        }
        used++;
    }
    return root_of_ratio(fabs(squares[0] - sums[0] * sums[0] / used), fabs(squares[1] - sums[1] * sums[1] / used));
}

/* A row is measured against the layer's typical one, since some are near zero, or against itself if that is larger. */
static void compare_rows(const trial *t, const dnk_cache_rows *rows, const char *what, const float *actual,
                         const float *expected) {
    const size_t width = dnk_layer_width(&t->plan->judge->program->layers[rows->layer]);
    const size_t count = rows->count;
    double typical = 0;
    for (size_t i = 0; i < count * width; i++) typical += (double)expected[i] * expected[i] / (double)count;
    for (size_t row = 0; row < count; row++) {
        double squares = 0;
        double own = 0;
        for (size_t i = row * width; i < (row + 1) * width; i++) {
            squares += ((double)actual[i] - expected[i]) * ((double)actual[i] - expected[i]);
            own += (double)expected[i] * expected[i];
        }
        record(t, &t->layers[rows->layer], what, rows->position + row, root_of_ratio(squares, fmax(typical, own)));
    }
}

static size_t first_held(const dnk_history *history, size_t layer) {
    return dnk_window_start(history->program->layers[layer].window, history->floor);
}

/* Reads the positions that both sides hold. */
static dnk_status read_layer(const trial *t, const dnk_history *history, size_t layer, dnk_cache_rows *out) {
    float *keys = t->cache + (history == t->plan->device ? 2 * t->cache_floats : 0);
    const size_t first = dnk_max(first_held(t->plan->device, layer), first_held(t->plan->judge, layer));
    *out = (dnk_cache_rows){history->state, layer, first, history->length - first, keys, keys + t->cache_floats};
    dnk_turn_take(history->turn);
    const dnk_status status = history->program->backend->read_cache(history->program, out, t->err);
    dnk_turn_pass(history->turn);
    return status;
}

static dnk_status compare_caches(trial *t) {
    for (size_t layer = 0; layer < t->layer_count; layer++) {
        dnk_cache_rows actual;
        dnk_cache_rows expected;
        dnk_status status = read_layer(t, t->plan->device, layer, &actual);
        if (status == DNK_OK) status = read_layer(t, t->plan->judge, layer, &expected);
        if (status == DNK_UNSUPPORTED) {
            t->layer_count = 0;
            return DNK_OK;
        }
        DNK_TRY(status);
        compare_rows(t, &actual, "keys", actual.keys, expected.keys);
        compare_rows(t, &actual, "values", actual.values, expected.values);
    }
    return DNK_OK;
}

/* ---- The script ---- */

static dnk_status write_token(const trial *t, float *out_logits) {
    dnk_history *judge = t->plan->judge;
    int32_t token = 0;
    const float *logits = NULL;
    if (judge->length > 0) {
        DNK_TRY(dnk_history_logits(judge, &logits, t->err));
        DNK_TRY(dnk_sampler_pick(t->sampler, logits, &token, t->err));
    }
    return dnk_history_append(judge, &token, 1, 1, out_logits, t->err);
}

/* One step of the device, over `count` new tokens. */
static dnk_status advance(trial *t, size_t count) {
    const dnk_history *judge = t->plan->judge;
    const size_t start = judge->length;
    const size_t rows = dnk_min(count, MAX_ROWS);
    for (size_t i = 0; i < count; i++) {
        const dnk_status status =
            write_token(t, t->expected + (i + rows > count ? i + rows - count : 0) * t->vocabulary);
        if (status != DNK_OK) return dnk_annotate(t->err, status, "on %s", judge->program->device);
    }
    DNK_TRY(dnk_history_append(t->plan->device, judge->tokens + start, count, rows, t->actual, t->err));
    for (size_t row = 0; row < rows; row++) {
        const size_t position = judge->length - rows + row;
        const size_t first = row * t->vocabulary;
        const double error = logits_error(t->actual + first, t->expected + first, t->vocabulary);
        /* Trained models give the first token huge activations, beside which 8 bits lose the rest of its logits. */
        if (position > 0 || judge->capacity == 1 || !isfinite(error)) record(t, &t->logits, "logits", position, error);
    }
    t->tokens += count;
    return DNK_OK;
}

static dnk_status decode(trial *t) {
    const dnk_history *judge = t->plan->judge;
    for (size_t i = 0; i < DECODE_STEPS && judge->length < judge->capacity; i++) DNK_TRY(advance(t, 1));
    return compare_caches(t);
}

static dnk_status play(trial *t) {
    const dnk_comparison *plan = t->plan;
    dnk_history *judge = plan->judge;
    const size_t prompt = judge->capacity - dnk_min(DECODE_STEPS, judge->capacity - 1);
    const bool forgets =
        dnk_ring_floor(judge->program, judge->capacity) || dnk_ring_floor(plan->device->program, judge->capacity);
    while (judge->length < prompt) {
        DNK_TRY(advance(t, dnk_min(plan->window, prompt - judge->length)));
        if (forgets) DNK_TRY(compare_caches(t));
    }
    DNK_TRY(decode(t));
    DNK_TRY(dnk_history_rewind(judge, prompt * 2 / 3, t->err));
    DNK_TRY(dnk_history_rewind(plan->device, judge->length, t->err));
    t->rewound = true;
    return decode(t);
}

/* ---- The verdict ---- */

static void conclude(const trial *t, dnk_verification *result) {
    const finding *first = NULL;
    result->layer = -1;
    result->cache_error = t->layer_count ? 0 : NAN;
    for (size_t layer = t->layer_count; layer-- > 0;) {
        result->cache_error = fmaxf(result->cache_error, (float)t->layers[layer].worst);
        if (!t->layers[layer].differs) continue;
        first = &t->layers[layer];
        result->layer = (int32_t)layer;
    }
    if (!first && t->logits.differs) first = &t->logits;
    result->ok = !first;
    result->max_error = (float)t->logits.worst;
    result->tolerance = t->plan->tolerance;

    const char *unread = t->layer_count ? "" : "; the cache cannot be read, so no layer was compared";
    if (!first) {
        snprintf(result->detail, sizeof result->detail,
                 "%zu tokens agree, in steps of up to %zu, one at a time and after a rewind%s", t->tokens,
                 t->plan->window, unread);
        return;
    }
    char whose[48] = "";
    if (first != &t->logits) snprintf(whose, sizeof whose, " of layer %d", (int)result->layer);
    snprintf(result->detail, sizeof result->detail, "the %s%s %s, first at position %zu%s%s", first->what, whose,
             isinf(first->error) ? "are not finite" : "differ", first->position,
             first->rewound ? " after a rewind" : "",
             first == &t->logits && t->layer_count ? ", though every layer's keys and values agree" : unread);
}

/* The floats in a row of the widest layer; 0 unless both caches can be read, and are alike. */
static size_t common_width(const dnk_program *a, const dnk_program *b) {
    if (!a->backend->read_cache || !b->backend->read_cache || a->layer_count != b->layer_count) return 0;
    size_t width = 0;
    for (size_t i = 0; i < a->layer_count; i++) {
        if (a->layers[i].heads != b->layers[i].heads || a->layers[i].head_size != b->layers[i].head_size) return 0;
        width = dnk_max(width, dnk_layer_width(&a->layers[i]));
    }
    return width;
}

dnk_status dnk_comparison_run(const dnk_comparison *comparison, dnk_verification *result, dnk_error *err) {
    const dnk_program *judge = comparison->judge->program;
    const dnk_program *device = comparison->device->program;
    if (device->vocabulary != judge->vocabulary) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%s gives %zu logits, but %s gives %zu", device->device,
                        device->vocabulary, judge->device, judge->vocabulary);
    }
    const size_t width = common_width(device, judge);
    trial t = {.plan = comparison,
               .vocabulary = judge->vocabulary,
               .expected = calloc(judge->vocabulary, MAX_ROWS * sizeof(float)),
               .actual = calloc(judge->vocabulary, MAX_ROWS * sizeof(float)),
               .cache = calloc(comparison->judge->capacity, 4 * dnk_max(width, 1) * sizeof(float)),
               .cache_floats = comparison->judge->capacity * width,
               .layer_count = width ? judge->layer_count : 0,
               .layers = calloc(judge->layer_count + 1, sizeof(finding)),
               .err = err};
    const dnk_reply_options sampling = {.temperature = 1, .top_k = TOP_K};
    dnk_status status = t.expected && t.actual && t.cache && t.layers
                            ? dnk_sampler_create(&sampling, t.vocabulary, &t.sampler, err)
                            : dnk_fail_memory(err);
    if (status == DNK_OK) status = play(&t);
    if (status == DNK_OK) conclude(&t, result);
    dnk_sampler_destroy(t.sampler);
    free(t.layers);
    free(t.cache);
    free(t.actual);
    free(t.expected);
    return status;
}
