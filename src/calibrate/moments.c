#include "calibrate/moments.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "tensor/quantizers.h"

#define MOST_ENERGY 4.0F /* Of a row, in medians. */

enum { BLOCK_ROWS = 256 };

/* ---- Levels ---- */

typedef struct leveller {
    const dnk_inputs *inputs;
    dnk_levels *out;
    float *energies; /* [rows], after the norm. */
} leveller;

static float energy_of(const float *x, const float *gain, size_t count) {
    float sums[DNK_PANEL] = {0};
    size_t k = 0;
    for (; k + DNK_PANEL <= count && !gain; k += DNK_PANEL) {
        DNK_EACH_LANE (lane) sums[lane] += x[k + lane] * x[k + lane];
    }
    for (; k + DNK_PANEL <= count && gain; k += DNK_PANEL) {
        DNK_EACH_LANE (lane) sums[lane] += (x[k + lane] * gain[k + lane]) * (x[k + lane] * gain[k + lane]);
    }
    float sum = 0;
    for (; k < count; k++) sum += gain ? (x[k] * gain[k]) * (x[k] * gain[k]) : x[k] * x[k];
    for (size_t lane = 0; lane < DNK_PANEL; lane++) sum += sums[lane];
    return sum;
}

static void measure_rows(void *context, size_t block, size_t worker) {
    (void)worker;
    const leveller *l = context;
    const dnk_inputs *in = l->inputs;
    for (size_t row = block * BLOCK_ROWS; row < dnk_min(in->rows, (block + 1) * BLOCK_ROWS); row++) {
        const float *x = in->x + row * in->depth;
        const float norm = in->gain ? 1 / sqrtf(energy_of(x, NULL, in->depth) / (float)in->depth + in->epsilon) : 1;
        l->out->factors[row] = norm;
        l->energies[row] = energy_of(x, in->gain, in->depth) * norm * norm;
    }
}

static void measure_columns(void *context, size_t block, size_t worker) {
    (void)worker;
    const leveller *l = context;
    const dnk_inputs *in = l->inputs;
    const size_t first = block * BLOCK_ROWS;
    const size_t count = dnk_min(BLOCK_ROWS, in->depth - first);
    float sums[BLOCK_ROWS] = {0};
    for (size_t row = 0; row < in->rows; row++) {
        const float *x = in->x + row * in->depth + first;
        const float factor = l->out->factors[row];
        for (size_t k = 0; k < count; k++) sums[k] += (x[k] * factor) * (x[k] * factor);
    }
    for (size_t k = 0; k < count; k++) {
        const float gain = in->gain ? in->gain[first + k] : 1;
        l->out->squares[first + k] = sums[k] / (float)in->rows * gain * gain;
    }
}

static int compare_floats(const void *left, const void *right) {
    const float a = *(const float *)left;
    const float b = *(const float *)right;
    return (a > b) - (a < b);
}

static bool all_finite(const float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) return false;
    }
    return true;
}

/* `energies` has room for a sorted copy. */
static bool level(const dnk_team *team, leveller *l) {
    const size_t rows = l->inputs->rows;
    dnk_team_each(team, dnk_divide_up(rows, BLOCK_ROWS), measure_rows, l);
    if (!all_finite(l->energies, rows)) return false;
    float *sorted = memcpy(l->energies + rows, l->energies, rows * sizeof *sorted);
    qsort(sorted, rows, sizeof *sorted, compare_floats);
    const float most = MOST_ENERGY * sorted[rows / 2];
    for (size_t row = 0; row < rows && most > 0; row++) {
        if (l->energies[row] > most) l->out->factors[row] *= sqrtf(most / l->energies[row]);
    }
    dnk_team_each(team, dnk_divide_up(l->inputs->depth, BLOCK_ROWS), measure_columns, l);
    return all_finite(l->out->squares, l->inputs->depth);
}

dnk_status dnk_levels_measure(const dnk_team *team, const dnk_inputs *inputs, dnk_levels *out, dnk_error *err) {
    *out = (dnk_levels){calloc(inputs->rows, sizeof(float)), calloc(inputs->depth, sizeof(float))};
    leveller l = {inputs, out, calloc(2 * inputs->rows, sizeof(float))};
    dnk_status status = out->factors && out->squares && l.energies ? DNK_OK : dnk_fail_memory(err);
    if (status == DNK_OK && !level(team, &l)) status = dnk_fail(err, DNK_INVALID_MODEL, "an activation is not finite");
    free(l.energies);
    return status;
}

void dnk_levels_free(dnk_levels *levels) {
    free(levels->factors);
    free(levels->squares);
    *levels = (dnk_levels){0};
}

/* ---- Moments: a block of rows is laid out as both operands, and each band of columns then takes its product ---- */

enum { ACROSS_STRIDE = BLOCK_ROWS + DNK_PANEL }; /* A power of two would put all rows in a few sets of the cache. */

typedef struct column {
    float square;
    float factor;
    size_t index;
} column;

typedef struct summer {
    const dnk_team *team;
    const dnk_inputs *inputs;
    const float *row_factors;
    dnk_moments *out;
    column *columns; /* By place. */
    float *across;   /* [side][ACROSS_STRIDE] */
    float *strips;   /* [side / 16][BLOCK_ROWS][16] */
    size_t first;
    size_t rows;
} summer;

static int compare_columns(const void *left, const void *right) {
    const column *a = left;
    const column *b = right;
    const int order = compare_floats(&a->square, &b->square);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static void order_columns(const summer *s, const float *squares, const float *scales) {
    const dnk_inputs *in = s->inputs;
    double total = 0;
    for (size_t k = 0; k < in->depth; k++) {
        const float inverse = scales ? 1 / scales[k] : 1;
        s->columns[k] = (column){squares[k] * inverse * inverse, (in->gain ? in->gain[k] : 1) * inverse, k};
        total += (double)s->columns[k].square;
    }
    qsort(s->columns, in->depth, sizeof *s->columns, compare_columns);
    const float unit = total > 1e-30 ? (float)sqrt((double)in->depth / total / (double)in->rows) : 0;
    for (size_t place = 0; place < in->depth; place++) {
        s->columns[place].factor *= unit;
        s->out->order[place] = s->columns[place].index;
    }
}

static void stage_rows(void *context, size_t item, size_t worker) {
    (void)worker;
    const summer *s = context;
    const size_t depth = s->inputs->depth;
    const size_t first = item * DNK_PANEL;
    const size_t count = dnk_min(DNK_PANEL, s->rows - first);
    const float *x = s->inputs->x + (s->first + first) * depth;
    const float *factors = s->row_factors + s->first + first;
    for (size_t place = 0; place < depth; place++) {
        const column c = s->columns[place];
        float *across = s->across + place * ACROSS_STRIDE + first;
        float *strip = s->strips + (place / DNK_PANEL * BLOCK_ROWS + first) * DNK_PANEL + place % DNK_PANEL;
        for (size_t row = 0; row < count; row++) {
            across[row] = strip[row * DNK_PANEL] = x[row * depth + c.index] * factors[row] * c.factor;
        }
    }
}

/* Long and short bands alternate, so that the workers' shares are even. */
static void sum_band(void *context, size_t item, size_t worker) {
    (void)worker;
    const summer *s = context;
    const size_t band = item % 2 ? item / 2 : s->out->side / DNK_BAND - 1 - item / 2;
    dnk_team_accumulate(s->team, (dnk_float_product){.rows = (band + 1) * DNK_BAND,
                                                     .strips = DNK_BAND_STRIPS,
                                                     .depth = s->rows,
                                                     .a = s->across,
                                                     .a_stride = ACROSS_STRIDE,
                                                     .b = s->strips + band * DNK_BAND * BLOCK_ROWS,
                                                     .b_stride = DNK_PANEL,
                                                     .b_strip_stride = (size_t)BLOCK_ROWS * DNK_PANEL,
                                                     .out = s->out->values + band * DNK_BAND,
                                                     .out_stride = s->out->stride,
                                                     .out_strip_stride = DNK_PANEL});
}

static float *aligned_zeros(size_t rows, size_t width) {
    size_t bytes = 0;
    void *memory = NULL;
    if (!dnk_size_mul(rows, width * sizeof(float), &bytes) || posix_memalign(&memory, 64, bytes) != 0) return NULL;
    return memset(memory, 0, bytes);
}

dnk_status dnk_moments_measure(const dnk_team *team, const dnk_inputs *inputs, const dnk_levels *levels,
                               const float *scales, dnk_moments *out, dnk_error *err) {
    const size_t depth = inputs->depth;
    const size_t side = dnk_round_up(depth, DNK_BAND);
    *out = (dnk_moments){.depth = depth,
                         .side = side,
                         .stride = side + DNK_PANEL,
                         .values = aligned_zeros(side, side + DNK_PANEL),
                         .order = calloc(depth, sizeof(size_t)),
                         .weights = calloc(depth, sizeof(float))};
    summer s = {.team = team,
                .inputs = inputs,
                .row_factors = levels->factors,
                .out = out,
                .columns = calloc(depth, sizeof(column)),
                .across = aligned_zeros(side, ACROSS_STRIDE),
                .strips = aligned_zeros(side, BLOCK_ROWS)};
    const bool fits = out->values && out->order && out->weights && s.columns && s.across && s.strips;
    if (fits) order_columns(&s, levels->squares, scales);
    for (; fits && s.first < inputs->rows; s.first += BLOCK_ROWS) {
        s.rows = dnk_min(BLOCK_ROWS, inputs->rows - s.first);
        dnk_team_each(team, dnk_divide_up(s.rows, DNK_PANEL), stage_rows, &s);
        dnk_team_each(team, side / DNK_BAND, sum_band, &s);
    }
    free(s.columns);
    free(s.across);
    free(s.strips);
    return fits ? DNK_OK : dnk_fail_memory(err);
}

void dnk_moments_free(dnk_moments *moments) {
    free(moments->values);
    free(moments->order);
    free(moments->weights);
    *moments = (dnk_moments){0};
}
