/* The parts of the gpu_matmul benchmark. Each prints a Markdown table. */
#ifndef DNK_BENCH_MATMUL_H
#define DNK_BENCH_MATMUL_H

#include "backend/opencl/program.h"
#include "support/measure.h"
#include "tensor/panels.h"

enum { MOST_ROUNDS = 64 };

typedef struct setup {
    const char *variant; /* NULL: the device's best. */
    const char *cache_dir;
    dnk_packing packing;
    size_t rows; /* Of a prefill. */
    size_t rounds;
} setup;

/* Ends the program on a failure, as all that follows does. */
#define CHECK_CL(code) check_status(dnk_cl_status((code), "run the benchmark", &bench_error), #code)

/* Zeroed, and aligned to a page. */
void *allocate(size_t bytes);

dnk_cl_context *context_open(const setup *given);

/* A matrix of normally distributed weights, as plain F32. Free its data. */
dnk_matrix matrix_draw(size_t channels, size_t depth, uint64_t seed);

/* Packs the source, and repeats it until there are `channels`. Free its data. */
dnk_matrix matrix_pack(const dnk_matrix *source, const dnk_packing *packing, size_t channels);

/* A graph of one Linear, between a lookup of its rows and a choice of the last. */
typedef struct layer {
    struct dnk_graph *graph;
    dnk_matrix inputs; /* [rows][depth] */
    dnk_program *program;
    dnk_state *state;
    float *result; /* The last row's, [channels]. */
} layer;

layer layer_open(dnk_cl_context *context, const dnk_matrix *weights, size_t rows);
void layer_close(layer *l);

/* The milliseconds of a whole step: so the lookup, the staging and the readback all count against the matmul. */
double layer_time(const layer *l);

/* The milliseconds of the matmul's own launches in a step, by the device's clock. */
double layer_kernel_time(const layer *l);

/* The root mean square of the result's error, over that of the exact product with `weights`, in their channels. */
double layer_error(const layer *l, const dnk_matrix *weights);

void compare_prefill(const setup *given);
void compare_decode(const setup *given);
void compare_e0m4(const setup *given);

#endif
