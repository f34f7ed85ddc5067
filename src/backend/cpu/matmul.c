#include "backend/cpu/matmul.h"

#include "base/size.h"

/* 16 KiB of one F32 panel stays in the first-level cache while the rows pass. */
enum { FLOAT_DEPTH = 256 };

static void multiply_floats(const dnk_kernels *kernels, const dnk_activations *acts, const dnk_panel_run *run,
                            float *out) {
    const dnk_dtype dtype = run->matrix->format->dtype;
    const size_t panel = acts->depth * DNK_PANEL;
    for (size_t first = 0; first < acts->depth; first += FLOAT_DEPTH) {
        const dnk_float_product product = {
            .rows = acts->rows,
            .strips = run->count,
            .depth = dnk_min(FLOAT_DEPTH, acts->depth - first),
            .a = acts->floats + first,
            .a_stride = acts->depth,
            .b = run->matrix->data.data + (run->first * panel + first * DNK_PANEL) * dnk_dtype_size(dtype),
            .b_stride = DNK_PANEL,
            .b_strip_stride = run->step * panel,
            .out = out,
            .out_stride = DNK_PANEL,
            .out_strip_stride = acts->rows * DNK_PANEL,
            .accumulate = first > 0,
        };
        (dtype == DNK_F16 ? kernels->multiply_f16 : kernels->multiply_f32)(&product);
    }
}

static void add_panels(dnk_panel_set *set, const dnk_panel_run *run) {
    const dnk_matrix *matrix = run->matrix;
    const size_t panel_bytes = matrix->data.size / dnk_divide_up(matrix->channels, DNK_PANEL);
    for (size_t i = 0; i < run->count; i++) {
        set->panels[set->count++] = matrix->data.data + (run->first + i * run->step) * panel_bytes;
    }
}

/* Unpacks a slice of the depths once, then passes every tile of rows over it. */
static void multiply_tiles(const dnk_kernels *kernels, const dnk_integer_kernels *integer, const dnk_activations *acts,
                           const dnk_panel_set *set, void *unpacked, float *out) {
    const size_t spans = dnk_divide_up(acts->depth, acts->span);
    const size_t slice = integer->unpack_depth / acts->span;
    for (size_t first = 0; first < spans; first += slice) {
        dnk_integer_product product = {.span = acts->span,
                                       .first = first,
                                       .count = dnk_min(slice, spans - first),
                                       .panel_stride = acts->rows * DNK_PANEL};
        integer->unpack(set, &product, unpacked);
        /* What follows this slice in memory is the next one, or the start of the next panel. */
        const uint8_t *start = dnk_span_find(set, 0, acts->span, first).block;
        const uint8_t *next = dnk_span_find(set, 0, acts->span, first + product.count).block;
        const uint8_t *records = acts->records + first * kernels->tile_rows * dnk_record_bytes(acts->span);
        for (size_t row = 0, tile = 0; row < acts->rows; row += kernels->tile_rows, tile++) {
            product.acts = records + tile * acts->tile_bytes;
            product.rows = dnk_min(kernels->tile_rows, acts->rows - row);
            product.out = out + row * DNK_PANEL;
            const size_t fetched = tile * product.count * DNK_AHEAD_BYTES;
            product.ahead = fetched < (size_t)(next - start) ? next + fetched : NULL;
            integer->tile(unpacked, set->count, &product);
        }
    }
}

static void multiply_integers(const dnk_kernels *kernels, const dnk_activations *acts, const dnk_panel_set *set,
                              void *unpacked, float *out) {
    const dnk_integer_kernels *integer = dnk_kernels_for(kernels, &set->format);
    const size_t panel_stride = acts->rows * DNK_PANEL;
    memset(out, 0, set->count * panel_stride * sizeof *out);
    if (acts->rows <= kernels->stream_rows) {
        integer->stream(set, &(dnk_integer_product){acts->records, acts->rows, acts->span, 0,
                                                    dnk_divide_up(acts->depth, acts->span), out,
                                                    .panel_stride = panel_stride});
        return;
    }
    for (size_t panel = 0; panel < set->count; panel += kernels->tile_panels) {
        dnk_panel_set part = *set;
        part.count = dnk_min(kernels->tile_panels, set->count - panel);
        memcpy(part.panels, &set->panels[panel], part.count * sizeof *part.panels);
        multiply_tiles(kernels, integer, acts, &part, unpacked, out + panel * panel_stride);
    }
}

void dnk_cpu_multiply(const dnk_kernels *kernels, const dnk_activations *acts, const dnk_panel_run *runs,
                      size_t run_count, void *unpacked, float *out) {
    for (size_t i = 0; i < run_count;) {
        const dnk_matrix *matrix = runs[i].matrix;
        if (matrix->format->bits == 0) {
            multiply_floats(kernels, acts, &runs[i], out);
            out += runs[i++].count * acts->rows * DNK_PANEL;
            continue;
        }
        dnk_panel_set set = dnk_panel_set_for(matrix);
        while (i < run_count && runs[i].matrix->format == matrix->format && runs[i].matrix->group == matrix->group) {
            add_panels(&set, &runs[i++]);
        }
        multiply_integers(kernels, acts, &set, unpacked, out);
        out += set.count * acts->rows * DNK_PANEL;
    }
}
