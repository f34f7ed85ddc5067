#include "kernels/arm/arm.h"
#include "kernels/portable/portable.h"
#include "kernels/x86/avx2.h"
#include "kernels/x86/avx512.h"

const dnk_kernels *const dnk_kernel_sets[] = {
#if defined(__x86_64__)
    &dnk_kernels_avx512,   &dnk_kernels_avx_vnni,
    &dnk_kernels_avx2,
#elif defined(__aarch64__)
    &dnk_kernels_i8mm,     &dnk_kernels_dotprod,
    &dnk_kernels_neon,
#endif
    &dnk_kernels_portable, NULL,
};
