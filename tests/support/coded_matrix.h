/* A quantized matrix in a layout of the tests' own, with any codes, scales and zero points that a format allows. */
#ifndef DNK_TESTS_CODED_MATRIX_H
#define DNK_TESTS_CODED_MATRIX_H

#include "base/random.h"
#include "tensor/panels.h"

/* With `extreme`, each channel has only the least code or only the greatest, and a zero point at either end. */
dnk_matrix coded_matrix_create(const dnk_format *format, size_t group, size_t channels, size_t depth, bool extreme,
                               dnk_random *random);

/* The block that holds a weight. */
const dnk_block *coded_matrix_block(const dnk_matrix *matrix, size_t channel, size_t depth);

/* One weight, by the formulas of tensor/format.h. */
double coded_matrix_weight(const dnk_matrix *matrix, size_t channel, size_t depth);

/* A view of F32 [channels][depth]. */
dnk_matrix plain_matrix(const float *values, size_t channels, size_t depth);

/* Any matrix in the packed layout. */
dnk_matrix packed_matrix_create(const dnk_matrix *source, const dnk_packing *packing);

/* Frees a coded or a packed one. */
void test_matrix_free(dnk_matrix *matrix);

#endif
