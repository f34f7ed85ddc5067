/* Measures the GPU back end's matmuls against what the device can do. Prints Markdown. */
#include "matmul.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *allocate(size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, 4096, bytes) != 0 || !memory) abort();
    return memset(memory, 0, bytes);
}

dnk_cl_context *context_open(const setup *given) {
    dnk_cl_device device;
    CHECK(dnk_cl_device_find(false, &device, &bench_error));
    const dnk_cl_variant *variant = dnk_cl_variant_find(&device, given->variant);
    if (!variant) CHECK(dnk_fail(&bench_error, DNK_UNSUPPORTED, "the device has no variant '%s'", given->variant));
    dnk_cl_context *context = NULL;
    const dnk_program_options options = {.priority = DNK_PRIORITY_NORMAL, .cache_dir = given->cache_dir};
    CHECK(dnk_cl_context_create(&device, variant, &options, &context, &bench_error));
    printf("%s, through %s, variant %s\n\n", device.name, device.runtime, context->variant->name);
    return context;
}

_Noreturn static void usage(void) {
    fputs("usage: gpu_matmul [-w e0m4|q4|q8|f16|f32] [-p ROWS] [-r ROUNDS] [-v VARIANT] [-c CACHE_DIR] "
          "prefill|decode|e0m4\nThe defaults are -w q4 -p 256 -r 7, the best variant and no cache of programs.\n",
          stderr);
    exit(2);
}

int main(int argc, char **argv) {
    const dnk_format *format = &dnk_format_q4;
    setup given = {.rows = 256, .rounds = 7};
    for (int flag = 0; (flag = getopt(argc, argv, "w:p:r:v:c:")) != -1;) {
        switch (flag) {
        case 'w': format = dnk_format_find(dnk_str_of(optarg)); break;
        case 'p': given.rows = strtoul(optarg, NULL, 10); break;
        case 'r': given.rounds = strtoul(optarg, NULL, 10); break;
        case 'v': given.variant = optarg; break;
        case 'c': given.cache_dir = optarg; break;
        default: usage();
        }
    }
    if (argc - optind != 1 || !format || (format->bits && !format->quantize)) usage();
    if (given.rows < 1 || given.rows > 4096 || given.rounds < 1 || given.rounds > MOST_ROUNDS) usage();
    given.packing = (dnk_packing){format, format->default_group, NULL};
    if (strcmp(argv[optind], "prefill") == 0) {
        compare_prefill(&given);
    } else if (strcmp(argv[optind], "decode") == 0) {
        compare_decode(&given);
    } else if (strcmp(argv[optind], "e0m4") == 0) {
        compare_e0m4(&given);
    } else {
        usage();
    }
    return 0;
}
