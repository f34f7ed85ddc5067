#include "export/matrix_source.h"

#include <math.h>

#include "base/size.h"

dnk_status dnk_explain_weights(const dnk_matrix *matrix, const char *name, size_t first_panel, size_t panel_count,
                               const dnk_format *format, dnk_error *err) {
    const size_t end = dnk_min((first_panel + panel_count) * DNK_PANEL, matrix->channels);
    float largest = 0;
    for (size_t channel = first_panel * DNK_PANEL; channel < end; channel++) {
        for (size_t k = 0; k < matrix->depth; k++) {
            float weight = 0;
            dnk_matrix_read(matrix, channel, k, 1, &weight);
            if (!isfinite(weight)) {
                return dnk_fail(err, DNK_INVALID_MODEL, "tensor '%s' holds a weight that is not finite, at [%zu, %zu]",
                                name, channel, k);
            }
            largest = fmaxf(largest, fabsf(weight));
        }
    }
    return dnk_fail(err, DNK_UNSUPPORTED, "tensor '%s' holds a weight of %.0f, too large for %s; use f32 weights", name,
                    (double)largest, format->name);
}

/* The whole matrix, because a batch of channels may be spread all over it. */
void dnk_evict_source(const dnk_export_options *options, const dnk_matrix *matrix) {
    dnk_file_evict_around(options->mappings, options->mapping_count, matrix->data);
    dnk_file_evict_around(options->mappings, options->mapping_count, matrix->scales);
    dnk_file_evict_around(options->mappings, options->mapping_count, matrix->zeros);
}
