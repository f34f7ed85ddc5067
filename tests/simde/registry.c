/* Takes the place of the library's table in the programs that check kernels through emulation. */
#include "kernels/x86/avx2.h"
#include "kernels/x86/avx512.h"

const dnk_kernels *const dnk_kernel_sets[] = {&dnk_kernels_avx512, &dnk_kernels_avx_vnni, NULL};
