/* A matrix goes out in batches, whose panels the pool's workers share. Its scales and zero points wait in memory. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/size.h"
#include "export/matrix_source.h"
#include "export/windows/store.h"
#include "platform/pool.h"
#include "tensor/importance.h"
#include "tensor/nbits.h"
#include "tensor/quantizers.h"

enum { BATCH_BYTES = 8 << 20 };

typedef struct writer writer;

/* Fills a panel's share of the batch. False if a weight is not finite, or is too large for the form. */
typedef bool panel_packer(const writer *w, size_t panel);

struct writer {
    const dnk_export_options *options;
    dnk_sink sink;
    dnk_pool *pool;
    uint64_t total;

    const dnk_stored *stored;
    dnk_buffer batch;
    float *scales;
    uint8_t *zeros;
    float *importance;

    panel_packer *pack;
    size_t first_panel, panel_count;
    size_t first_depth, depth_count; /* Of a batch of columns. */
    atomic_bool failed;
};

/* ---- Panels ---- */

static size_t lanes_of(const writer *w, size_t panel) {
    return dnk_min(DNK_PANEL, w->stored->matrix.channels - panel * DNK_PANEL);
}

static bool read_panel(const writer *w, size_t panel, size_t first, size_t count, float *out) {
    const dnk_stored *stored = w->stored;
    const float limit = stored->bits || stored->matrix.dtype == DNK_F16 ? 65520.0F : INFINITY; /* Infinity in F16. */
    dnk_matrix_read_panel(&stored->source, panel, first, count, out);
    int faults = 0;
    for (size_t i = 0; i < count * DNK_PANEL; i++) faults |= !(fabsf(out[i]) < limit);
    return !faults;
}

static bool pack_rows(const writer *w, size_t panel) {
    const dnk_matrix *matrix = &w->stored->matrix;
    float weights[DNK_MAX_GROUP * DNK_PANEL];
    float row[DNK_MAX_GROUP];
    for (size_t first = 0; first < matrix->depth; first += DNK_MAX_GROUP) {
        const size_t count = dnk_min(DNK_MAX_GROUP, matrix->depth - first);
        if (!read_panel(w, panel, first, count, weights)) return false;
        for (size_t lane = 0; lane < lanes_of(w, panel); lane++) {
            const size_t start = ((panel - w->first_panel) * DNK_PANEL + lane) * matrix->depth + first;
            for (size_t k = 0; k < count; k++) row[k] = weights[k * DNK_PANEL + lane];
            dnk_floats_store(matrix->dtype, w->batch.data, start, count, row);
        }
    }
    return true;
}

static bool pack_columns(const writer *w, size_t panel) {
    const dnk_matrix *matrix = &w->stored->matrix;
    const size_t lanes = lanes_of(w, panel);
    float weights[DNK_MAX_GROUP * DNK_PANEL];
    if (!read_panel(w, panel, w->first_depth, w->depth_count, weights)) return false;
    for (size_t k = 0; k < w->depth_count; k++) {
        const size_t start = k * matrix->channels + panel * DNK_PANEL;
        const float *row = &weights[k * DNK_PANEL];
        if (!w->stored->bits) dnk_floats_store(matrix->dtype, w->batch.data, start, lanes, row);
        for (size_t lane = 0; w->stored->bits && lane < lanes; lane++) {
            ((int8_t *)w->batch.data)[start + lane] =
                (int8_t)dnk_round(row[lane] / w->scales[panel * DNK_PANEL + lane]);
        }
    }
    return true;
}

static bool scale_channels(const writer *w, size_t panel) {
    const size_t depth = w->stored->matrix.depth;
    float weights[DNK_MAX_GROUP * DNK_PANEL];
    float *scales = &w->scales[panel * DNK_PANEL];
    for (size_t first = 0; first < depth; first += DNK_MAX_GROUP) {
        const size_t count = dnk_min(DNK_MAX_GROUP, depth - first);
        float low[DNK_PANEL];
        float high[DNK_PANEL];
        if (!read_panel(w, panel, first, count, weights)) return false;
        dnk_block_range(weights, count, low, high);
        for (size_t lane = 0; lane < lanes_of(w, panel); lane++) {
            const float largest = fmaxf(fmaxf(-low[lane], high[lane]), 1e-7F); /* The NPU refuses a scale of 0. */
            scales[lane] = fmaxf(scales[lane], largest / INT8_MAX);
        }
    }
    return true;
}

/* MatMulNBits' unsigned form of a code or a zero point, into zeroed bytes. */
static void put_code(uint8_t *bytes, size_t bits, size_t index, int code) {
    bytes[index * bits / 8] |= (uint8_t)((code + (bits == 4 ? 8 : 128)) << index * bits % 8);
}

/* `block` may hold several of the stored blocks; this is the one that starts at its depth `skipped`. */
static void put_block(const writer *w, size_t panel, size_t index, const dnk_block *block, size_t skipped, float step) {
    const dnk_matrix *matrix = &w->stored->matrix;
    const size_t bits = w->stored->bits;
    const size_t blocks = matrix->depth / matrix->group;
    for (size_t lane = 0; lane < lanes_of(w, panel); lane++) {
        const size_t channel = panel * DNK_PANEL + lane;
        uint8_t *codes = (uint8_t *)w->batch.data + (channel - w->first_panel * DNK_PANEL) * matrix->stride;
        for (size_t k = 0; k < matrix->group; k++) {
            put_code(codes, bits, index * matrix->group + k, block->codes[skipped + k][lane]);
        }
        w->scales[channel * blocks + index] = block->scales[lane];
        if (!w->stored->zeros.size) continue;
        put_code(w->zeros + channel * dnk_nbits_zero_bytes(bits, blocks), bits, index,
                 (int)((float)block->zeros[lane] * step));
    }
}

static bool quantize_blocks(const writer *w, size_t panel) {
    const dnk_matrix *matrix = &w->stored->matrix;
    dnk_quantizer *quantize = w->stored->bits == 4 ? dnk_quantize_q4_whole : dnk_quantize_q8;
    float weights[DNK_MAX_GROUP * DNK_PANEL];
    dnk_block block;
    for (size_t index = 0, first = 0; first < matrix->depth; index++, first += matrix->group) {
        if (!read_panel(w, panel, first, matrix->group, weights)) return false;
        quantize(weights, w->importance + first, matrix->group, &block);
        put_block(w, panel, index, &block, 0, 1);
    }
    return true;
}

static bool copy_blocks(const writer *w, size_t panel) {
    const dnk_matrix *source = &w->stored->source;
    const size_t group = w->stored->matrix.group;
    dnk_block block;
    for (size_t first = 0; first < source->depth; first += group) {
        if (first % source->group == 0) source->layout->read_block(source, panel, first / source->group, &block);
        for (size_t lane = 0; lane < DNK_PANEL; lane++) {
            if (!isfinite(block.scales[lane])) return false;
        }
        for (size_t i = 0; first % source->group == 0 && source->format->table && i < source->group * DNK_PANEL; i++) {
            int8_t *code = &block.codes[i / DNK_PANEL][i % DNK_PANEL];
            *code = (int8_t)dnk_code_value(source->format, *code);
        }
        put_block(w, panel, first / group, &block, first % source->group, source->format->zero_step);
    }
    return true;
}

/* ---- Batches ---- */

static void work(void *context, dnk_worker *worker) {
    writer *w = context;
    for (size_t item = 0; dnk_worker_claim(worker, w->panel_count, &item);) {
        if (!w->pack(w, w->first_panel + item)) atomic_store(&w->failed, true);
    }
}

/* Packs the panels, and writes the `bytes` that they make. */
static dnk_status run_batch(writer *w, size_t first_panel, size_t panel_count, size_t bytes, dnk_error *err) {
    if (!dnk_buffer_reserve(&w->batch, bytes)) return dnk_fail_memory(err);
    memset(w->batch.data, 0, bytes);
    w->first_panel = first_panel;
    w->panel_count = panel_count;
    dnk_pool_run(w->pool, (dnk_job){.work = work, .context = w});
    if (atomic_load(&w->failed)) {
        return dnk_explain_weights(&w->stored->source, w->stored->name, first_panel, panel_count,
                                   w->stored->packing.format, err);
    }
    DNK_TRY(dnk_sink_append(&w->sink, w->batch.data, bytes, err));
    if (!w->options->progress || w->options->progress(w->options->user_data, w->sink.written, w->total)) return DNK_OK;
    return dnk_fail(err, DNK_CANCELLED, "cancelled");
}

static dnk_status write_by_channel(writer *w, panel_packer *pack, dnk_error *err) {
    const size_t channels = w->stored->matrix.channels;
    const size_t each = (size_t)(w->stored->data.size / channels);
    const size_t step = DNK_PANEL * dnk_max(BATCH_BYTES / DNK_PANEL / each, dnk_pool_size(w->pool));
    w->pack = pack;
    for (size_t first = 0; first < channels; first += step) {
        const size_t count = dnk_min(step, channels - first);
        DNK_TRY(run_batch(w, first / DNK_PANEL, dnk_divide_up(count, DNK_PANEL), count * each, err));
        dnk_evict_source(w->options, &w->stored->source);
    }
    return DNK_OK;
}

static dnk_status write_by_depth(writer *w, dnk_error *err) {
    const dnk_matrix *matrix = &w->stored->matrix;
    const size_t panels = dnk_divide_up(matrix->channels, DNK_PANEL);
    const size_t each = (size_t)(w->stored->data.size / matrix->depth);
    const size_t step = dnk_min(dnk_max(BATCH_BYTES / each, DNK_MIN_GROUP), DNK_MAX_GROUP);
    w->pack = scale_channels;
    if (w->stored->bits) DNK_TRY(run_batch(w, 0, panels, 0, err));
    w->pack = pack_columns;
    for (w->first_depth = 0; w->first_depth < matrix->depth; w->first_depth += step) {
        w->depth_count = dnk_min(step, matrix->depth - w->first_depth);
        DNK_TRY(run_batch(w, 0, panels, w->depth_count * each, err));
    }
    dnk_evict_source(w->options, &w->stored->source);
    return DNK_OK;
}

/* ---- Matrices ---- */

static dnk_status pad_to(writer *w, dnk_part part, dnk_error *err) {
    static const uint8_t zero = 0;
    while (w->sink.written < part.offset) DNK_TRY(dnk_sink_append(&w->sink, &zero, 1, err));
    return DNK_OK;
}

static dnk_status write_parts(writer *w, dnk_error *err) {
    const dnk_stored *stored = w->stored;
    const dnk_layout *layout = stored->matrix.layout;
    DNK_TRY(pad_to(w, stored->data, err));
    if (stored->bits == 4 && !stored->kept) {
        dnk_importance_estimate(&stored->source, w->importance + stored->matrix.depth, w->importance);
    }
    if (layout == &dnk_layout_nbits) {
        DNK_TRY(write_by_channel(w, stored->kept ? copy_blocks : quantize_blocks, err));
    } else {
        DNK_TRY(layout == &dnk_layout_rows ? write_by_channel(w, pack_rows, err) : write_by_depth(w, err));
    }
    DNK_TRY(pad_to(w, stored->scales, err));
    DNK_TRY(dnk_sink_append(&w->sink, w->scales, (size_t)stored->scales.size, err));
    DNK_TRY(pad_to(w, stored->zeros, err));
    return dnk_sink_append(&w->sink, w->zeros, (size_t)stored->zeros.size, err);
}

static dnk_status write_matrix(writer *w, const dnk_stored *stored, dnk_error *err) {
    w->stored = stored;
    w->scales = calloc((size_t)stored->scales.size + 1, 1);
    w->zeros = calloc((size_t)stored->zeros.size + 1, 1);
    w->importance = calloc(2 * stored->matrix.depth, sizeof *w->importance);
    const dnk_status status = w->scales && w->zeros && w->importance ? write_parts(w, err) : dnk_fail_memory(err);
    free(w->scales);
    free(w->zeros);
    free(w->importance);
    return status;
}

dnk_status dnk_store_write(const dnk_store *store, const dnk_export_options *options, const char *path,
                           dnk_error *err) {
    writer w = {.options = options, .total = store->size};
    for (size_t i = 0; i < options->mapping_count; i++) dnk_file_evict(options->mappings[i]);
    dnk_status status = dnk_file_writer_create(path, &w.sink.file, err);
    if (status == DNK_OK) status = dnk_pool_create(options->threads, &w.pool, err);
    for (const dnk_stored *stored = store->first; stored && status == DNK_OK; stored = stored->next) {
        status = write_matrix(&w, stored, err);
    }
    if (status == DNK_OK) status = dnk_file_writer_commit(w.sink.file, err);
    dnk_file_writer_destroy(w.sink.file);
    dnk_pool_destroy(w.pool);
    dnk_buffer_free(&w.batch);
    return status;
}
