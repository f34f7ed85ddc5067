/* E0M4 against INT4, in groups of 128: its quantizer against the usual one, and its decoder against a conversion. */
#include "matmul.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensor/quantizers.h"

enum { GROUP = 128, SIDE = 2048, PREFILL_ROWS = 32, CONTENDERS = 2 };

/* The group's range in 15 steps, with a whole zero point. */
static void quantize_int4(const float *weights, const float *importance, size_t group, dnk_block *out) {
    (void)importance;
    float low[DNK_PANEL];
    float high[DNK_PANEL];
    dnk_block_range(weights, group, low, high);
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        out->scales[lane] = dnk_scale_round_up((high[lane] - low[lane]) / 15);
        out->zeros[lane] = (int8_t)(8 * (lrintf(-low[lane] / out->scales[lane]) - 8));
    }
    dnk_block_encode(weights, group, 4, DNK_EIGHTHS, out);
}

static const dnk_format int4 = {"int4", 4, DNK_F16, DNK_EIGHTHS, GROUP, .quantize = quantize_int4};

typedef struct contender {
    const char *name;
    const dnk_format *format;
    const char *requests; /* The same tiles for both, so that only the decoder differs. */
    dnk_cl_context *context;
    dnk_matrix weights;
    layer layers[2]; /* Decode and prefill. */
    double times[2][MOST_ROUNDS];
} contender;

static double mean_error(const dnk_matrix *packed, const dnk_matrix *source) {
    const float *exact = (const float *)source->data.data;
    double sum = 0;
    for (size_t channel = 0; channel < SIDE; channel++) {
        float row[SIDE];
        dnk_matrix_read(packed, channel, 0, SIDE, row);
        for (size_t i = 0; i < SIDE; i++) sum += fabsf(row[i] - *exact++);
    }
    return sum / SIDE / SIDE;
}

void compare_e0m4(const setup *given) {
    setup halves = *given;
    if (!halves.variant) halves.variant = "half";
    const dnk_matrix source = matrix_draw(SIDE, SIDE, 1);
    contender both[CONTENDERS] = {{.name = "E0M4", &dnk_format_e0m4, "untuned"},
                                  {.name = "Converted INT4", &int4, "untuned,convert"}};
    for (contender *c = both; c < both + CONTENDERS; c++) {
        setenv("DUNNOCK_OPENCL_TILES", c->requests, 1);
        c->context = context_open(&halves);
        c->weights = matrix_pack(&source, &(dnk_packing){c->format, GROUP, NULL}, SIDE);
        for (size_t i = 0; i < 2; i++) c->layers[i] = layer_open(c->context, &c->weights, i ? PREFILL_ROWS : 1);
    }
    for (size_t round = 0; round < given->rounds; round++) {
        for (size_t i = 0; i < 2 * CONTENDERS; i++) {
            both[i % CONTENDERS].times[i / CONTENDERS][round] =
                layer_time(&both[i % CONTENDERS].layers[i / CONTENDERS]);
        }
    }
    printf("| %d x %d, groups of %d | 1 row, ms | %d rows, ms | Mean error of a weight | Error of a product |\n"
           "|---|---|---|---|---|\n",
           SIDE, SIDE, GROUP, PREFILL_ROWS);
    for (contender *c = both; c < both + CONTENDERS; c++) {
        printf("| %s | %.3f | %.3f | %.5f | %.4f |\n", c->name, quantile(c->times[0], given->rounds, 0.5),
               quantile(c->times[1], given->rounds, 0.5), mean_error(&c->weights, &source),
               layer_error(&c->layers[0], &source));
        for (size_t i = 0; i < 2; i++) layer_close(&c->layers[i]);
        dnk_cl_context_destroy(c->context);
        free((void *)c->weights.data.data);
    }
    free((void *)source.data.data);
}
