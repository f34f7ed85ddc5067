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

/* Evicting any other memory would zero it. */
static void evict_if_mapped(const dnk_export_options *options, dnk_bytes data) {
    for (size_t i = 0; i < options->mapping_count; i++) {
        if ((uintptr_t)data.data - (uintptr_t)options->mappings[i].data < options->mappings[i].size) {
            dnk_file_evict(data);
        }
    }
}

/* The whole matrix, because a batch of channels may be spread all over it. */
void dnk_evict_source(const dnk_export_options *options, const dnk_matrix *matrix) {
    evict_if_mapped(options, matrix->data);
    evict_if_mapped(options, matrix->scales);
    evict_if_mapped(options, matrix->zeros);
}
