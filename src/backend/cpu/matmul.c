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

/* Any number of panels of one format and group. */
typedef struct panel_list {
    dnk_panel_set form;
    const uint8_t *panels[DNK_ITEM_PANELS];
    size_t count;
    size_t first_run_count;
} panel_list;

static void add_panels(panel_list *list, const dnk_panel_run *run) {
    const dnk_matrix *matrix = run->matrix;
    const size_t panel_bytes = matrix->data.size / dnk_divide_up(matrix->channels, DNK_PANEL);
    for (size_t i = 0; i < run->count; i++) {
        list->panels[list->count++] = matrix->data.data + (run->first + i * run->step) * panel_bytes;
    }
}

static dnk_panel_set take_panels(const panel_list *list, size_t first, size_t most) {
    dnk_panel_set set = list->form;
    set.count = dnk_min(most, list->count - first);
    memcpy(set.panels, &list->panels[first], set.count * sizeof *set.panels);
    return set;
}

/* The packed bytes of the next slice to be unpacked. */
typedef struct upcoming {
    const uint8_t *panels[DNK_TILE_PANELS];
    size_t bytes; /* Of each. */
} upcoming;

/* After the last panels come the first ones' next slice or, at the end, the panels that follow in memory. */
static upcoming find_upcoming(const panel_list *list, size_t panel, size_t width, const dnk_integer_product *product,
                              bool is_last_slice) {
    const dnk_panel_set set = take_panels(list, 0, 1);
    const size_t start = (size_t)(dnk_span_find(&set, 0, product->span, product->first).block - set.panels[0]);
    const size_t end =
        (size_t)(dnk_span_find(&set, 0, product->span, product->first + product->count).block - set.panels[0]);
    const size_t last = list->count - 1;
    upcoming next = {.bytes = end - start};
    for (size_t i = 0; i < width; i++) {
        if (panel + width <= last) {
            next.panels[i] = list->panels[dnk_min(panel + width + i, last)] + start;
        } else {
            next.panels[i] = is_last_slice ? list->panels[list->first_run_count - 1] + (1 + i) * end
                                           : list->panels[dnk_min(i, last)] + end;
        }
    }
    return next;
}

/* Passes every tile of rows over an unpacked slice, and meanwhile fetches `next`. */
static void pass_tiles(const dnk_kernels *kernels, const dnk_integer_kernels *integer, const dnk_activations *acts,
                       const void *unpacked, size_t panels, dnk_integer_product product, const upcoming *next) {
    const uint8_t *records = acts->records + product.first * kernels->tile_rows * dnk_record_bytes(acts->span);
    size_t panel = 0;
    size_t fetched = 0;
    for (size_t row = 0; row < acts->rows; row += kernels->tile_rows, records += acts->tile_bytes) {
        product.acts = records;
        product.rows = dnk_min(kernels->tile_rows, acts->rows - row);
        product.ahead = panel < kernels->tile_panels ? next->panels[panel] + fetched : NULL;
        integer->tile(unpacked, panels, &product);
        product.out += product.rows * DNK_PANEL;
        fetched += product.count * DNK_AHEAD_BYTES;
        if (fetched < next->bytes) continue;
        fetched = 0;
        panel++;
    }
}

/* A slice of a panel is unpacked into the first-level cache. That slice of the rows stays in the second while it meets
 * each of the panels. */
static void multiply_tiles(const dnk_kernels *kernels, const dnk_activations *acts, const panel_list *list,
                           void *unpacked, float *out) {
    const dnk_integer_kernels *integer = dnk_kernels_for(kernels, &list->form.format);
    const size_t spans = dnk_divide_up(acts->depth, acts->span);
    const size_t slice = integer->unpack_depth / acts->span;
    for (size_t first = 0; first < spans; first += slice) {
        for (size_t panel = 0; panel < list->count; panel += kernels->tile_panels) {
            const dnk_panel_set set = take_panels(list, panel, kernels->tile_panels);
            const dnk_integer_product product = {.span = acts->span,
                                                 .first = first,
                                                 .count = dnk_min(slice, spans - first),
                                                 .out = out + panel * acts->rows * DNK_PANEL,
                                                 .panel_stride = acts->rows * DNK_PANEL};
            const upcoming next = find_upcoming(list, panel, kernels->tile_panels, &product, first + slice >= spans);
            integer->unpack(&set, &product, unpacked);
            pass_tiles(kernels, integer, acts, unpacked, set.count, product, &next);
        }
    }
}

static void multiply_integers(const dnk_kernels *kernels, const dnk_activations *acts, const panel_list *list,
                              void *unpacked, float *out) {
    const size_t panel_stride = acts->rows * DNK_PANEL;
    memset(out, 0, list->count * panel_stride * sizeof *out);
    if (acts->rows > kernels->stream_rows) {
        multiply_tiles(kernels, acts, list, unpacked, out);
        return;
    }
    const dnk_panel_set set = take_panels(list, 0, DNK_STREAM_PANELS);
    const dnk_integer_product product = {acts->records,
                                         acts->rows,
                                         acts->span,
                                         0,
                                         dnk_divide_up(acts->depth, acts->span),
                                         out,
                                         .panel_stride = panel_stride};
    dnk_kernels_for(kernels, &set.format)->stream(&set, &product);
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
        panel_list list = {.form = dnk_panel_set_for(matrix), .first_run_count = runs[i].count};
        while (i < run_count && runs[i].matrix->format == matrix->format && runs[i].matrix->group == matrix->group) {
            add_panels(&list, &runs[i++]);
        }
        multiply_integers(kernels, acts, &list, unpacked, out);
        out += list.count * acts->rows * DNK_PANEL;
    }
}
