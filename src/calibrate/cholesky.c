/* Cholesky's R' R = H, in place, a band of rows at a time. Nearly all the work is one product with the rows above. */
#include <math.h>
#include <stdlib.h>

#include "calibrate/moments.h"

typedef struct factoring {
    const dnk_team *team;
    dnk_moments *moments;
    float least;  /* No pivot is under the damping, but for rounding. */
    size_t first; /* Row of the band. */
    float *above; /* [DNK_BAND][stride]: the band's columns in the rows above it, transposed and negated. */
} factoring;

static void subtract_row(float *restrict row, const float *restrict earlier, float factor) {
    for (size_t i = 0; i < DNK_BAND; i++) row[i] -= factor * earlier[i];
}

/* The square that lies `index` bands right of the diagonal, whose own square comes first. */
static void solve_square(const factoring *f, size_t index) {
    const size_t stride = f->moments->stride;
    float *top = f->moments->values + f->first + index * DNK_BAND;
    float *square = top + f->first * stride;
    const float *diagonal = square - index * DNK_BAND;
    dnk_team_accumulate(f->team, (dnk_float_product){.rows = DNK_BAND,
                                                     .strips = DNK_BAND_STRIPS,
                                                     .depth = f->first,
                                                     .a = f->above,
                                                     .a_stride = stride,
                                                     .b = top,
                                                     .b_stride = stride,
                                                     .b_strip_stride = DNK_PANEL,
                                                     .out = square,
                                                     .out_stride = stride,
                                                     .out_strip_stride = DNK_PANEL});
    for (size_t r = 0; r < DNK_BAND; r++) {
        float *row = square + r * stride;
        for (size_t k = 0; k < r; k++) subtract_row(row, square + k * stride, diagonal[k * stride + r]);
        if (index == 0) {
            memset(row, 0, r * sizeof *row);
            row[r] = fmaxf(row[r], f->least);
        }
        const float inverse = 1 / (index == 0 ? sqrtf(row[r]) : diagonal[r * stride + r]);
        for (size_t i = 0; i < DNK_BAND; i++) row[i] *= inverse;
    }
}

static void solve_later_square(void *context, size_t item, size_t worker) {
    (void)worker;
    solve_square(context, item + 1);
}

dnk_status dnk_moments_factor(const dnk_team *team, float damping, dnk_moments *moments, dnk_error *err) {
    const size_t stride = moments->stride;
    float *values = moments->values;
    factoring f = {team, moments, damping, 0, calloc(DNK_BAND * stride, sizeof(float))};
    if (!f.above) return dnk_fail_memory(err);
    for (size_t i = 0; i < moments->side; i++) values[i * stride + i] += damping;
    for (; f.first < moments->side; f.first += DNK_BAND) {
        for (size_t k = 0; k < f.first; k++) {
            for (size_t r = 0; r < DNK_BAND; r++) f.above[r * stride + k] = -values[k * stride + f.first + r];
        }
        solve_square(&f, 0);
        dnk_team_each(team, (moments->side - f.first) / DNK_BAND - 1, solve_later_square, &f);
    }
    free(f.above);
    for (size_t place = 0; place < moments->depth; place++) {
        float *row = values + place * stride;
        const float inverse = 1 / row[place];
        moments->weights[place] = row[place] * row[place];
        for (size_t i = place; i < moments->depth; i++) row[i] *= inverse;
    }
    return DNK_OK;
}
