/* Measures the two limits of inference on this CPU, and prints them as JSON: the rate at which memory is read, and that
 * of int8 multiply-adds in registers, each of which counts as two operations. Each is the best of a few short runs.
 *
 *     ceilings THREADS */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform/clock.h"
#include "platform/cpu.h"
#include "platform/memory.h"
#include "platform/pool.h"
#include "support/measure.h"

enum { REPEATS = 6, LINE = 64, AHEAD = 2048, ITERATIONS = 20000000, CHAINS = 14, MEGABYTES = 800 };

typedef struct task {
    void (*run)(const struct task *self, size_t share);
    size_t threads;
    const uint8_t *memory;
    size_t streams; /* Of each thread. */
    size_t stream_bytes;
    bool prefetch;
} task;

static void work(void *context, dnk_worker *worker) {
    const task *t = context;
    for (size_t share = 0; dnk_worker_claim(worker, t->threads, &share);) t->run(t, share);
}

/* Billions of `amount` a second. */
static double best_rate(dnk_pool *pool, task t, double amount) {
    double best = 0;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        const uint64_t start = dnk_clock_ns();
        dnk_pool_run(pool, (dnk_job){.work = work, .context = &t});
        const double rate = amount / milliseconds_since(start) / 1e6;
        best = rate > best ? rate : best;
    }
    return best;
}

/* ---- Memory. One word of a line brings all of it. ---- */

static inline __attribute__((always_inline)) void read_streams(const task *t, size_t share, size_t streams) {
    const uint8_t *base = t->memory + share * streams * t->stream_bytes;
    const size_t bytes = t->stream_bytes;
    const bool prefetch = t->prefetch;
    for (size_t at = 0; at < bytes; at += LINE) {
#pragma GCC unroll 8
        for (size_t stream = 0; stream < streams; stream++) {
            if (prefetch) __builtin_prefetch(base + stream * bytes + at + AHEAD);
            (void)*(const volatile uint8_t *)(base + stream * bytes + at);
        }
    }
}

/* Each stream needs an instruction of its own, or some CPUs do not prefetch it. */
static void read_share(const task *t, size_t share) {
    switch (t->streams) {
    case 1: read_streams(t, share, 1); break;
    case 4: read_streams(t, share, 4); break;
    default: read_streams(t, share, 8); break;
    }
}

/* CPUs differ in the pattern that suits them. */
static double bandwidth(dnk_pool *pool) {
    static const size_t streams[] = {1, 4, 8};
    dnk_region region;
    CHECK(dnk_region_create((size_t)MEGABYTES << 20, "reading", &region, &bench_error));
    memset(region.data, 1, region.size);
    double best = 0;
    for (size_t pattern = 0; pattern < 6; pattern++) {
        task t = {read_share, dnk_pool_size(pool), region.data, streams[pattern / 2], .prefetch = pattern % 2};
        /* An odd number of lines keeps the streams in different sets of the caches. */
        t.stream_bytes = ((region.size / t.threads / t.streams / LINE - 1) | 1) * LINE;
        const double rate = best_rate(pool, t, (double)(t.threads * t.streams * t.stream_bytes));
        best = rate > best ? rate : best;
    }
    dnk_region_free(&region);
    return best;
}

/* ---- Arithmetic. `step` is repeated for each of CHAINS independent sums, in register \r. ---- */

#if defined(__x86_64__)
#define SPIN(step) \
    for (long left = ITERATIONS; left > 0; left--) \
    __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" step "\n.endr" :: \
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                           "xmm11", "xmm12", "xmm13", "xmm14")

static void spin_avx512(const task *t, size_t share) {
    (void)t, (void)share;
    SPIN("vpdpbusd %%zmm15, %%zmm15, %%zmm\\r");
    __asm__ volatile("vzeroupper");
}

static void spin_vnni(const task *t, size_t share) {
    (void)t, (void)share;
    SPIN("%{vex%} vpdpbusd %%ymm15, %%ymm15, %%ymm\\r");
    __asm__ volatile("vzeroupper");
}

/* The least that a product can cost on AVX2: sums of 4-bit weights stay in 16 bits for a while. */
static void spin_avx2(const task *t, size_t share) {
    (void)t, (void)share;
    SPIN("vpmaddubsw %%ymm15, %%ymm15, %%ymm14\nvpaddw %%ymm14, %%ymm\\r, %%ymm\\r");
    __asm__ volatile("vzeroupper");
}
#elif defined(__aarch64__)
#define SPIN(step) \
    for (long left = ITERATIONS; left > 0; left--) \
    __asm__ volatile(".irp r,16,17,18,19,20,21,22,23,24,25,26,27,28,29\n" step "\n.endr" :: \
                         : "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", \
                           "v29")

/* As numbers, since not every assembler lets one statement use later instructions than its file. */
static void spin_i8mm(const task *t, size_t share) {
    (void)t, (void)share;
    SPIN(".inst 0x4E80A400 + \\r"); /* smmla v\r.4s, v0.16b, v0.16b */
}

static void spin_dotprod(const task *t, size_t share) {
    (void)t, (void)share;
    SPIN(".inst 0x4E809400 + \\r"); /* sdot v\r.4s, v0.16b, v0.16b */
}

static void spin_neon(const task *t, size_t share) {
    (void)t, (void)share;
    SPIN("smlal v\\r\\().8h, v0.8b, v0.8b");
}
#endif

/* Best first. */
static const struct {
    const char *name;
    uint32_t needs;
    double operations; /* Of a step. */
    void (*run)(const task *t, size_t share);
} instructions[] = {
#if defined(__x86_64__)
    {"vpdpbusd, 512 bits", DNK_CPU_AVX512_VNNI, 128, spin_avx512},
    {"vpdpbusd, 256 bits", DNK_CPU_AVX_VNNI, 64, spin_vnni},
    {"vpmaddubsw and vpaddw", DNK_CPU_AVX2, 64, spin_avx2},
#elif defined(__aarch64__)
    {"smmla", DNK_CPU_I8MM, 64, spin_i8mm},
    {"sdot", DNK_CPU_DOTPROD, 32, spin_dotprod},
    {"smlal", 0, 16, spin_neon},
#endif
    {0}};

int main(int argc, char **argv) {
    dnk_pool *pool = NULL;
    CHECK(dnk_pool_create(argc > 1 ? strtoul(argv[1], NULL, 10) : 0, &pool, &bench_error));
    size_t row = 0;
    while (instructions[row].needs & ~dnk_cpu_detect().features) row++;
    printf("{\"gigabytes_per_s\": %.1f", bandwidth(pool));
    if (instructions[row].name) {
        const task t = {instructions[row].run, .threads = dnk_pool_size(pool)};
        printf(", \"instruction\": \"%s\", \"gigaoperations_per_s\": %.1f", instructions[row].name,
               best_rate(pool, t, instructions[row].operations * CHAINS * ITERATIONS * (double)t.threads));
    }
    puts("}");
    dnk_pool_destroy(pool);
    return 0;
}
