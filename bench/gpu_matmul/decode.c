/* Decode against kernels that only read: the same bytes, in the same rounds, by the device's clock. */
#include "matmul.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/opencl/pacer.h"
#include "base/size.h"

enum {
    DEPTH = 4096,
    BYTES = 240 << 20, /* Far more than any cache, and within a phone's limit for one buffer. */
    PIECE = 256 << 10  /* Bytes of one work-group. */
};

/* A core reads fastest from several distant places at once, and a GPU when neighbours read neighbours. The store
 * depends on every load, and almost never happens. */
static const char read_source[] =
    "__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1), vec_type_hint(TYPE)))\n"
    "void read_all(__global const TYPE *in, __global TYPE *out) {\n"
    "    const uint run = PIECE / sizeof(TYPE) / STREAMS;\n"
    "    in += get_group_id(0) * run * STREAMS + get_local_id(0);\n"
    "    TYPE sum = 0;\n"
    "    for (uint i = 0; i < run; i += ITEMS) {\n"
    "#pragma unroll\n"
    "        for (uint stream = 0; stream < STREAMS; stream++) {\n"
    "#if AHEAD && defined(__clang__)\n"
    "            __builtin_prefetch((const void *)((size_t)(in + stream * run + i) + AHEAD));\n"
    "#endif\n"
    "            sum ^= in[stream * run + i];\n"
    "        }\n"
    "    }\n"
    "    if (all(sum == (TYPE)0x12345678)) *out = sum;\n"
    "}\n";

static const struct reader {
    const char *type;
    size_t items;
    int streams;
    int ahead; /* Bytes to prefetch by. Only for a CPU. */
} readers[] = {{"uint16", 1, 1, 4096}, {"uint16", 1, 2, 2048}, {"uint16", 1, 4, 0}, {"uint16", 1, 4, 1024},
               {"uint16", 1, 8, 0},    {"uint4", 64, 4, 0},    {"uint4", 256, 2, 0}};
enum { READERS = DNK_COUNT_OF(readers) };

static cl_kernel build_reader(const dnk_cl_context *context, const struct reader *r, const cl_mem *buffers) {
    const dnk_cl_api *cl = context->cl;
    char options[128];
    snprintf(options, sizeof options, "-w -DPIECE=%d -DTYPE=%s -DITEMS=%zu -DSTREAMS=%d -DAHEAD=%d", PIECE, r->type,
             r->items, r->streams, context->device.is_gpu ? 0 : r->ahead);
    cl_int code = CL_SUCCESS;
    cl_program program = cl->CreateProgramWithSource(context->handle, 1, (const char *[]){read_source}, NULL, &code);
    CHECK_CL(code);
    CHECK_CL(cl->BuildProgram(program, 1, &context->device.id, options, NULL, NULL));
    cl_kernel kernel = cl->CreateKernel(program, "read_all", &code);
    CHECK_CL(code);
    cl->ReleaseProgram(program);
    for (cl_uint i = 0; i < 2; i++) CHECK_CL(cl->SetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));
    return kernel;
}

/* Bytes a second. */
static double read_rate(const dnk_cl_context *context, cl_kernel kernel, size_t items, size_t bytes) {
    const size_t pieces = bytes / PIECE;
    const size_t global = pieces * items;
    cl_event event = NULL;
    dnk_span span = {0};
    CHECK_CL(context->cl->EnqueueNDRangeKernel(context->queue, kernel, 1, NULL, &global, &items, 0, NULL, &event));
    CHECK_CL(context->cl->Finish(context->queue));
    CHECK(dnk_cl_event_take(context, event, &span, &bench_error));
    return 1e9 * (double)(pieces * PIECE) / (double)(span.end - span.start);
}

void compare_decode(const setup *given) {
    dnk_cl_context *context = context_open(given);
    const dnk_packing *packing = &given->packing;
    const size_t panel_bytes = dnk_panels_measure(packing->format, packing->group, 1, DEPTH).panel_bytes;
    const dnk_matrix sample = matrix_draw(4 * DNK_PANEL, DEPTH, 1);
    const dnk_matrix weights = matrix_pack(&sample, packing, BYTES / panel_bytes * DNK_PANEL);
    layer ours = layer_open(context, &weights, 1);
    cl_mem buffers[2];
    cl_kernel kernels[READERS];
    CHECK(dnk_cl_buffer_share(context, weights.data, "weights", &buffers[0], &bench_error));
    CHECK(dnk_cl_buffer_create(context, sizeof(cl_uint16), "a sum", &buffers[1], &bench_error));
    for (size_t i = 0; i < READERS; i++) kernels[i] = build_reader(context, &readers[i], buffers);

    double rates[READERS + 1][MOST_ROUNDS];
    for (size_t round = 0; round < given->rounds; round++) {
        rates[READERS][round] = 1e3 * (double)weights.data.size / layer_kernel_time(&ours);
        for (size_t i = 0; i < READERS; i++) {
            rates[i][round] = read_rate(context, kernels[i], readers[i].items, weights.data.size);
        }
    }
    printf("| %zu MiB | GB/s | Of the best read |\n|---|---|---|\n", weights.data.size >> 20);
    double best = 0;
    for (size_t i = 0; i < READERS; i++) {
        const double rate = quantile(rates[i], given->rounds, 0.5);
        printf("| Read %s: %zu work-items, %d streams, prefetch %d | %.1f | |\n", readers[i].type, readers[i].items,
               readers[i].streams, readers[i].ahead, rate * 1e-9);
        if (rate > best) best = rate;
        context->cl->ReleaseKernel(kernels[i]);
    }
    const double own = quantile(rates[READERS], given->rounds, 0.5);
    printf("| Decode, %s | %.1f | %.0f%% |\n", packing->format->name, own * 1e-9, 100 * own / best);

    for (size_t i = 0; i < 2; i++) dnk_cl_release(context, buffers[i]);
    layer_close(&ours);
    dnk_cl_context_destroy(context);
    free((void *)weights.data.data);
    free((void *)sample.data.data);
}
