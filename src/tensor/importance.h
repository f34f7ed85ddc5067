#ifndef DNK_TENSOR_IMPORTANCE_H
#define DNK_TENSOR_IMPORTANCE_H

#include "tensor/matrix.h"

/* Guesses, from the weights alone, how much an error at each depth matters. `out` and `scratch` are [depth]. */
void dnk_importance_estimate(const dnk_matrix *matrix, float *scratch, float *out);

#endif
