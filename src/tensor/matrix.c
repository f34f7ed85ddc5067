#include "tensor/matrix.h"

#include "base/size.h"

/* ---- The plain layouts ---- */

static void read_rows(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    dnk_floats_load(matrix->dtype, matrix->data.data, channel * matrix->depth + first, count, out);
}

static void narrow_rows(dnk_matrix *matrix, size_t first, size_t count) {
    const size_t row = matrix->depth * dnk_dtype_size(matrix->dtype);
    matrix->data = (dnk_bytes){matrix->data.data + first * row, count * row};
}

static void read_columns(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    for (size_t i = 0; i < count; i++) {
        const size_t index = (first + i) * matrix->stride + channel;
        if (matrix->dtype == DNK_F32) {
            memcpy(&out[i], matrix->data.data + index * sizeof *out, sizeof *out);
        } else {
            dnk_floats_load(matrix->dtype, matrix->data.data, index, 1, &out[i]);
        }
    }
}

static void narrow_columns(dnk_matrix *matrix, size_t first, size_t count) {
    const size_t size = dnk_dtype_size(matrix->dtype);
    matrix->data = (dnk_bytes){matrix->data.data + first * size, ((matrix->depth - 1) * matrix->stride + count) * size};
}

static void read_scaled_columns(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    const int8_t *codes = (const int8_t *)matrix->data.data + first * matrix->stride + channel;
    float scale = 0;
    dnk_floats_load(matrix->dtype, matrix->scales.data, channel, 1, &scale);
    for (size_t i = 0; i < count; i++) out[i] = scale * (float)codes[i * matrix->stride];
}

const dnk_layout dnk_layout_scaled_columns = {.read = read_scaled_columns};
const dnk_layout dnk_layout_rows = {.read = read_rows, .narrow = narrow_rows};
const dnk_layout dnk_layout_columns = {.read = read_columns, .narrow = narrow_columns};

/* ---- Any layout ---- */

void dnk_matrix_read_panel(const dnk_matrix *matrix, size_t panel, size_t first, size_t count, float *out) {
    const size_t lanes = dnk_min(DNK_PANEL, matrix->channels - panel * DNK_PANEL);
    const size_t present = dnk_min(count, matrix->depth - first);
    if (lanes < DNK_PANEL || present < count) memset(out, 0, count * DNK_PANEL * sizeof *out);
    if (matrix->layout == &dnk_layout_columns) {
        for (size_t k = 0; k < present; k++) {
            const size_t start = (first + k) * matrix->stride + panel * DNK_PANEL;
            dnk_floats_load(matrix->dtype, matrix->data.data, start, lanes, &out[k * DNK_PANEL]);
        }
        return;
    }
    for (size_t lane = 0; lane < lanes; lane++) {
        float channel[DNK_MAX_GROUP];
        dnk_matrix_read(matrix, panel * DNK_PANEL + lane, first, present, channel);
        for (size_t k = 0; k < present; k++) out[k * DNK_PANEL + lane] = channel[k];
    }
}

dnk_matrix dnk_matrix_narrow(const dnk_matrix *matrix, size_t first, size_t count) {
    dnk_matrix view = *matrix;
    matrix->layout->narrow(&view, first, count);
    view.channels = count;
    return view;
}

static bool same_bytes(dnk_bytes a, dnk_bytes b) {
    return a.size == b.size && (a.size == 0 || a.data == b.data || memcmp(a.data, b.data, a.size) == 0);
}

bool dnk_matrix_same(const dnk_matrix *a, const dnk_matrix *b) {
    return a->layout == b->layout && a->channels == b->channels && a->depth == b->depth &&
           a->data.data == b->data.data && a->dtype == b->dtype && a->format == b->format && a->group == b->group &&
           a->stride == b->stride && a->detail == b->detail && same_bytes(a->scales, b->scales) &&
           same_bytes(a->zeros, b->zeros);
}

static bool panels_equal(const dnk_matrix *a, const dnk_matrix *b, size_t panel, size_t first) {
    const size_t count = dnk_min(DNK_MAX_GROUP, a->depth - first);
    float of_a[DNK_MAX_GROUP * DNK_PANEL];
    float of_b[DNK_MAX_GROUP * DNK_PANEL];
    dnk_matrix_read_panel(a, panel, first, count, of_a);
    dnk_matrix_read_panel(b, panel, first, count, of_b);
    int differences = 0;
    for (size_t i = 0; i < count * DNK_PANEL; i++) differences |= of_a[i] != of_b[i];
    return !differences;
}

bool dnk_matrix_equal(const dnk_matrix *a, const dnk_matrix *b) {
    if (a->channels != b->channels || a->depth != b->depth) return false;
    if (dnk_matrix_same(a, b)) return true;
    const size_t panels = dnk_divide_up(a->channels, DNK_PANEL);
    /* A sample first, from the end: a fine-tuned copy tends to differ in the tokens that were added. */
    for (size_t end = panels; end > 0; end /= 2) {
        if (!panels_equal(a, b, end - 1, 0)) return false;
    }
    for (size_t first = 0; first < a->depth; first += DNK_MAX_GROUP) {
        for (size_t panel = 0; panel < panels; panel++) {
            if (!panels_equal(a, b, panel, first)) return false;
        }
    }
    return true;
}
