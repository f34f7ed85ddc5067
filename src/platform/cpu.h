/* What this CPU is, and what it can run. */
#ifndef DNK_PLATFORM_CPU_H
#define DNK_PLATFORM_CPU_H

#include <stddef.h>
#include <stdint.h>

enum {
    DNK_CPU_AVX2 = 1 << 0,        /* With FMA and F16C. */
    DNK_CPU_AVX512_VNNI = 1 << 1, /* With F, BW, DQ and VL. */
    DNK_CPU_AVX_VNNI = 1 << 2,
    DNK_CPU_DOTPROD = 1 << 3, /* Every 64-bit Arm CPU has NEON. */
    DNK_CPU_I8MM = 1 << 4
};

typedef struct dnk_cpu {
    uint32_t features; /* Those that the operating system has enabled too. */
    char name[64];
} dnk_cpu;

dnk_cpu dnk_cpu_detect(void);

/* The cores that this process may use. */
size_t dnk_cpu_cores(void);

/* The fast ones among them, which is the default count of threads. */
size_t dnk_cpu_fast_cores(void);

/* Tells the core that the thread is spinning. */
static inline void dnk_cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
