/* The arithmetic that plain ops share with the fused ops that absorb them, in double precision. */
#ifndef DNK_OPS_MODEL_FORMULAS_H
#define DNK_OPS_MODEL_FORMULAS_H

#include "ops/model.h"

/* 1 / sqrt(mean(x^2) + epsilon) */
double dnk_rms_factor(const float *x, size_t size, float epsilon);

dnk_status dnk_expect_activation(int64_t kind, dnk_error *err);
double dnk_activate(dnk_activation kind, double x);

/* Checks the angles for the rows of `x`, and that they fit a head. */
dnk_status dnk_expect_angles(dnk_graph *graph, const dnk_value *x, const dnk_value *cos, const dnk_value *sin,
                             size_t head_size, dnk_error *err);

/* Turns one head in place, by row `row` of the angles. */
void dnk_rotate_head(float *head, const dnk_tensor *cos, const dnk_tensor *sin, size_t row, bool interleaved);

/* Checks x, the gain, and the weights and bias at input `weights`; gives the type of their product. */
dnk_status dnk_infer_projection(dnk_graph *graph, const dnk_node *node, size_t weights, dnk_type *out, dnk_error *err);

/* Row `row` of a linear op's x, after its norm if it has one. */
typedef struct dnk_linear_row {
    const float *x;
    const float *gain;
    double factor;
} dnk_linear_row;
dnk_linear_row dnk_linear_row_at(const dnk_call *call, size_t row);

/* One channel of the row's product with the weights at input `weights`, plus their bias. */
double dnk_project(const dnk_call *call, const dnk_linear_row *row, size_t weights, size_t channel);

extern const dnk_field dnk_linear_fields[];

#endif
