/* The layout of ONNX Runtime's MatMulNBits: weight = scale * (code - zero), with blocks = ceil(depth / group).
 *
 *     data     [channels][stride] bytes of codes, as wide as the format's; the earlier of two is in the low half
 *     scales   [channels][blocks] of `dtype`
 *     zeros    [channels][blocks], packed like codes, with each channel rounded up to a byte. If absent, each is the
 *              middle code.
 *
 * Whatever follows a channel's last weight is never read. */
#ifndef DNK_TENSOR_NBITS_H
#define DNK_TENSOR_NBITS_H

#include "tensor/matrix.h"

/* Codes and zero points are unsigned in the first, and in two's complement in the second. */
extern const dnk_layout dnk_layout_nbits, dnk_layout_nbits_signed;

/* Bytes of one channel's zero points. */
size_t dnk_nbits_zero_bytes(size_t bits, size_t blocks);

/* Sets the format of a matrix that is complete but for that: the smallest that is known to hold its values exactly.
 * False if none does, or if its parts are not of the sizes above. */
bool dnk_nbits_choose_format(dnk_matrix *matrix, size_t bits);

#endif
