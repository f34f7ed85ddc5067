/* The three linear ops: norm and quantization on the way in; bias, gating and residual on the way out. */
#include "backend/cpu/matmul.h"
#include "backend/cpu/routine.h"
#include "base/size.h"

enum { MAX_PARTS = 3, ROW_BLOCK = 264 }; /* More rows than that go in several blocks, which bounds the scratch. */

typedef struct projection {
    const dnk_matrix *matrix;
    const float *bias;
    size_t panels;
    size_t items;
} projection;

typedef struct job {
    const dnk_call *call;
    projection parts[MAX_PARTS];
    size_t part_count;
    bool gated;            /* The two parts make one result. */
    const float *residual; /* Linear's. */
    bool needs_floats;
    dnk_activations acts;
    size_t first_row;
} job;

static void add_part(job *j, size_t input) {
    const dnk_tensor *weights = dnk_call_input(j->call, input);
    const dnk_tensor *bias = dnk_call_input(j->call, input + 1);
    if (!weights || !weights->matrix) return;
    const size_t panels = dnk_divide_up(weights->matrix->channels, DNK_PANEL);
    j->parts[j->part_count++] = (projection){weights->matrix, bias ? bias->data : NULL, panels, 0};
}

/* GatedLinear's second matrix is at SplitLinear's second place, and Linear has none there. */
static job describe(const dnk_call *call, const dnk_kernels *kernels) {
    job j = {.call = call, .acts.depth = dnk_tensor_width(call->inputs[DNK_LINEAR_X])};
    for (size_t part = 0; part < MAX_PARTS; part++) add_part(&j, dnk_split_weights(part));
    j.gated = j.part_count > call->output_count;
    const dnk_tensor *residual = j.part_count == 1 ? dnk_call_input(call, DNK_LINEAR_RESIDUAL) : NULL;
    j.residual = residual ? residual->data : NULL;
    for (size_t i = 0; i < j.part_count; i++) {
        const size_t group = j.parts[i].matrix->group;
        j.needs_floats |= group == 0;
        if (group) j.acts.span = dnk_min(group, j.acts.span ? j.acts.span : DNK_MAX_SPAN);
    }
    if (j.acts.span) {
        j.acts.tile_bytes =
            dnk_divide_up(j.acts.depth, j.acts.span) * kernels->tile_rows * dnk_record_bytes(j.acts.span);
    }
    return j;
}

/* ---- Scratch. A worker's own is: unpacked weights, sums, one normalised row, then activations for a few rows. ---- */

enum {
    SUMS_BYTES = sizeof(float) * ROW_BLOCK * DNK_PANEL * DNK_ITEM_PANELS,
    ROW_OFFSET = DNK_UNPACKED_BYTES + SUMS_BYTES
};

static size_t float_bytes(const job *j, size_t rows) {
    return dnk_round_up(rows * j->acts.depth * sizeof(float), 64);
}

static size_t record_bytes(const job *j, const dnk_kernels *kernels, size_t rows) {
    return dnk_round_up(dnk_divide_up(rows, kernels->tile_rows) * j->acts.tile_bytes, 64);
}

static size_t activation_bytes(const job *j, const dnk_kernels *kernels, size_t rows) {
    return record_bytes(j, kernels, rows) + (j->needs_floats ? float_bytes(j, rows) : 0);
}

static dnk_status prepare(const dnk_graph *graph, const dnk_call *call, const dnk_kernels *kernels,
                          dnk_cpu_scratch *out, dnk_error *err) {
    (void)graph;
    const job j = describe(call, kernels);
    for (size_t i = 0; i < j.part_count; i++) {
        if (j.parts[i].matrix->layout != &dnk_layout_panels) {
            return dnk_fail(err, DNK_UNSUPPORTED, "its weights are not packed");
        }
    }
    out->shared = activation_bytes(&j, kernels, ROW_BLOCK);
    out->own = ROW_OFFSET + float_bytes(&j, 1) + activation_bytes(&j, kernels, kernels->stream_rows);
    return DNK_OK;
}

/* ---- On the way in ---- */

static void stage_row(const dnk_cpu_context *context, const job *j, size_t row) {
    const dnk_kernels *kernels = context->kernels;
    const dnk_activations *acts = &j->acts;
    const dnk_tensor *gain = dnk_call_input(j->call, DNK_LINEAR_GAIN);
    const float *x = dnk_tensor_row(j->call->inputs[DNK_LINEAR_X], j->first_row + row);
    if (gain) {
        float *normal =
            j->needs_floats ? (float *)acts->floats + row * acts->depth : (void *)(context->own + ROW_OFFSET);
        kernels->normalize(x, gain->data, acts->depth, ((const dnk_linear_attrs *)j->call->attrs)->epsilon, normal);
        x = normal;
    }
    if (!acts->span) return;
    uint8_t *tile = acts->records + row / kernels->tile_rows * acts->tile_bytes;
    kernels->quantize(x, acts->depth, acts->span,
                      tile + dnk_record_offset(kernels, acts->span, row % kernels->tile_rows));
}

static void place_activations(const dnk_cpu_context *context, job *j, bool few) {
    dnk_activations *acts = &j->acts;
    acts->records = few ? context->own + ROW_OFFSET + float_bytes(j, 1) : context->shared;
    acts->floats = dnk_call_input(j->call, DNK_LINEAR_GAIN)
                       ? (void *)(acts->records + record_bytes(j, context->kernels, acts->rows))
                       : dnk_tensor_row(j->call->inputs[DNK_LINEAR_X], j->first_row);
}

static void stage_tiles(const dnk_cpu_context *context, const job *j) {
    const size_t height = context->kernels->tile_rows;
    for (size_t tile = 0; dnk_worker_claim(context->worker, dnk_divide_up(j->acts.rows, height), &tile);) {
        for (size_t row = tile * height; row < dnk_min((tile + 1) * height, j->acts.rows); row++) {
            stage_row(context, j, row);
        }
    }
}

/* ---- On the way out ---- */

static size_t lanes_of(const dnk_panel_run *run, size_t index, size_t *out_channel) {
    *out_channel = (run->first + index * run->step) * DNK_PANEL;
    return dnk_min(DNK_PANEL, run->matrix->channels - *out_channel);
}

static void add_bias(const float *bias, const dnk_panel_run *run, size_t rows, float *sums) {
    for (size_t index = 0; bias && index < run->count; index++) {
        size_t channel = 0;
        const size_t lanes = lanes_of(run, index, &channel);
        for (size_t row = 0; row < rows; row++, sums += DNK_PANEL) {
            for (size_t lane = 0; lane < lanes; lane++) sums[lane] += bias[channel + lane];
        }
    }
}

static inline void store_lanes(const float *restrict sums, const float *restrict residual, size_t lanes,
                               float *restrict out) {
    if (!residual) memcpy(out, sums, lanes * sizeof *out);
    for (size_t lane = 0; residual && lane < lanes; lane++) out[lane] = sums[lane] + residual[lane];
}

/* An item has a short piece of each row, which the CPU's prefetcher does not follow. */
static void store_run(const job *j, const dnk_panel_run *run, const float *sums, float *out) {
    enum { ROWS_AHEAD = 4 };
    const size_t rows = j->acts.rows;
    const size_t channels = run->matrix->channels;
    const size_t stride = run->step * DNK_PANEL;
    const float *const residual = j->residual;
    size_t last_channel = 0;
    const size_t rest = lanes_of(run, run->count - 1, &last_channel) % DNK_PANEL;
    const size_t whole = run->count - (rest > 0);
    size_t first = j->first_row * channels + run->first * DNK_PANEL;
    for (size_t row = 0; row < rows; row++, first += channels) {
        const size_t ahead = row + ROWS_AHEAD < rows ? ROWS_AHEAD * channels : 0;
        const float *from = sums + row * DNK_PANEL;
        size_t at = first;
        for (size_t index = 0; index < whole; index++, at += stride, from += rows * DNK_PANEL) {
            __builtin_prefetch(out + at + ahead, 1);
            if (residual) __builtin_prefetch(residual + at + ahead);
            store_lanes(from, residual ? residual + at : NULL, DNK_PANEL, out + at);
        }
        if (rest) store_lanes(from, residual ? residual + at : NULL, rest, out + at);
    }
}

/* ---- Work items: a few panels of one part or, if gated, the same panels of both ---- */

/* For a few rows, an item's panels lie far apart, so that the next item goes on with the same streams of reads. */
static dnk_panel_run panels_of(const projection *part, size_t item, size_t width, bool few) {
    if (few) return (dnk_panel_run){part->matrix, item, part->items, dnk_divide_up(part->panels - item, part->items)};
    return (dnk_panel_run){part->matrix, item * width, 1, dnk_min(width, part->panels - item * width)};
}

static void run_item(const dnk_cpu_context *context, const job *j, size_t part, const dnk_panel_run *run) {
    const size_t rows = j->acts.rows;
    float *sums = (void *)(context->own + DNK_UNPACKED_BYTES);
    dnk_panel_run runs[] = {*run, *run};
    if (j->gated) runs[1].matrix = j->parts[1].matrix;
    dnk_cpu_multiply(context->kernels, &j->acts, runs, j->gated ? 2 : 1, context->own, sums);
    add_bias(j->parts[part].bias, run, rows, sums);
    if (j->gated) {
        const size_t count = run->count * rows * DNK_PANEL;
        add_bias(j->parts[1].bias, run, rows, sums + count);
        dnk_cpu_activate(context->kernels, ((const dnk_linear_attrs *)j->call->attrs)->activation, sums, sums + count,
                         count, sums);
    }
    store_run(j, run, sums, j->call->outputs[part]->data);
}

/* Wide items read the rows less often, but each worker needs several, to even out their ends. */
static size_t item_panels(const dnk_cpu_context *context, const job *j) {
    enum { ITEMS_EACH = 6 };
    size_t panels = 0;
    for (size_t part = 0; part < j->part_count; part++) panels += j->parts[part].panels;
    const size_t most = panels / (ITEMS_EACH * dnk_pool_size(context->worker->pool));
    size_t width = DNK_TILE_PANELS;
    while (!j->needs_floats && width < DNK_ITEM_PANELS && 2 * width <= most) width *= 2;
    return width;
}

static void run_items(const dnk_cpu_context *context, job *j, bool few) {
    const size_t width = (few ? DNK_STREAM_PANELS : item_panels(context, j)) / (j->gated ? 2 : 1);
    size_t items = 0;
    for (size_t part = 0; part < j->call->output_count && part < j->part_count; part++) {
        j->parts[part].items = dnk_divide_up(j->parts[part].panels, width);
        items += j->parts[part].items;
    }
    for (size_t item = 0; dnk_worker_claim(context->worker, items, &item);) {
        for (size_t part = 0; part < j->part_count; item -= j->parts[part++].items) {
            if (item >= j->parts[part].items) continue;
            const dnk_panel_run panels = panels_of(&j->parts[part], item, width, few);
            run_item(context, j, part, &panels);
            break;
        }
    }
}

/* A block of rows is staged in one round and multiplied in the next. A few rows take a single round, because it costs
 * less for every worker to stage them for itself. */
static size_t rounds(const dnk_kernels *kernels, const dnk_step *step, const dnk_call *call) {
    (void)step;
    const size_t rows = dnk_tensor_rows(call->inputs[DNK_LINEAR_X]);
    const size_t rest = rows % ROW_BLOCK;
    return rows / ROW_BLOCK * 2 + (rest > 0) + (rest > kernels->stream_rows);
}

static void run(const dnk_cpu_context *context, const dnk_call *call) {
    job j = describe(call, context->kernels);
    j.first_row = context->round / 2 * ROW_BLOCK;
    j.acts.rows = dnk_min(ROW_BLOCK, dnk_tensor_rows(call->inputs[DNK_LINEAR_X]) - j.first_row);
    const bool few = j.acts.rows <= context->kernels->stream_rows;
    place_activations(context, &j, few);
    for (size_t row = 0; few && row < j.acts.rows; row++) stage_row(context, &j, row);
    if (few || context->round % 2 == 1) {
        run_items(context, &j, few);
    } else {
        stage_tiles(context, &j);
    }
}

const dnk_cpu_routine dnk_cpu_linear = {&dnk_op_linear, prepare, run, rounds};
const dnk_cpu_routine dnk_cpu_gated_linear = {&dnk_op_gated_linear, prepare, run, rounds};
const dnk_cpu_routine dnk_cpu_split_linear = {&dnk_op_split_linear, prepare, run, rounds};
