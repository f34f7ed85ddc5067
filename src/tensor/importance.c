/* A few inputs of a trained layer are far larger than the rest, and training gives those inputs small weights. So a
 * column that is much weaker than its neighbours marks an input that multiplies each of its errors. */
#include "tensor/importance.h"

#include <math.h>

#include "base/size.h"

enum { SAMPLES = 512 }; /* Channels that are read: a column's energy is then known to about 6%. */

#define FLOOR 2.0F
#define CEILING 300.0F

void dnk_importance_estimate(const dnk_matrix *matrix, float *scratch, float *out) {
    const size_t depth = matrix->depth;
    const size_t stride = dnk_divide_up(matrix->channels, SAMPLES);
    float counted = 0;
    memset(out, 0, depth * sizeof *out);
    for (size_t channel = 0; channel < matrix->channels; channel += stride) {
        dnk_matrix_read(matrix, channel, 0, depth, scratch);
        float energy = 0;
        for (size_t k = 0; k < depth; k++) energy += scratch[k] * scratch[k];
        if (!(energy > 1e-30F && energy < INFINITY)) continue;
        const float share = (float)depth / energy; /* Each channel counts alike, whatever its size. */
        for (size_t k = 0; k < depth; k++) out[k] += scratch[k] * scratch[k] * share;
        counted++;
    }
    /* Few channels say little about a column, so the estimate leans towards the average. */
    const float prior = 8;
    for (size_t k = 0; k < depth; k++) {
        const float weakness = (counted + prior) / (out[k] + prior);
        out[k] = FLOOR + fminf(weakness * weakness * weakness * weakness, CEILING);
    }
}
