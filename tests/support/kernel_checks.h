/* Each check holds some functions of a kernel set against the same computation in double precision. Every buffer ends
 * at a guard page. */
#ifndef DNK_TESTS_KERNEL_CHECKS_H
#define DNK_TESTS_KERNEL_CHECKS_H

#include "kernels/kernels.h"

typedef void kernel_check(const dnk_kernels *kernels);

kernel_check check_quantize, check_integer_products, check_integer_extremes, check_integer_slices, check_integer_nans;
kernel_check check_float_products, check_softmax, check_normalize, check_swish, check_soft_cap, check_narrow;
kernel_check check_hadamard, check_coded_vectors, check_coded_scores, check_coded_weights, check_coded_mixes;

#endif
