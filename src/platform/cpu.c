#include "platform/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "platform/cores.h"

#if defined(__x86_64__)
#include <cpuid.h>

static void identify(dnk_cpu *cpu) {
    unsigned words[13] = {0}; /* The brand string, and a NUL. */
    __get_cpuid(1, &words[0], &words[1], &words[2], &words[3]);
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (words[2] & bit_F16C)) {
        cpu->features |= DNK_CPU_AVX2;
    }
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
        cpu->features |= DNK_CPU_AVX512_VNNI;
    }
    if (__get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]) && (words[0] & bit_AVXVNNI) &&
        (cpu->features & DNK_CPU_AVX2)) {
        cpu->features |= DNK_CPU_AVX_VNNI;
    }
    for (unsigned part = 0; part < 3; part++) {
        unsigned *at = &words[4 * part];
        if (!__get_cpuid(0x80000002U + part, &at[0], &at[1], &at[2], &at[3])) return;
    }
    const char *brand = (const char *)words + strspn((const char *)words, " ");
    size_t length = strlen(brand);
    while (length > 0 && brand[length - 1] == ' ') length--;
    if (length > 0) snprintf(cpu->name, sizeof cpu->name, "%.*s", (int)length, brand);
}
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>

/* Linux reports only what all the cores have. */
static void identify(dnk_cpu *cpu) {
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) cpu->features |= DNK_CPU_DOTPROD;
    if (getauxval(AT_HWCAP2) & HWCAP2_I8MM) cpu->features |= DNK_CPU_I8MM;
    dnk_cores_name_arm("/", cpu->name, sizeof cpu->name);
}
#else
static void identify(dnk_cpu *cpu) {
    (void)cpu;
}
#endif

dnk_cpu dnk_cpu_detect(void) {
    dnk_cpu cpu = {.name = "unknown CPU"};
    struct utsname system;
    if (uname(&system) == 0) snprintf(cpu.name, sizeof cpu.name, "%.60s", system.machine);
    identify(&cpu);
    return cpu;
}

size_t dnk_cpu_cores(void) {
    cpu_set_t allowed;
    const long count =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (size_t)count : 1;
}

size_t dnk_cpu_fast_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? dnk_cores_count_fast("/", &allowed) : dnk_cpu_cores();
}
