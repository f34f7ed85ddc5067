/* What the AVX-512 files share. They use no instruction that needs alignment and no assembly, so that an emulation of
 * the intrinsics checks all that they rely on. */
#ifndef DNK_KERNELS_X86_AVX512_LANES_H
#define DNK_KERNELS_X86_AVX512_LANES_H

#include <immintrin.h>

#include "base/size.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 24")

enum { LANES = 16 };

/* The lanes whose index, from `first`, is under `count`. */
INLINE __mmask16 lanes_under(size_t first, size_t count) {
    return (__mmask16)((1U << dnk_min(count - dnk_min(first, count), LANES)) - 1);
}

#endif
