/* pipeline.json, for pipeline.c to call. docs/pipeline-format.md describes it. */
#ifndef DNK_FORMATS_PIPELINE_NATIVE_H
#define DNK_FORMATS_PIPELINE_NATIVE_H

#include "formats/pipeline.h"

#define DNK_PIPELINE_FORMAT "dunnock-pipeline"

/* `out` starts zeroed. */
dnk_status dnk_pipeline_native_claims(const char *folder, bool *out, dnk_error *err);
dnk_status dnk_pipeline_read_native(const char *folder, dnk_pipeline *out, dnk_error *err);
dnk_status dnk_pipeline_write_native(const dnk_pipeline *pipeline, const char *folder, dnk_error *err);

/* The layouts that a lookup's table may have. A NULL name ends the list. */
typedef struct dnk_table_layout {
    const char *name;
    const dnk_layout *layout;
} dnk_table_layout;
extern const dnk_table_layout dnk_table_layouts[];

/* The manifest's `sample_hash` of a mapped weights file. It reads 64 KiB at most. */
uint64_t dnk_pipeline_sample_weights(dnk_bytes mapping);

#endif
