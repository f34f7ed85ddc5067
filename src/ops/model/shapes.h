/* Checks that the shape rules of model-level ops share. `role` names the input in a message. */
#ifndef DNK_OPS_MODEL_SHAPES_H
#define DNK_OPS_MODEL_SHAPES_H

#include "ops/model.h"

/* F32 rows of a fixed, positive width. */
dnk_status dnk_expect_rows(const dnk_graph *graph, const dnk_value *value, const char *role, size_t *out_width,
                           dnk_error *err);

dnk_status dnk_expect_type(const dnk_graph *graph, const dnk_value *value, const char *role, const dnk_type *expected,
                           dnk_error *err);

/* F32 [size]. An absent input passes. */
dnk_status dnk_expect_vector(dnk_graph *graph, const dnk_value *value, const char *role, size_t size, dnk_error *err);

/* The slot exists and is within the limits, and `rows` has a row for each of the decoder's tokens. */
dnk_status dnk_expect_slot(const dnk_graph *graph, int64_t number, const dnk_value *rows, const char *role,
                           dnk_slot *out, dnk_error *err);

/* `type`, with another last axis. */
dnk_type dnk_type_with_width(dnk_graph *graph, const dnk_type *type, size_t width);

/* The shape rule of an op whose result has the type of its first input, F32 rows. */
dnk_status dnk_infer_same_rows(dnk_graph *graph, dnk_node *node, dnk_error *err);

#endif
