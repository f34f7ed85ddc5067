#include "matmul.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"
#include "graph/decoder.h"
#include "ops/model.h"
#include "platform/clock.h"

dnk_matrix matrix_draw(size_t channels, size_t depth, uint64_t seed) {
    float *values = allocate(channels * depth * sizeof *values);
    dnk_random random = {seed};
    for (size_t i = 0; i < channels * depth; i++) {
        const double radius = sqrt(-2 * log(1 - dnk_random_unit(&random)));
        values[i] = (float)(radius * cos(2 * M_PI * dnk_random_unit(&random)));
    }
    const dnk_bytes data = {(const uint8_t *)values, channels * depth * sizeof *values};
    return (dnk_matrix){&dnk_layout_rows, channels, depth, data, .dtype = DNK_F32};
}

dnk_matrix matrix_pack(const dnk_matrix *source, const dnk_packing *packing, size_t channels) {
    const dnk_panels panels = dnk_panels_measure(packing->format, packing->group, channels, source->depth);
    const size_t distinct = source->channels / DNK_PANEL;
    uint8_t *data = allocate(panels.count * panels.panel_bytes);
    for (size_t panel = 0; panel < panels.count; panel++) {
        uint8_t *out = data + panel * panels.panel_bytes;
        if (panel >= distinct) {
            memcpy(out, out - distinct * panels.panel_bytes, panels.panel_bytes);
        } else if (!dnk_panels_pack(source, packing, panel, out)) {
            CHECK(dnk_fail(&bench_error, DNK_INVALID_ARGUMENT, "the weights cannot be packed"));
        }
    }
    dnk_matrix packed;
    CHECK(dnk_panels_open(packing->format, packing->group, channels, source->depth,
                          (dnk_bytes){data, panels.count * panels.panel_bytes}, &packed, &bench_error));
    return packed;
}

layer layer_open(dnk_cl_context *context, const dnk_matrix *weights, size_t rows) {
    layer l = {.inputs = matrix_draw(rows, weights->depth, 2), .result = allocate(weights->channels * sizeof(float))};
    CHECK(dnk_graph_create(&l.graph, &bench_error));
    const dnk_decoder ports = dnk_decoder_begin(l.graph);
    dnk_value *x =
        DNK_APPLY(l.graph, &dnk_op_embedding, "", NULL, ports.tokens, dnk_graph_matrix(l.graph, "", &l.inputs));
    dnk_value *y = DNK_APPLY(l.graph, &dnk_op_linear, "", NULL, x, dnk_graph_matrix(l.graph, "", weights));
    dnk_decoder_end(l.graph, DNK_APPLY(l.graph, &dnk_op_select_rows, "", NULL, y, ports.rows));
    CHECK(dnk_graph_status(l.graph, &bench_error));
    /* What it is compared with runs in one piece too. */
    const dnk_program_options options = {.context = rows, .chunk = rows, .kv = DNK_F16, .responsiveness = 1e5F};
    CHECK(dnk_cl_compile(context, l.graph, &options, &l.program, &bench_error));
    CHECK(l.program->backend->create_state(l.program, rows, &l.state, &bench_error));
    layer_time(&l);
    return l;
}

void layer_close(layer *l) {
    l->program->backend->destroy_state(l->state);
    l->program->backend->destroy(l->program);
    dnk_graph_destroy(l->graph);
    free((void *)l->inputs.data.data);
    free(l->result);
}

double layer_time(const layer *l) {
    const size_t rows = l->inputs.channels;
    int32_t *tokens = allocate(rows * sizeof *tokens);
    for (size_t i = 0; i < rows; i++) tokens[i] = (int32_t)i;
    const dnk_segment segment = {l->state, tokens, rows, 0, 1};
    const uint64_t start = dnk_clock_ns();
    CHECK(l->program->backend->step(l->program, &(dnk_step){&segment, 1, l->result, NULL}, &bench_error));
    const double time = milliseconds_since(start);
    free(tokens);
    return time;
}

static void add_matmul(void *total_ns, const dnk_span *span) {
    if (strstr(span->name, "linear")) *(uint64_t *)total_ns += span->end - span->start;
}

double layer_kernel_time(const layer *l) {
    uint64_t ns = 0;
    l->program->profiler = (dnk_profiler){add_matmul, &ns};
    layer_time(l);
    l->program->profiler = (dnk_profiler){0};
    return (double)ns * 1e-6;
}

double layer_error(const layer *l, const dnk_matrix *weights) {
    const float *x = (const float *)l->inputs.data.data + (l->inputs.channels - 1) * weights->depth;
    float *w = allocate(weights->depth * sizeof *w);
    double error = 0;
    double size = 0;
    for (size_t channel = 0; channel < weights->channels; channel++) {
        dnk_matrix_read(weights, channel, 0, weights->depth, w);
        double exact = 0;
        for (size_t i = 0; i < weights->depth; i++) exact += (double)x[i] * w[i];
        error += pow(l->result[channel] - exact, 2);
        size += exact * exact;
    }
    free(w);
    return sqrt(error / size);
}
