/* Prefill against CLBlast's SGEMM, in whichever of its two layouts for the weights is the faster. */
#include "matmul.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "platform/clock.h"

#ifdef HAVE_CLBLAST
#include <clblast_c.h>
#endif

typedef struct shape {
    const char *name;
    size_t channels;
    size_t depth;
} shape;

/* Those of SmolLM2-1.7B. */
static const shape shapes[] = {{"q, k, v, output", 2048, 2048}, {"gate, up", 8192, 2048}, {"down", 2048, 8192}};

enum { X, WEIGHTS, Y, OPERANDS };

/* Infinite in a build without CLBlast. */
static double time_gemm(const dnk_cl_context *context, const cl_mem *operands, size_t rows, const shape *s,
                        bool transposed) {
#ifdef HAVE_CLBLAST
    cl_command_queue queue = context->queue;
    const uint64_t start = dnk_clock_ns();
    CHECK_CL((cl_int)CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo,
                                  transposed ? CLBlastTransposeYes : CLBlastTransposeNo, rows, s->channels, s->depth, 1,
                                  operands[X], 0, s->depth, operands[WEIGHTS], 0, transposed ? s->depth : s->channels,
                                  0, operands[Y], 0, s->channels, &queue, NULL));
    CHECK_CL(context->cl->Finish(queue));
    return milliseconds_since(start);
#else
    (void)context, (void)operands, (void)rows, (void)s, (void)transposed;
    return INFINITY;
#endif
}

static void compare_shape(const setup *given, dnk_cl_context *context, const shape *s) {
    const dnk_matrix sample = matrix_draw(4 * DNK_PANEL, s->depth, 1);
    const dnk_matrix weights = matrix_pack(&sample, &given->packing, s->channels);
    const dnk_matrix floats = matrix_pack(&sample, &(dnk_packing){&dnk_format_f32, 0, NULL}, s->channels);
    layer ours = layer_open(context, &weights, given->rows);
    cl_mem operands[OPERANDS];
    CHECK(dnk_cl_buffer_copy(context, ours.inputs.data, "x", &operands[X], &bench_error));
    CHECK(dnk_cl_buffer_copy(context, floats.data, "weights", &operands[WEIGHTS], &bench_error));
    CHECK(dnk_cl_buffer_create(context, given->rows * s->channels * sizeof(float), "y", &operands[Y], &bench_error));
    if (s == shapes) time_gemm(context, operands, given->rows, s, true); /* This builds its kernels. */

    double times[3][MOST_ROUNDS];
    for (size_t round = 0; round < given->rounds; round++) {
        times[0][round] = layer_time(&ours);
        times[1][round] = time_gemm(context, operands, given->rows, s, true);
        times[2][round] = time_gemm(context, operands, given->rows, s, false);
    }
    const double work = 2e-6 * (double)(given->rows * s->channels * s->depth);
    const double own = work / quantile(times[0], given->rounds, 0.5);
    const double other = work / fmin(quantile(times[1], given->rounds, 0.5), quantile(times[2], given->rounds, 0.5));
    printf("| %s | %zu x %zu | %.1f | ", s->name, s->channels, s->depth, own);
    printf(other > 0 ? "%.1f | %.2f" : "not built | ", other, own / other);
    printf(" | %.1e |\n", layer_error(&ours, &weights));

    for (size_t i = 0; i < OPERANDS; i++) dnk_cl_release(context, operands[i]);
    layer_close(&ours);
    free((void *)floats.data.data);
    free((void *)weights.data.data);
    free((void *)sample.data.data);
}

void compare_prefill(const setup *given) {
    dnk_cl_context *context = context_open(given);
    printf("| %zu rows, %s | Channels x depth | GFLOP/s | CLBlast | Ratio | Error |\n|---|---|---|---|---|---|\n",
           given->rows, given->packing.format->name);
    for (size_t i = 0; i < DNK_COUNT_OF(shapes); i++) compare_shape(given, context, &shapes[i]);
    dnk_cl_context_destroy(context);
}
