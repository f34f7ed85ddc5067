/* The blocking that every instruction set shares: some rows of activations times a few panels of a packed matrix. */
#ifndef DNK_BACKEND_CPU_MATMUL_H
#define DNK_BACKEND_CPU_MATMUL_H

#include "kernels/kernels.h"

/* Rows that are ready to multiply: as floats for float weights, and as tiles of records for quantized ones. */
typedef struct dnk_activations {
    size_t rows;
    size_t depth;
    const float *floats;
    uint8_t *records;
    size_t span;
    size_t tile_bytes;
} dnk_activations;

enum { DNK_ITEM_PANELS = 8 };

/* Panels first, first + step, ... of one matrix. */
typedef struct dnk_panel_run {
    const dnk_matrix *matrix;
    size_t first;
    size_t step;
    size_t count;
} dnk_panel_run;

/* Writes `out`, [panel of each run in turn][row][16]. In all, the runs have at most DNK_STREAM_PANELS panels for
 * rows that the kernels stream, and DNK_ITEM_PANELS for more. `unpacked` is scratch of DNK_UNPACKED_BYTES. */
void dnk_cpu_multiply(const dnk_kernels *kernels, const dnk_activations *acts, const dnk_panel_run *runs,
                      size_t run_count, void *unpacked, float *out);

#endif
