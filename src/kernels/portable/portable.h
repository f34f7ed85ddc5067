#ifndef DNK_KERNELS_PORTABLE_PORTABLE_H
#define DNK_KERNELS_PORTABLE_PORTABLE_H

#include "kernels/kernels.h"

/* Plain C, with loops across a panel's channels, which compilers vectorise. */
extern const dnk_kernels dnk_kernels_portable;
extern const dnk_attention_kernels dnk_attention_portable;

#endif
