/* What the movement ops share. */
#ifndef DNK_OPS_MOVEMENT_INDEXING_H
#define DNK_OPS_MOVEMENT_INDEXING_H

#include "ops/element.h"
#include "ops/infer.h"
#include "ops/movement.h"

extern const dnk_field dnk_axis_fields[]; /* Of dnk_axis_attrs. */

/* ---- For shape rules ---- */

dnk_status dnk_expect_indices(const dnk_value *indices, dnk_error *err);
dnk_status dnk_expect_same_dtype(const dnk_value *a, const dnk_value *b, dnk_error *err);
dnk_status dnk_expect_one_element(dnk_graph *graph, const dnk_value *value, const char *what, dnk_error *err);

/* The elements of `value` as the sizes of a type, whose dtype is the caller's to set. */
dnk_status dnk_known_shape(dnk_graph *graph, const dnk_value *value, const char *what, dnk_type *out, dnk_error *err);

/* The length of GatherND's or ScatterND's index tuples: the last axis, which must be a constant from 1 to `most`. */
dnk_status dnk_expect_tuples(dnk_graph *graph, const dnk_value *indices, size_t most, size_t *out, dnk_error *err);

/* Appends the axes of `from` in [first, end), unless that passes DNK_MAX_RANK. */
dnk_status dnk_append_axes(dnk_type *type, const dnk_type *from, size_t first, size_t end, dnk_error *err);

/* The place of `name` in `choices`, which NULL ends. A NULL name is the first. SIZE_MAX if it is none of them. */
size_t dnk_choice(const char *name, const char *const *choices);

/* ---- For kernels ---- */

/* The product of the sizes of the axes in [first, end). */
size_t dnk_axes_count(const dnk_tensor *tensor, size_t first, size_t end);

/* Element `at` of `indices`, as a place along an axis of `size`; a negative one counts from the end. */
dnk_status dnk_read_index(const dnk_tensor *indices, size_t at, size_t size, size_t *out, dnk_error *err);

/* Follows tuple number `tuple` along the axes of x from `first` on. `*block` numbers a block of x before that axis,
 * and becomes the number of one after the tuple's last. */
dnk_status dnk_read_tuple(const dnk_tensor *indices, size_t tuple, const dnk_tensor *x, size_t first, size_t *block,
                          dnk_error *err);

/* memcpy, for which an empty tensor need not have data. Offsets and `count` are in elements. */
void dnk_copy_run(const dnk_tensor *to, size_t to_first, const dnk_tensor *from, size_t from_first, size_t count);

#endif
