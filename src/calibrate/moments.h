/* The second moments H of a matrix's inputs. An error e in one of its channels costs e' H e in the mean square. */
#ifndef DNK_CALIBRATE_MOMENTS_H
#define DNK_CALIBRATE_MOMENTS_H

#include "calibrate/team.h"

/* What a matrix multiplies: `rows` rows of x, which first go through RMSNorm if there is a gain. */
typedef struct dnk_inputs {
    const float *x;
    size_t rows;
    size_t depth;
    const float *gain;
    float epsilon;
} dnk_inputs;

/* A few tokens, such as a text's first, have inputs so large that they would be all that the moments describe. So
 * each row gets a factor that holds it to some times the median, and that includes the norm's. */
typedef struct dnk_levels {
    float *factors; /* [rows] */
    float *squares; /* [depth]: the mean square of each input. */
} dnk_levels;

/* DNK_INVALID_MODEL if an input is not finite. Free the levels after a failure too. */
dnk_status dnk_levels_measure(const dnk_team *team, const dnk_inputs *inputs, dnk_levels *out, dnk_error *err);
void dnk_levels_free(dnk_levels *levels);

/* With the inputs in rising order of size. The sides are padded with zeros to whole bands. */
typedef struct dnk_moments {
    size_t depth;
    size_t side;
    size_t stride;
    float *values;  /* [side][stride]; only the upper triangle counts. */
    size_t *order;  /* [depth]: the input at each place. */
    float *weights; /* [depth], by place; set by dnk_moments_factor. */
} dnk_moments;

/* Of the inputs divided by `scales`, [depth], which may be NULL. They come out in units of their mean diagonal. Free
 * them after a failure too. */
dnk_status dnk_moments_measure(const dnk_team *team, const dnk_inputs *inputs, const dnk_levels *levels,
                               const float *scales, dnk_moments *out, dnk_error *err);
void dnk_moments_free(dnk_moments *moments);

/* Replaces H with the unit upper triangle U, and sets the weights D, such that H + damping * I = U' D U. The damping
 * is positive, so dead inputs and a singular H need no care. */
dnk_status dnk_moments_factor(const dnk_team *team, float damping, dnk_moments *moments, dnk_error *err);

#endif
