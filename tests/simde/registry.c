/* Takes the place of the library's table in the programs that check the AVX-512 kernels through SIMDe. */
#include "kernels/x86/avx512.h"

const dnk_kernels *const dnk_kernel_sets[] = {&dnk_kernels_avx512, NULL};
