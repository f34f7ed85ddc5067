/* What the exporters share about the matrices that they read. */
#ifndef DNK_EXPORT_MATRIX_SOURCE_H
#define DNK_EXPORT_MATRIX_SOURCE_H

#include "export/dnk.h"

/* Lets go of the matrix's pages, if it lies in one of the options' mappings. */
void dnk_evict_source(const dnk_export_options *options, const dnk_matrix *matrix);

/* Says why some panels could not be packed as `format`. Never DNK_OK. */
dnk_status dnk_explain_weights(const dnk_matrix *matrix, const char *name, size_t first_panel, size_t panel_count,
                               const dnk_format *format, dnk_error *err);

#endif
