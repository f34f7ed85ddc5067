#include "tensor/matrix.h"

static void read_rows(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    dnk_floats_load(matrix->dtype, matrix->data.data, channel * matrix->depth + first, count, out);
}

static void read_columns(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    for (size_t i = 0; i < count; i++) {
        dnk_floats_load(matrix->dtype, matrix->data.data, (first + i) * matrix->channels + channel, 1, &out[i]);
    }
}

const dnk_layout dnk_layout_rows = {.read = read_rows};
const dnk_layout dnk_layout_columns = {.read = read_columns};
