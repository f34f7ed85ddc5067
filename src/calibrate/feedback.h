/* Quantization with error feedback, as in GPTQ (arXiv 2210.17323). With H = U' D U, a channel's errors e cost the sum
 * over j of D[j] * (e[j] + the sum over k > j of U[j][k] * e[k])^2. So the weights are rounded from the last place,
 * which has the largest input, to the first, and each is first moved to make up for the errors so far. */
#ifndef DNK_CALIBRATE_FEEDBACK_H
#define DNK_CALIBRATE_FEEDBACK_H

#include "calibrate/moments.h"

/* Writes the panels of `source`, whose weights are finite and within F16's range, as q4 with whole zero points, Q5_0
 * or Q6_K. The moments are factored. *out_loss gets the cost above, over all channels. */
dnk_status dnk_feedback_pack(const dnk_team *team, const dnk_matrix *source, const dnk_moments *moments,
                             const dnk_packing *packing, uint8_t *out, double *out_loss, dnk_error *err);

#endif
